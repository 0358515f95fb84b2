"""Train variants of a student side by side, each with several seeds, and compare them."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from functools import cache
from statistics import mean, stdev
from typing import Any

from tqdm import tqdm

from data.errors import InputError
from data.mining import Mining
from data.scoring import score
from pipelines.distilling import Enrolled, enrolled
from pipelines.exporting import Exporter
from pipelines.results import Result
from pipelines.settings import Settings, checked
from pipelines.student_tracks import tracked
from pipelines.taught import mined
from pipelines.training.material import TaughtClip
from pipelines.training.side_by_side import train_side_by_side
from pipelines.workspace import Workspace
from students.tracker import Tracker

Changes = Mapping[str, Any]
"""By dotted name: a student's own settings, such as `train.steps`, or those of `mine`."""
_COLUMNS = ("val_f1", "test_f1", "test_occluded_recall", "test_blurred_recall", "test_still_recall")


def varied(settings: Settings, student: str, changes: Changes) -> Settings:
    if student not in settings.students:
        raise InputError(
            f"params.yaml: {student!r} is not one of the students: {', '.join(settings.students)}"
        )
    given = settings.model_dump(mode="json")
    for name, value in changes.items():
        *groups, last = name.split(".")
        node = given if groups[:1] == ["mine"] else given["students"][student]
        for group in groups:
            if not isinstance(node := node.get(group), dict):
                raise InputError(f"--set {name}: there is no such setting")
        node[last] = value
    return checked(given, "--set")


def sweep(
    workspace: Workspace, settings: Settings, student: str, variants: Mapping[str, Changes], seeds: int
) -> dict[str, list[dict[str, float]]]:
    """Each variant's metrics, seed by seed."""
    if seeds < 1:
        raise InputError(f"--seeds is {seeds}, but must be at least 1")
    trials = []
    for title, changes in variants.items():
        first = varied(settings, student, changes).students[student].train.seed
        trials += [
            (title, varied(settings, student, {**changes, "train.seed": first + n})) for n in range(seeds)
        ]
    if not (workspace.outputs / "fused").exists():
        raise InputError(f"{workspace.outputs}: has no fused labels; run `dvc repro fuse` first")

    @cache
    def taught(labels: str, mining: Mining) -> list[TaughtClip]:
        fused = workspace.fused() if labels == "all" else ()
        return [entry for entry, _ in mined(workspace, mining, fused) if entry.weight.any()]

    results: dict[str, list[dict[str, float]]] = {title: [] for title in variants}
    with ExitStack() as runs:
        pupils = []
        for title, own in trials:
            clips = taught(own.students[student].labels, own.mine)
            pupils.append(
                pupil := runs.enter_context(enrolled(workspace, own, student, clips, mine=vars(own.mine)))
            )
            name = f"{student}: {title}, seed {pupil.course.job.schedule.seed}"
            pupil.run.set_tags({"variant": title, "mlflow.runName": name})
        train_side_by_side([(pupil.course, pupil.run) for pupil in pupils])
        exporter = Exporter(workspace, settings)
        for (title, _), pupil in zip(trials, tqdm(pupils, "score", unit="student"), strict=True):
            results[title].append(_exported_and_logged(pupil, exporter))
    return results


def _exported_and_logged(pupil: Enrolled, exporter: Exporter) -> dict[str, float]:
    workspace, settings = exporter.workspace, exporter.settings
    pupil.course.collect()
    file = workspace.state / "swept" / pupil.card.run_key / "student.onnx"
    exporter.export(pupil.student, pupil.card, file)
    result = scored(Tracker(file), workspace, settings)
    pupil.run.log_metrics(result.headlines())
    pupil.run.log_file(file)
    return result.metrics()


def scored(tracker: Tracker, workspace: Workspace, settings: Settings) -> Result:
    result = Result(tracker.card["name"], "student", tracker.card["run_key"])
    for side in ("val", "test"):
        result.scores[side] = score(tracked(tracker, workspace, workspace.labelled(side)), settings.tolerance)
    return result


def table(results: dict[str, list[dict[str, float]]], columns: Sequence[str] = _COLUMNS) -> str:
    """In Markdown: the mean over seeds, and their standard deviation."""

    def cell(values: list[float]) -> str:
        return (
            "-" if not values else f"{mean(values):.3f}" + (f" ± {stdev(values):.3f}" if values[1:] else "")
        )

    rows = [["variant", *columns], ["---", *["--:"] * len(columns)]]
    for title, seeds in results.items():
        rows.append([title, *(cell([seed[key] for seed in seeds if key in seed]) for key in columns)])
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)
