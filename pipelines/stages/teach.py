"""Train, fine-tune or take over one teacher, and choose its threshold on the validation clips."""

import logging
from dataclasses import replace
from pathlib import Path

import torch

from data.catalogue import load_clips
from data.errors import InputError
from data.scoring import score
from pipelines.about import About
from pipelines.cluster import connected
from pipelines.labelling import Plan, label, network_source
from pipelines.settings import Settings, TeacherSettings
from pipelines.tracking import Run, open_run
from pipelines.training.job import Job, train
from pipelines.training.material import as_labelled, as_scenery
from pipelines.workspace import Workspace
from teachers.hub import resolve_weights
from teachers.networks import NETWORKS
from teachers.networks.inpaintnet import InpaintNet
from teachers.rectification import train_rectifier
from teachers.tracks import teacher_track, tune
from teachers.weights import Card, Teacher

log = logging.getLogger(__name__)
_INPAINT_WIDTH = 16


def _starting_point(workspace: Workspace, settings: Settings, name: str) -> Teacher:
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


def _trained(teacher: Teacher, workspace: Workspace, settings: Settings, run: Run) -> Teacher:
    card, schedule = teacher.card, settings.teachers[teacher.card.name].train
    taught, validation = (as_labelled(workspace.labelled(split)) for split in ("train", "val"))
    scenery = as_scenery(load_clips(workspace.outputs / "human" / "train" / "scenery.index"))
    if scenery and settings.teachers[card.name].weights:
        log.info("%s: there are no labels to fine-tune on, so its weights are used as they are", card.name)
        return teacher
    taught = taught or scenery
    job = Job(
        card.name, teacher.network, card.options, card.recipe, schedule, card.size, drawn_balls=bool(scenery)
    )
    train(job, taught, validation, workspace.root / settings.footage.path, workspace, settings.compute, run)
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
        if train_rectifier(inpaint, [entry.labels.resized(card.size) for entry in taught], schedule.seed):
            return Teacher(
                replace(card, inpaint_width=_INPAINT_WIDTH, inpaint_residual=True), teacher.network, inpaint
            )
    return replace(teacher, card=card)


def _tuned(teacher: Teacher, path: Path, workspace: Workspace, settings: Settings, run: Run) -> Teacher:
    if not (labelled := workspace.labelled("val")):
        return teacher
    teacher.save(path)
    source = network_source(teacher.card.name, path)
    footage, cache = workspace.root / settings.footage.path, workspace.state / "candidates"
    plan, _ = label(Plan(footage, cache, [source]), [clip for clip, _ in labelled], settings.compute)
    validation = [(plan.candidates(source, clip), truth) for clip, truth in labelled]
    teacher = tune(teacher, validation, settings.tolerance)
    tracks = [(teacher_track(teacher, found, truth.time), truth) for found, truth in validation]
    if not (f1 := score(tracks, settings.tolerance)["f1"]) and any(
        truth.has_ball.any() for _, truth in labelled
    ):
        path.unlink()
        raise InputError(
            f"teacher {source.name} finds no ball in the validation clips; train it longer or remove it"
        )
    run.log_metrics(
        {"val_whole_frame_f1": f1, "threshold": teacher.card.threshold, "max_gap": teacher.card.max_gap}
    )
    return teacher


def run(workspace: Workspace, settings: Settings, name: str) -> None:
    own: TeacherSettings = settings.teachers[name]
    key = workspace.key("teach", name, "human/train", "human/val")
    about = About(name, key, own.terms, own.python, own.predictions, own.size or settings.size)
    with open_run(workspace, settings.compute, "teacher", name, key) as mlflow_run:
        mlflow_run.log_params(own.model_dump(mode="json", exclude={"terms"}, exclude_none=True))
        if own.is_network:
            path = workspace.teacher(name)
            with connected(settings.compute):
                teacher = _starting_point(workspace, settings, name)
                if own.train.steps:
                    teacher = _trained(teacher, workspace, settings, mlflow_run)
                teacher = _tuned(teacher, path, workspace, settings, mlflow_run)
            teacher.save(path)
            mlflow_run.log_file(path)
            about = replace(about, terms=teacher.card.terms, size=teacher.card.size)
        mlflow_run.set_terms(about.terms)
    about.save(workspace)
