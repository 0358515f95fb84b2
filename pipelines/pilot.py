"""Time a little of each kind of work on one worker. Random weights take as long as trained ones."""

import time
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import torch

from data.corpus import Corpus
from data.footage import open_video
from data.storage import Place
from heatmaps.losses import LOSSES
from pipelines.training import survey
from pipelines.training.course import Course
from pipelines.training.loop import Training
from pipelines.training.material import decoded
from pipelines.workers import prepare_worker
from teachers.cascade import Cascade
from teachers.labeller import NetworkLabeller, Segment
from teachers.weights import Teacher

_CROPS_A_FRAME = 1.7
"""What a trained scout asks for on broadcast badminton."""
_STEPS = 8
_ENOUGH_SECONDS = 1.0


@dataclass(frozen=True)
class Rates:
    frame_seconds: dict[str, float]
    """For decoding, and for each teacher."""
    training_seconds: dict[str, float]
    """For each whole schedule."""


def _seconds_each(work: Callable[[int], object], most: int) -> float:
    """Doubles the count until the time is worth measuring. The first run only warms up."""
    work(count := 1)
    while True:
        began = time.perf_counter()
        work(count)
        if (seconds := time.perf_counter() - began) > _ENOUGH_SECONDS or count == most:
            return seconds / count
        count = min(4 * count, most)


def _labelling_seconds(labeller: NetworkLabeller, segment: Segment, cascade: Cascade | None) -> float:
    frames = len(segment.frames)
    if cascade is None:
        return _seconds_each(lambda count: labeller.whole(segment, np.arange(count)), frames)

    def look(side: int | None) -> float:
        return _seconds_each(
            lambda n: labeller.crops(segment, np.arange(n), np.zeros((n, 2)), side, cascade.views), frames
        )

    whole_windows = cascade.max_doubtful + cascade.audit * len(labeller.window.answered)
    return _CROPS_A_FRAME * look(cascade.crop) + whole_windows * look(None)


def _training_seconds(course: Course, device: torch.device) -> float:
    job, schedule = course.job, course.job.schedule
    with decoded([course.taught], course.site, job.network.window) as (shots,):
        corpus = Corpus(shots, job.network.window)
        short = replace(schedule, steps=2 * _STEPS, epochs=2, survey_frames=0)
        stamps = [
            time.perf_counter()
            for _ in Training(job.network, job.recipe, short, corpus, None, device).epochs()
        ]
        loss, rows = LOSSES[job.recipe.loss], corpus.rows
        surveying = _seconds_each(
            lambda count: survey.false_peaks(job.network, loss, corpus, rows[:count]), min(len(rows), 16)
        )
    return (
        stamps[1] - stamps[0]
    ) / _STEPS * schedule.steps + surveying * schedule.survey_frames * schedule.epochs


def pilot(
    video: Place,
    part: range,
    teachers: list[Teacher],
    cascade: Cascade | None,
    exact: bool,
    courses: list[Course],
) -> Rates:
    device = prepare_worker(1)
    source, began = open_video(video, courses[0].site.downloads), time.perf_counter()
    segment = Segment(source, part).decoded({teacher.card.size for teacher in teachers})
    seconds = {"decoding": (time.perf_counter() - began) / len(part)}
    for teacher in teachers:
        on_crops = cascade and teacher.card.name != cascade.scout and teacher.takes_crops
        labeller = NetworkLabeller(teacher, device, exact)
        seconds[teacher.card.name] = _labelling_seconds(labeller, segment, cascade if on_crops else None)
    return Rates(seconds, {course.job.name: _training_seconds(course, device) for course in courses})
