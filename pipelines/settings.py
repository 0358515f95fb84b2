"""`params.yaml`, typed and checked. Each group of settings is defined beside the code that uses it."""

import difflib
import inspect
import re
from collections.abc import Callable
from dataclasses import fields, replace
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import torch
import yaml
from pydantic import BaseModel, ConfigDict, Field, TypeAdapter, ValidationError, model_validator

from data.errors import InputError
from data.geometry import Size
from data.mining import Mining
from data.region import check_region
from data.scoring import Tolerance
from data.simulator import Simulation
from data.terms import Terms
from heatmaps.checks import check_recipe
from heatmaps.linking import LINKERS
from heatmaps.network import HeatmapNetwork
from heatmaps.recipe import Recipe
from pipelines.cluster import Compute, check_address
from pipelines.training.schedule import Schedule
from pipelines.workspace import Workspace
from students.network import STUDENT_RECIPE, Student
from students.readout import READOUTS
from teachers.cascade import Cascade
from teachers.networks import NETWORKS

Name = Annotated[str, Field(pattern=r"^[A-Za-z0-9][\w-]*$")]
"""Names become folders and words of a command."""
Side = Annotated[int, Field(ge=32, le=4096, multiple_of=32)]
StudentSide = Annotated[int, Field(ge=32, le=4096, multiple_of=16)]


class _Strict(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)


class FootageSettings(_Strict):
    path: str = "footage"
    terms: list[Terms] = [Terms("the workspace's footage", "not stated")]
    private: bool = False
    """True if no public weights can have been trained on it."""
    skip_unreadable: bool = False
    """Leave out a damaged video with a warning, where it would otherwise fail the stage."""
    regions: dict[str, list[tuple[float, float]]] = {}
    """By a pattern of matches or clips, the polygon outside which no ball is in play."""

    @model_validator(mode="after")
    def _usable(self) -> Self:
        check_address("path", self.path)
        for region in self.regions.values():
            check_region(region)
        return self


class _Trained(_Strict):
    network: dict[str, Any] = {}
    """Arguments of the network."""
    recipe: dict[str, Any] = {}
    """Changes to the network's own recipe."""
    train: Schedule = Schedule()

    def changed(self, recipe: Recipe) -> Recipe:
        _refuse_unknown("recipe", self.recipe, [field.name for field in fields(Recipe)])
        changed = TypeAdapter(Recipe).validate_python(vars(recipe) | self.recipe)
        _refuse_unknown("recipe.linker", [changed.linker], list(LINKERS))
        return changed

    def check(self, build: Callable[..., HeatmapNetwork], recipe: Recipe, size: Size) -> None:
        _refuse_unknown("network", self.network, list(inspect.signature(build).parameters))
        for name, value in self.network.items():
            if type(value) is int and value < (name != "search_depth"):
                raise ValueError(f"network.{name}={value} is too small")
        if not self.train.steps:
            raise ValueError("train.steps is 0, but there are no weights to use")
        try:
            with torch.device("meta"):
                network = build(**self.network)
        except (TypeError, RuntimeError, ZeroDivisionError) as error:
            raise ValueError(f"network={self.network} cannot be built: {error}") from error
        self.check_fit(network, self.changed(recipe), size)

    def check_fit(self, network: HeatmapNetwork, recipe: Recipe, size: Size) -> None:
        check_recipe(network, recipe)
        crop = self.train.crop if network.croppable and self.train.steps else 0
        if any(side % network.size_multiple for side in (*size, crop)) or crop > min(size):
            raise ValueError(
                f"size and train.crop must be multiples of {network.size_multiple}, and the crop fit"
            )


class TeacherSettings(_Trained):
    arch: str | None = None
    weights: str | None = None
    """A file or `hf://owner/repo/file` to start from."""
    python: str | None = None
    """`module:Class` of your own tracker."""
    predictions: str | None = None
    """A folder of another tool's answers."""
    size: Size | None = None
    terms: list[Terms] = []

    @property
    def is_network(self) -> bool:
        return not (self.python or self.predictions)

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if sum(map(bool, (self.arch or self.weights, self.python, self.predictions))) != 1:
            raise ValueError("give exactly one of: arch and/or weights, python, predictions")
        _refuse_unknown("arch", [self.arch] if self.arch else [], list(NETWORKS))
        if self.weights and self.network:
            raise ValueError(
                "`network` comes from the weights; set it with `balldistill import-weights --option`"
            )
        self.changed(Recipe())
        return self


