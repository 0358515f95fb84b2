"""Train, fine-tune or take over one teacher, and choose its threshold on the validation clips."""

import logging
from dataclasses import replace

from pipelines.about import About
from pipelines.cluster import connected
from pipelines.settings import Settings, TeacherSettings
from pipelines.teaching import starting_point, trained, tuned
from pipelines.tracking import Run, open_run
from pipelines.training.material import as_labelled, as_scenery
from pipelines.workspace import Workspace
from teachers.weights import Teacher

log = logging.getLogger(__name__)


def _first_trained(teacher: Teacher, workspace: Workspace, settings: Settings, run: Run) -> Teacher:
    own = settings.teachers[teacher.card.name]
    scenery = as_scenery(workspace.scenery())
    if scenery and own.weights:
        log.info(
            "%s: there are too few labels to fine-tune on, so its weights are used as they are",
            teacher.card.name,
        )
        return teacher
    taught = scenery or as_labelled(workspace.labelled("train"))
    return trained(teacher, own.train, taught, workspace, settings, run, drawn_balls=bool(scenery))


def run(workspace: Workspace, settings: Settings, name: str) -> None:
    own: TeacherSettings = settings.teachers[name]
    key = workspace.key("teach", name, "human/train", "human/val")
    about = About(name, key, own.terms, own.python, own.predictions, own.size or settings.size)
    with open_run(workspace, "teacher", name, key) as mlflow_run:
        mlflow_run.log_params(own.model_dump(mode="json", exclude={"terms"}, exclude_none=True))
        if own.is_network:
            teacher = starting_point(workspace, settings, name)
            with connected(workspace.compute):
                if own.train.steps:
                    teacher = _first_trained(teacher, workspace, settings, mlflow_run)
                teacher = tuned(teacher, workspace, settings, mlflow_run)
            about = replace(about, terms=teacher.card.terms, size=teacher.card.size)
        mlflow_run.set_terms(about.terms)
    about.save(workspace)
