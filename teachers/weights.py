"""A teacher's file: safetensors, with a card that says how to use the weights and on what terms."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open
from safetensors.torch import load_file, save_file
from torch import nn

from data.errors import InputError
from data.files import atomic, fingerprint
from data.geometry import Size, Streak
from data.terms import Terms
from heatmaps.network import HeatmapNetwork, weights_hash
from heatmaps.recipe import Recipe
from teachers.networks import NETWORKS
from teachers.networks.inpaintnet import InpaintNet

FORMAT_VERSION = 1
INPAINTNET = "inpaintnet"
"""The `arch` of a file that holds an InpaintNet and no tracker."""
_CARD_KEY = "balldistill.card"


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
    streak: Streak = "centre"
    streak_scale: float = 1.0
    """Multiplies a decoded streak. The published BlurBall draws streaks longer than they are."""
    absent_includes_hidden: bool = False
    preprocessing: str = ""
    """How imported weights saw their frames. The network applies the order and scaling itself."""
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

    def save(self, path: Path) -> None:
        window = self.network.window
        _write(path, self.card, self._parts(), past=window.past, future=window.future)

    @classmethod
    def load(cls, path: Path) -> "Teacher":
        card = read_card(path)
        if card.arch == INPAINTNET:
            raise InputError(
                f"{path}: an InpaintNet finds no ball; attach it with `import-weights --inpaint`"
            )
        teacher = cls.untrained(card)
        _fill(path, teacher._parts())
        return teacher

    @property
    def takes_crops(self) -> bool:
        """Whether the cascade may show it crops."""
        return self.network.croppable and self.network.local

    def answers_key(self) -> str:
        """Changes with whatever changes the candidates, and not with the threshold or the terms."""
        card = self.card
        reading = card.recipe.loss, card.recipe.decoder, card.streak, card.streak_scale
        return fingerprint(weights_hash(self.network), card.arch, card.options, card.size, reading)

    def _parts(self) -> dict[str, nn.Module]:
        return {"network": self.network, "inpaint": self.inpaint or nn.Identity()}


def save_inpaint(path: Path, card: Card, inpaint: InpaintNet) -> None:
    _write(path, card, {"inpaint": inpaint})


def load_inpaint(path: Path) -> InpaintNet:
    """From a file of its own, or from a teacher that has one."""
    if not (width := read_card(path).inpaint_width):
        raise InputError(f"{path}: holds no InpaintNet")
    inpaint = InpaintNet(width)
    _fill(path, {"inpaint": inpaint})
    return inpaint


def _write(path: Path, card: Card, parts: dict[str, nn.Module], **derived: int) -> None:
    tensors = {key: value.cpu().contiguous() for key, value in nn.ModuleDict(parts).state_dict().items()}
    fields = asdict(card) | derived | {"version": FORMAT_VERSION}
    with atomic(path) as scratch:
        save_file(tensors, scratch, {_CARD_KEY: json.dumps(fields)})


def _fill(path: Path, parts: dict[str, nn.Module]) -> None:
    tensors = {key: value for key, value in load_file(path).items() if key.partition(".")[0] in parts}
    try:
        nn.ModuleDict(parts).eval().load_state_dict(tensors)
    except RuntimeError as error:
        raise InputError(f"{path}: the weights do not fit the card: {error}") from error


def is_safetensors(path: Path) -> bool:
    """By content: the header's length, then its JSON."""
    try:
        with path.open("rb") as file:
            start = file.read(9)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error
    return start[4:] == b"\0\0\0\0{"


def read_card(path: Path) -> Card:
    try:
        with safe_open(path, "pt") as file:
            metadata = file.metadata()
    except (OSError, SafetensorError) as error:
        raise _not_a_teacher(path, error) from error
    return parse_card(metadata or {}, path)


def parse_card(metadata: dict[str, str], source: Path | str) -> Card:
    """The card in a safetensors header."""
    try:
        fields = json.loads(metadata[_CARD_KEY])
        if fields["version"] > FORMAT_VERSION or fields["arch"] not in (*NETWORKS, INPAINTNET):
            raise InputError(f"{source}: this {fields['arch']} teacher needs a newer balldistill")
        fields = {key: value for key, value in fields.items() if key not in ("version", "past", "future")}
        recipe = fields["recipe"] | {"visibility_weights": tuple(fields["recipe"]["visibility_weights"])}
        terms = [Terms(**entry) for entry in fields["terms"]]
        fields.update(size=tuple(fields["size"]), recipe=Recipe(**recipe), terms=terms)
        return Card(**fields)
    except (KeyError, TypeError, ValueError) as error:
        raise _not_a_teacher(source, error) from error


def _not_a_teacher(source: Path | str, cause: Exception) -> InputError:
    return InputError(
        f"{source}: not a teacher ({cause}); convert a checkpoint with `balldistill import-weights`"
    )
