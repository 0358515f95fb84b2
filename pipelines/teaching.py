"""Train a teacher, and choose its threshold on the validation clips."""

from dataclasses import replace

import torch

from data.errors import InputError
from data.scoring import score
from pipelines.labelling.job import label
from pipelines.labelling.plan import Plan, network_source, units_of
from pipelines.settings import Settings
from pipelines.tracking import Run
from pipelines.training.course import Course, Job
from pipelines.training.job import train
from pipelines.training.material import TaughtClip, as_labelled
from pipelines.training.schedule import Schedule
from pipelines.workspace import Workspace
from teachers.hub import resolve_weights
from teachers.networks import NETWORKS
from teachers.networks.inpaintnet import InpaintNet
from teachers.rectification import train_rectifier
from teachers.tracks import teacher_track, tune
from teachers.weights import Card, Teacher

_INPAINT_WIDTH = 16


def starting_point(workspace: Workspace, settings: Settings, name: str) -> Teacher:
    own = settings.teachers[name]
    torch.manual_seed(own.train.seed)
    if own.weights:
        teacher = Teacher.load(resolve_weights(own.weights, own.arch, workspace.state / "weights"))
    else:
        assert own.arch is not None
        teacher = Teacher.untrained(
            Card(name, own.arch, own.network, settings.size, NETWORKS[own.arch].recipe)
        )
    card = teacher.card
    card = replace(card, name=name, size=own.size or card.size, recipe=own.changed(card.recipe))
    try:
        own.check_fit(teacher.network, card.recipe, card.size)
    except ValueError as error:
        raise InputError(f"params.yaml: teachers.{name}: {error}") from error
    inpaint = teacher.inpaint if card.recipe.rectify else None
    card = replace(card, terms=[*card.terms, *own.terms], inpaint_width=card.inpaint_width * bool(inpaint))
    return Teacher(card, teacher.network, inpaint)


def trained(
    teacher: Teacher,
    schedule: Schedule,
    taught: list[TaughtClip],
    workspace: Workspace,
    settings: Settings,
    run: Run,
    drawn_balls: bool = False,
) -> Teacher:
    card = teacher.card
    job = Job(card.name, teacher.network, card.options, card.recipe, schedule, card.size, drawn_balls)
    course = Course.plan(job, taught, as_labelled(workspace.labelled("val")), workspace.site)
    train(course, run)
    card = replace(
        card,
        streak=taught[0].labels.streak,
        streak_scale=1.0,
        absent_includes_hidden=any(entry.labels.absent_includes_hidden for entry in taught),
        trained_clips=sorted({*card.trained_clips, *(entry.clip.sha256 for entry in taught)}),
        terms=list(dict.fromkeys([*card.terms, *settings.footage.terms])),
    )
    if card.recipe.rectify and teacher.inpaint is None:
        inpaint = InpaintNet(_INPAINT_WIDTH)
        if train_rectifier(inpaint, [piece.labels for piece in course.taught], schedule.seed):
            return Teacher(
                replace(card, inpaint_width=_INPAINT_WIDTH, inpaint_residual=True), teacher.network, inpaint
            )
    return replace(teacher, card=card)


def tuned(teacher: Teacher, workspace: Workspace, settings: Settings, run: Run) -> Teacher:
    """Also stores it, in the workspace and in its run."""
    teacher.save(path := workspace.teacher(teacher.card.name))
    if labelled := workspace.labelled("val"):
        source = network_source(teacher.card.name, path, workspace.site)
        plan = label(Plan(workspace.site, [source]), units_of(clip for clip, _ in labelled)).plan
        validation = [(plan.candidates(source, clip), truth) for clip, truth in labelled]
        teacher = tune(teacher, validation, settings.tolerance)
        tracks = [(teacher_track(teacher, found, truth.time), truth) for found, truth in validation]
        f1 = score(tracks, settings.tolerance)["f1"]
        if not f1 and any(truth.has_ball.any() for _, truth in labelled):
            path.unlink()
            raise InputError(
                f"teacher {source.name} finds no ball in the validation clips; train it longer or remove it"
            )
        run.log_metrics(
            {"val_whole_frame_f1": f1, "threshold": teacher.card.threshold, "max_gap": teacher.card.max_gap}
        )
        teacher.save(path)
    run.log_file(path)
    return teacher
