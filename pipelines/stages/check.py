"""Refuse bad settings before any work, and stamp each stage with the code and settings that it depends on.

A workspace holds no code, so DVC watches these stamps instead.
"""

from pathlib import Path
from typing import Any

import torch

from data.errors import InputError
from data.files import sha256, write_json
from data.review.store import REVIEWS, review_files
from data.terms import Terms
from pipelines.cluster import NO_GPU
from pipelines.code import source_hashes
from pipelines.settings import Settings, TeacherSettings
from pipelines.workspace import Workspace
from teachers.external import class_file
from teachers.hub import public_terms


def _files_hash(teacher: TeacherSettings, root: Path) -> str | None:
    if teacher.python:
        return sha256(class_file(teacher.python, root))
    given = teacher.predictions or teacher.weights
    if given is None or given.startswith("hf://"):
        return None
    if not (path := root / Path(given).expanduser()).exists():
        raise InputError(f"{path}: no such file or folder")
    return sha256(*sorted(file for file in (path, *path.rglob("*")) if file.is_file()))


def _refuse_research_only(settings: Settings) -> None:
    sources: dict[str, list[Terms]] = {"footage": settings.footage.terms}
    for name, teacher in settings.teachers.items():
        published = public_terms(teacher.weights, teacher.arch) if teacher.weights else []
        sources[f"teachers.{name}"] = [*teacher.terms, *published]
    for name, terms in sources.items():
        for entry in terms:
            if entry.commercial is False:
                raise InputError(
                    f"params.yaml: {name}: {entry.source} ({entry.licence}) does not allow commercial use, "
                    "and `commercial` is true"
                )


def run(workspace: Workspace, settings: Settings) -> None:
    given = settings.model_dump(mode="json")

    def stamp(stage: str, sections: list[str], name: str = "", **more: Any) -> None:
        content = {"code": source_hashes(f"pipelines.stages.{stage}")} | {key: given[key] for key in sections}
        write_json(workspace.stamp(stage, name), content | more)

    files = {name: _files_hash(teacher, workspace.root) for name, teacher in settings.teachers.items()}
    if settings.commercial:
        _refuse_research_only(settings)
    if settings.compute.require_gpu and not settings.compute.address and not torch.cuda.is_available():
        raise InputError(NO_GPU)
    terms = given["footage"]["terms"]
    stamp("simulate", ["simulate"])
    stamp(
        "ingest",
        [],
        skip=settings.footage.skip_unreadable,
        reviews=sha256(*review_files(workspace.root / REVIEWS)),
    )
    for name, teacher in given["teachers"].items():
        stamp("teach", ["size", "tolerance"], name, teacher=teacher, files=files[name], terms=terms)
    stamp("label", ["label"], teachers=list(settings.teachers))
    retraining = ["rounds", "mine", "label"] if settings.retrained else []
    stamp(
        "fuse",
        ["tolerance", *retraining],
        teachers=list(settings.teachers),
        regions=given["footage"]["regions"],
    )
    stamp("mine", ["mine"])
    for name, student in given["students"].items():
        stamp("distill", ["size"], name, student=student, terms=terms)
    stamp("export", ["tolerance"], regions=given["footage"]["regions"])
    stamp("evaluate", ["tolerance", "footage", "latency_budget_ms"], students=list(settings.students))
