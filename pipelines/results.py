"""The figures of one run, and the table that a terminal shows of them."""

from dataclasses import dataclass, field
from typing import Any, Literal

from data.scoring import Scores, Tolerance
from data.terms import Terms

_HEADLINES = (
    "f1",
    "precision",
    "recall",
    "median_error",
    "occluded_recall",
    "blurred_recall",
    "still_recall",
)
"""MLflow's comparison shows a few rows at a time, so the other scores stay in `metrics.json`."""


def tolerance_text(tolerance: Tolerance) -> str:
    space = "the source's size" if tolerance.space == "source" else "x".join(map(str, tolerance.space))
    return f"{tolerance.pixels:g} px at {space}"


@dataclass
class Result:
    name: str
    role: Literal["teacher", "labels", "student"]
    run_key: str
    cost: dict[str, float] = field(default_factory=dict)
    scores: dict[str, Scores] = field(default_factory=dict)
    """By side. Empty for a side with no human labels."""
    terms: list[Terms] = field(default_factory=list)
    caution: str = ""
    """Why its test scores may flatter it."""

    @property
    def val_f1(self) -> float:
        """What models are chosen by. It is 0 with no validation labels."""
        return self.scores.get("val", {}).get("f1", 0.0)

    def metrics(self) -> dict[str, float]:
        """The same keys for every model, so that runs can be compared."""
        return {
            f"{side}_{key}": v for side, scores in self.scores.items() for key, v in scores.items()
        } | self.cost

    def headlines(self) -> dict[str, float]:
        metrics, keys = self.metrics(), [f"{side}_{name}" for side in self.scores for name in _HEADLINES]
        return {key: metrics[key] for key in keys if key in metrics} | self.cost


@dataclass
class Results:
    models: list[Result]
    simulated: bool
    same_match: bool
    mined: dict[str, Any]
    """Counts of training frames, by `reasons` and by `origins`."""

    def students(self, budget_ms: float | None = None) -> list[Result]:
        """Those within the latency budget, fastest first so that a tie goes to the faster."""
        students = [model for model in self.models if model.role == "student"]
        within = [model for model in students if budget_ms is None or model.cost["latency_ms"] <= budget_ms]
        return sorted(within, key=lambda model: model.cost["latency_ms"])

    def notes(self) -> list[str]:
        notes = list(dict.fromkeys(model.caution for model in self.models if model.role == "teacher"))
        notes += ["The footage is simulated"] * self.simulated
        notes += ["Same-match scores: the held-out clips share a match with training clips"] * self.same_match
        if not any(scores for model in self.models for scores in model.scores.values()):
            notes.append("No held-out clip has human labels, so no accuracy is claimed")
        return [f"{note}." for note in notes if note]

    def table(self) -> str:
        columns = {
            "val F1": "val_f1",
            "test F1": "test_f1",
            "precision": "test_precision",
            "recall": "test_recall",
            "occluded": "test_occluded_recall",
            "blurred": "test_blurred_recall",
            "still": "test_still_recall",
            "ms/frame": "latency_ms",
        }
        rows = [["model", "role", *columns]]
        for model in self.models:
            metrics = model.metrics()
            cells = (f"{metrics[key]:.3f}" if key in metrics else "-" for key in columns.values())
            rows.append([model.name + "*" * bool(model.caution), model.role, *cells])
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        lines = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
        return "\n".join(
            [*lines, "", "occluded, blurred and still are recall on the test side.", *self.notes()]
        )
