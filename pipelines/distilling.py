"""From taught clips to a trained student with its card."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
import torch

from data.files import fingerprint
from pipelines.about import About
from pipelines.settings import Settings
from pipelines.tracking import Run, open_run
from pipelines.training.course import Course, Job
from pipelines.training.following import teach_following
from pipelines.training.material import TaughtClip, as_labelled
from pipelines.workspace import Workspace
from students.network import Student
from students.weights import StudentCard


class Enrolled(NamedTuple):
    student: Student
    card: StudentCard
    course: Course
    run: Run


@contextmanager
def enrolled(
    workspace: Workspace, settings: Settings, name: str, taught: list[TaughtClip], **params: Any
) -> Iterator[Enrolled]:
    """A student that is ready to be trained, with its MLflow run open. `params` are logged too."""
    own = settings.students[name]
    teachers = [About.load(workspace, teacher) for teacher in settings.teachers if own.labels == "all"]
    terms = list(
        dict.fromkeys([*settings.footage.terms, *(entry for about in teachers for entry in about.terms)])
    )
    torch.manual_seed(own.train.seed)
    recipe, student, size = own.full_recipe, Student(**own.network), own.size or settings.size
    job = Job(name, student, own.network, recipe, own.train, size, finish=teach_following)
    course = Course.plan(job, taught, as_labelled(workspace.labelled("val")), workspace.site)

    params = own.model_dump(mode="json") | {"recipe": vars(recipe), "size": size} | params
    key = fingerprint(
        name, course.folder.name, params, workspace.hash_of("human/val"), [t.key for t in teachers]
    )
    rates = [piece.clip.fps for piece in course.taught]
    blur = any((~np.isnan(piece.labels.half_length) & (piece.weight > 0)).any() for piece in course.taught)
    card = StudentCard(
        name, own.network, size, recipe, (min(rates), max(rates)), blur, terms, taught[0].labels.streak, key
    )
    with open_run(workspace, "student", name, key) as run:
        run.log_params(params)
        run.set_tags({"teachers": ", ".join(about.name for about in teachers)})
        run.set_terms(terms)
        yield Enrolled(student, card, course, run)
