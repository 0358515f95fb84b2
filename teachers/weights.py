"""A teacher's file: safetensors, with a card that says how to use the weights and on what terms."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Literal

from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import nn

from data.errors import InputError
from data.files import atomic
from data.geometry import Size
from heatmaps.network import HeatmapNetwork
from heatmaps.recipe import Recipe
from teachers.networks import NETWORKS
from teachers.networks.inpaintnet import InpaintNet

FORMAT_VERSION = 1
_CARD_KEY = "balldistill.card"


@dataclass(frozen=True)
class Terms:
    """The conditions attached to one source of weights or footage."""

    source: str
    licence: str
    commercial: bool | None = None
    """Whether commercial use is allowed; None if the source does not say."""


@dataclass(frozen=True)
class Card:
    name: str
    arch: str
    """A name in `teachers.networks.NETWORKS`."""
    options: dict[str, Any]
    """The network's arguments."""
    size: Size
    """Frames are stretched to this size."""
    recipe: Recipe
    threshold: float = 0.5
    """A peak of this score is as likely to be the ball as not."""
    max_gap: int = 0
    """Rectification fills gaps of at most this many frames."""
    inpaint_width: int = 0
    """0 if the file holds no InpaintNet."""
    inpaint_residual: bool = True
    """Ours corrects a straight line; the published one draws from nothing."""
    streak: Literal["centre", "leading"] = "centre"
    absent_includes_hidden: bool = False
    sport: str = ""
    trained_on: list[str] = field(default_factory=list)
    """The public data sets behind the weights."""
    trained_clips: list[str] = field(default_factory=list)
    """The SHA-256 of each clip that balldistill trained the weights on."""
    terms: list[Terms] = field(default_factory=list)


@dataclass
class Teacher:
    card: Card
    network: HeatmapNetwork
    inpaint: InpaintNet | None = None

    @classmethod
    def untrained(cls, card: Card) -> "Teacher":
        inpaint = InpaintNet(card.inpaint_width) if card.inpaint_width else None
        return cls(card, NETWORKS[card.arch].build(**card.options), inpaint)

    def _modules(self) -> nn.Module:
        return nn.ModuleDict({"network": self.network, "inpaint": self.inpaint or nn.Identity()})

    def save(self, path: Path) -> None:
        window = self.network.window
        derived = {"version": FORMAT_VERSION, "past": window.past, "future": window.future}
        tensors = {key: value.cpu().contiguous() for key, value in self._modules().state_dict().items()}
        with atomic(path) as scratch:
            save_file(tensors, scratch, {_CARD_KEY: json.dumps(asdict(self.card) | derived)})

    @classmethod
    def load(cls, path: Path) -> "Teacher":
        teacher = cls.untrained(read_card(path))
        try:
            with safe_open(path, "pt") as file:
                teacher._modules().eval().load_state_dict({key: file.get_tensor(key) for key in file.keys()})  # noqa: SIM118
        except RuntimeError as error:
            raise InputError(f"{path}: the weights do not fit the card: {error}") from error
        return teacher


def read_card(path: Path) -> Card:
    try:
        with safe_open(path, "pt") as file:
            fields = json.loads((file.metadata() or {})[_CARD_KEY])
    except (OSError, SafetensorError, KeyError, ValueError) as error:
        raise InputError(
            f"{path}: not a teacher ({error}); convert a checkpoint with `balldistill import-weights`"
        ) from error
    if fields["version"] > FORMAT_VERSION or fields["arch"] not in NETWORKS:
        raise InputError(f"{path}: this {fields['arch']} teacher needs a newer balldistill")
    fields = {key: value for key, value in fields.items() if key not in ("version", "past", "future")}
    recipe = fields["recipe"] | {"visibility_weights": tuple(fields["recipe"]["visibility_weights"])}
    terms = [Terms(**entry) for entry in fields["terms"]]
    return Card(**fields | {"size": tuple(fields["size"]), "recipe": Recipe(**recipe), "terms": terms})
