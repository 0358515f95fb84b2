"""A trained student before export: safetensors, with the card that its ONNX file will carry."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from safetensors import safe_open
from safetensors.torch import load_file, save_file

from data.files import atomic
from data.geometry import Size, Streak
from data.terms import Terms
from heatmaps.recipe import Recipe
from students.network import Student
from students.tracker import CARD_KEY, FORMAT_VERSION


@dataclass(frozen=True)
class StudentCard:
    name: str
    options: dict[str, Any]
    size: Size
    recipe: Recipe
    fps: tuple[float, float]
    """The lowest and highest frame rates of its training footage."""
    predicts_blur: bool = False
    terms: list[Terms] = field(default_factory=list)
    """Of every teacher and all footage behind it."""
    streak: Streak = "centre"
    run_key: str = ""
    """Finds its MLflow run."""

    def to_json(self, **more: object) -> str:
        return json.dumps({"version": FORMAT_VERSION} | asdict(self) | more)


def save_student(student: Student, card: StudentCard, path: Path) -> None:
    tensors = {key: value.cpu().contiguous() for key, value in student.state_dict().items()}
    with atomic(path) as scratch:
        save_file(tensors, scratch, {CARD_KEY: card.to_json()})


def load_student(path: Path) -> tuple[Student, StudentCard]:
    with safe_open(path, "pt") as file:
        fields = json.loads(file.metadata()[CARD_KEY])
    del fields["version"]
    typed = {"size": tuple(fields["size"]), "recipe": Recipe(**fields["recipe"])}
    card = StudentCard(**fields | typed | {"terms": [Terms(**entry) for entry in fields["terms"]]})
    student = Student(**card.options).eval()
    student.load_state_dict(load_file(path))
    return student, card
