"""Choose the confidence above which a student reports a ball. It is run once, whatever the threshold."""

from typing import NamedTuple

import numpy as np
import torch

from data.geometry import rescale
from data.region import Region, cells_outside
from data.scoring import Tolerance, score
from data.track import State, Track
from data.video import Frame
from students.step import Step
from students.torch_tracker import TorchTracker

_THRESHOLDS = np.arange(-6, 4.1, 0.25)
_DOUBT = 0.002
"""The F1 that a threshold must gain for each unit that it lies from 0, squared."""


class Stretch(NamedTuple):
    frames: list[Frame]
    """Grey, at the student's size."""
    truth: Track
    region: Region | None = None


def _answers(step: Step, stretch: Stretch) -> np.ndarray:
    tracker = TorchTracker(step, 0.0, torch.device("cpu"))
    tracker.reset(cells_outside(stretch.region, step.fresh_state()[-1].shape))
    return np.array([tracker.step(frame.pixels[..., 0].copy()) for frame in stretch.frames])


def tune_threshold(
    step: Step, stretches: list[Stretch], tolerance: Tolerance, free: bool, centre: bool
) -> tuple[float, float]:
    """The best threshold, in log-odds, and its F1; unless `free`, 0 and its F1."""
    answers = [_answers(step, stretch) for stretch in stretches]

    def claimed(answer: np.ndarray, truth: Track, threshold: float) -> Track:
        track, sure = Track.unknown(truth.time, truth.size), answer[:, 2] > 1 / (1 + np.exp(-threshold))
        track.xy[sure] = rescale(answer[sure, :2], step.size, truth.size)
        track.state[:] = np.where(sure, State.VISIBLE, State.ABSENT)
        track.streak = "centre" if centre else "leading"
        return track

    def f1(threshold: float) -> float:
        pairs = (
            (claimed(own, s.truth, threshold), s.truth) for own, s in zip(answers, stretches, strict=True)
        )
        return score(pairs, tolerance).get("f1", 0.0)

    scores = {float(threshold): f1(threshold) for threshold in (_THRESHOLDS if free else [0])}
    return max(scores.items(), key=lambda entry: entry[1] - _DOUBT * entry[0] ** 2)
