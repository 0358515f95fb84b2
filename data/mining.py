"""Decide how often each labelled frame is drawn in training, and record why."""

from dataclasses import dataclass

import numpy as np

from data.motion import breaks, flying, hard_cases, rallies
from data.track import FILLED, State, Track

_DISPUTED = 0.8
_FEWEST_IDLE = 30


@dataclass(frozen=True)
class Mining:
    min_confidence: float = 0.7
    """A model's label below this is not taught."""
    min_agreement: float = 0.5
    """Nor is a ball to which the teachers give less than this score on average."""
    filled: bool = True
    """Whether positions filled in by rectification are taught."""
    occluded: float = 3.0
    """How many times as often an occluded ball is drawn."""
    blurred: float = 2.0
    still: float = 2.0
    disputed: float = 2.0
    """The same for a ball that some teachers miss."""
    trajectory_break: float = 2.0
    """And for one at a hit or a bounce."""
    human: float = 2.0
    """A further factor for a person's label."""
    lone_label: float = 4.0
    """And another where a person labelled neither frame beside it, as in a review."""
    max_idle_share: float = 0.3
    """Of a clip's taught frames, at most this share has no ball."""
    max_rally_weight: float = 1000.0
    """A rally counts for at most this many plain frames, unless a person labelled it."""

    def __post_init__(self) -> None:
        if not (
            0 <= self.min_confidence <= 1 and 0 <= self.min_agreement <= 1 and 0 <= self.max_idle_share < 1
        ):
            raise ValueError("min_confidence, min_agreement and max_idle_share are shares, from 0 to 1")
        for name in (*OVERSAMPLED, "human", "lone_label", "max_rally_weight"):
            if getattr(self, name) <= 0:
                raise ValueError(f"{name}={getattr(self, name)} must be above 0")


OVERSAMPLED = ("occluded", "blurred", "still", "disputed", "trajectory_break")


def _cases(labels: Track, agreement: np.ndarray) -> dict[str, np.ndarray]:
    cases = hard_cases(labels)
    cases["disputed"] = labels.has_ball & ~labels.is_truth & (agreement < _DISPUTED)
    cases["trajectory_break"] = breaks(labels) & labels.has_ball
    # Where "no ball" may mean hidden, the frames beside a brief "no ball" are the half-hidden ones.
    missing = ~labels.has_ball | (labels.origin == FILLED)
    back_soon = np.convolve(~missing, np.ones(9))[4:-4] >= 5
    # A frame that models left unknown may be hidden; one that a person skipped says nothing.
    gap = missing & back_soon & ((labels.state != State.UNKNOWN) | (labels.known & ~labels.is_truth).any())
    if labels.absent_includes_hidden:
        cases["occluded_estimate"] = (np.convolve(gap, np.ones(3))[1:-1] > 0) & ~missing & ~cases["occluded"]
    return cases


def _left_out(labels: Track, agreement: np.ndarray, settings: Mining) -> dict[str, np.ndarray]:
    filled, guessed = labels.origin == FILLED, labels.has_ball & ~labels.is_truth
    unsure = ~labels.is_truth & (labels.confidence < settings.min_confidence)
    unsure |= guessed & np.where(filled, not settings.filled, agreement < settings.min_agreement)
    left_out = {
        "out_of_play": guessed & ~flying(labels, pause=15),
        "unsure": unsure,
        "unknown": ~labels.known,
    }
    taught = ~np.any(list(left_out.values()), 0)
    idle, share = np.flatnonzero(taught & ~labels.has_ball), settings.max_idle_share
    allowed = max(int((taught.sum() - len(idle)) * share / (1 - share)), _FEWEST_IDLE)
    taught[idle[np.linspace(0, len(idle) - 1, min(allowed, len(idle))).astype(int)]] = False
    return left_out | {"idle": taught & ~labels.has_ball}


def mine(
    labels: Track, settings: Mining, agreement: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Each frame's sampling weight, and the reasons for any weight other than 1, joined by `+`.

    `agreement` is the teachers' mean score for each frame's ball.
    """
    agreement = np.ones(len(labels)) if agreement is None else agreement
    weight, reason = np.ones(len(labels)), np.full(len(labels), "", object)
    for case, rows in _cases(labels, agreement).items():
        weight[rows] = np.maximum(weight[rows], getattr(settings, case.removesuffix("_estimate")))
        reason[rows] += f"+{case}"
    # Wrong labels look like hard cases, so a label is favoured only as far as it is trusted.
    trust = np.where(labels.is_truth, 1, (2 * np.nan_to_num(labels.confidence) - 1).clip(0, 1))
    weight = 1 + (weight - 1) * trust
    weight[labels.is_truth] *= settings.human
    reason[labels.is_truth] += "+human"
    lone = labels.is_lone_label
    weight[lone] *= settings.lone_label
    reason[lone] += "+lone_label"
    for why, rows in _left_out(labels, agreement, settings).items():
        weight[rows], reason[rows] = 0, why

    rally, guessed = rallies(labels), ~labels.is_truth & (weight > 0)
    excess = (np.bincount(rally, weight * guessed) / settings.max_rally_weight)[rally]
    capped = guessed & (excess > 1)
    weight[capped] /= excess[capped]
    reason[capped] += "+long_rally"
    return weight, np.array([text.lstrip("+") for text in reason], object)
