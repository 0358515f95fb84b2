"""Decide how often each labelled frame is drawn in training, and record why."""

from dataclasses import dataclass

import numpy as np

from data.motion import hard_cases
from data.track import FILLED, State, Track


@dataclass(frozen=True)
class Mining:
    min_confidence: float = 0.7
    """A model's label below this is not taught."""
    occluded: float = 3.0
    """How many times as often an occluded ball is drawn."""
    blurred: float = 2.0
    still: float = 2.0
    human: float = 2.0
    """The same for a person's label beside a model's."""
    max_idle_share: float = 0.3
    """Of a clip's taught frames, at most this share has no ball."""

    def __post_init__(self) -> None:
        if not (0 <= self.min_confidence <= 1 and 0 <= self.max_idle_share < 1):
            raise ValueError("min_confidence and max_idle_share are shares, from 0 to 1")
        if min(self.occluded, self.blurred, self.still, self.human) <= 0:
            raise ValueError("occluded, blurred, still and human must be above 0; 1 is no oversampling")


def mine(labels: Track, settings: Mining) -> tuple[np.ndarray, np.ndarray]:
    """Each frame's sampling weight, and the reasons for any weight other than 1, joined by `+`."""
    weight, reason = np.ones(len(labels)), np.full(len(labels), "", object)
    cases = hard_cases(labels)
    # Where "no ball" may mean hidden, the frames beside a brief "no ball" are the half-hidden ones.
    missing = ~labels.has_ball | (labels.origin == FILLED)
    back_soon = np.convolve(~missing, np.ones(9))[4:-4] >= 5
    gap = missing & back_soon & ((labels.state != State.UNKNOWN) | ~labels.is_truth.any())
    if labels.absent_includes_hidden:
        cases["occluded_estimate"] = (np.convolve(gap, np.ones(3))[1:-1] > 0) & ~missing & ~cases["occluded"]
    for case, rows in cases.items():
        weight[rows] = np.maximum(weight[rows], getattr(settings, case.removesuffix("_estimate")))
        reason[rows] += f"+{case}"
    weight[labels.is_truth] *= settings.human
    reason[labels.is_truth] += "+human"

    taught = labels.known & (labels.is_truth | (labels.confidence >= settings.min_confidence))
    idle = np.flatnonzero(taught & ~labels.has_ball)
    allowed = max(
        int((taught.sum() - len(idle)) * settings.max_idle_share / (1 - settings.max_idle_share)), 30
    )
    surplus = np.setdiff1d(idle, idle[np.linspace(0, len(idle) - 1, min(allowed, len(idle))).astype(int)])
    for rows, why in ((~taught, "unsure"), (~labels.known, "unknown"), (surplus, "idle")):
        weight[rows], reason[rows] = 0, why
    return weight, np.array([text.lstrip("+") for text in reason], object)
