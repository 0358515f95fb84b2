"""Run one stage in the workspace of the current folder."""

import importlib

from data.errors import InputError
from pipelines.settings import open_workspace


def run(stage: str, name: str | None) -> None:
    workspace, settings = open_workspace()
    teachers, students = list(settings.teachers), list(settings.students)
    names = {"teach": teachers, "distill": students, "export": students}.get(stage, [])
    if name not in names and (names or name):
        raise InputError(f"stage {stage} takes " + (f"one of: {', '.join(names)}" if names else "no name"))
    importlib.import_module(f"pipelines.stages.{stage}").run(workspace, settings, *filter(None, [name]))