class StudentSettings(_Trained):
    labels: Literal["all", "human"] = "all"
    size: tuple[StudentSide, StudentSide] | None = None

    @property
    def full_recipe(self) -> Recipe:
        return self.changed(STUDENT_RECIPE)


class Labelling(_Strict):
    cascade: Cascade | None = None
    exact: bool = False
    """Keep to float32, even where the hardware has bfloat16."""
    max_frames: int | None = Field(default=None, gt=0)
    """The budget for the training side, each time that the teachers label it."""


class Rounds(_Strict):
    count: int = Field(default=0, ge=0, le=20)
    """How often teachers are retrained on the fused labels and label again."""
    teachers: list[str] | None = None
    """Those to retrain; by default all that are trained here."""
    steps_share: float = Field(default=0.5, gt=0)
    """Of a teacher's own `train.steps`."""


class Settings(_Strict):
    footage: FootageSettings = FootageSettings()
    simulate: Simulation | None = None
    size: tuple[Side, Side] = (512, 288)
    tolerance: Tolerance = Tolerance()
    commercial: bool = False
    teachers: dict[Name, TeacherSettings] = Field(min_length=1)
    label: Labelling = Labelling()
    rounds: Rounds = Rounds()
    mine: Mining = Mining()
    students: dict[Name, StudentSettings] = Field(min_length=1)
    latency_budget_ms: float | None = Field(default=None, gt=0)
    compute: Compute = Compute()

    @property
    def trained_teachers(self) -> list[str]:
        return [name for name, own in self.teachers.items() if own.is_network and own.train.steps]

    @property
    def retrained(self) -> list[str]:
        return (self.rounds.teachers or self.trained_teachers) if self.rounds.count else []

    @model_validator(mode="after")
    def _fit_together(self) -> Self:
        for name, model in (self.teachers | self.students).items():
            try:
                self._check(model)
            except ValueError as error:
                raise ValueError(f"{name}: {error}") from error
        if shared := self.teachers.keys() & self.students.keys():
            raise ValueError(f"{shared.pop()} names both a teacher and a student")
        if "fused" in self.teachers | self.students:
            raise ValueError("`fused` names the fused labels, so no model can have that name")
        _refuse_unknown("rounds.teachers", self.rounds.teachers or [], self.trained_teachers)
        for name in self.teachers | self.students:
            if re.search(r"-round\d+$", name):
                raise ValueError(f"{name}: such names are kept for retrained teachers")
        if self.label.cascade:
            networks = [name for name, teacher in self.teachers.items() if teacher.is_network]
            _refuse_unknown("label.cascade.scout", [self.label.cascade.scout], networks)
        return self

    def _check(self, model: TeacherSettings | StudentSettings) -> None:
        if isinstance(model, StudentSettings):
            model.check(Student, STUDENT_RECIPE, model.size or self.size)
            _refuse_unknown("a student's decoder", [model.full_recipe.decoder], list(READOUTS))
        elif model.arch and not model.weights:
            model.check(*NETWORKS[model.arch], model.size or self.size)


def _refuse_unknown(where: str, given: Any, known: list[str]) -> None:
    for name in given:
        if name not in known:
            guess = "".join(
                f" Did you mean {match!r}?" for match in difflib.get_close_matches(name, known, 1)
            )
            raise ValueError(f"{where}: {name!r} is not one of {', '.join(known)}.{guess}")


def open_workspace(root: Path = Path()) -> tuple[Workspace, Settings]:
    settings = load_settings(root.absolute() / "params.yaml")
    footage = settings.footage
    workspace = replace(Workspace.at(root), footage=footage.path, skip_unreadable=footage.skip_unreadable)
    return replace(workspace, compute=settings.compute, regions=footage.regions), settings


def load_settings(path: Path) -> Settings:
    try:
        return checked(yaml.safe_load(path.read_bytes()), str(path))
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}; `balldistill init` makes a workspace") from error
    except yaml.YAMLError as error:
        raise InputError(f"{path}: {error}") from error


def checked(given: Any, path: str) -> Settings:
    """`path` says where the settings come from."""
    try:
        return Settings.model_validate(given)
    except InputError as error:
        raise InputError(f"{path}: {error}") from error
    except ValidationError as error:
        lines = []
        for problem in error.errors():
            unknown = problem["type"] in ("extra_forbidden", "unexpected_keyword_argument")
            cause = "there is no such setting" if unknown else problem["msg"].removeprefix("Value error, ")
            lines.append(": ".join(filter(None, (path, ".".join(map(str, problem["loc"])), cause))))
        raise InputError("\n".join(lines)) from error
