"""What the models' answers say about each frame's need of a person's eye."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import numpy as np

from data.motion import breaks, comparable, half_streak, hard_cases, off_the_edges
from data.scoring import Tolerance
from data.track import FILLED, State, Track

_WEIGHTS = {
    "student_misses": 1.0,
    "student_false_peak": 1.0,
    "student_elsewhere": 1.0,
    "student_unsure": 1.0,
    "blurred": 1.0,
    "lost": 2.5,
    "teachers_disagree": 0.7,
    "low_confidence": 0.6,
    "trajectory_break": 0.5,
    "occluded": 0.4,
    "still": 0.2,
}
_WORTH_A_GUESS = 0.2
_SURE = 0.9
_LOST_SECONDS = 1.0
_UNSURE_GAIN = 4


class Peaks(Protocol):
    """What is read of a teacher's `heatmaps.candidates.Candidates`."""

    xy: np.ndarray
    score: np.ndarray
    cut: np.ndarray
    repeat: np.ndarray


@dataclass
class Evidence:
    """All that is known about one clip, in the pixels of `fused`."""

    fused: Track
    teachers: Sequence[Peaks] = ()
    student: Track | None = None
    """Unknown where the student has not looked."""
    human: Track | None = None
    considered: np.ndarray | None = None
    """The frames that may be chosen, if not all."""

    def flagged(self, flag: str) -> np.ndarray:
        """Frames that any teacher marks as a `cut` or a `repeat`."""
        return np.any([np.zeros(len(self.fused), bool), *(getattr(t, flag) for t in self.teachers)], 0)

    @cached_property
    def guess(self) -> Track:
        """The fused label; where there is none, the student's ball or else the strongest peak."""
        guess, rows = self.fused[:], np.arange(len(self.fused))
        if self.student is not None:
            student = comparable(self.student, self.fused)[0]
            guess = guess.overlaid(student, ~guess.known & student.has_ball)
        if self.teachers:
            xy, score = (np.concatenate([getattr(t, n) for t in self.teachers], 1) for n in ("xy", "score"))
            taken = ~guess.known & (score.max(1) >= _WORTH_A_GUESS)
            guess.xy[taken], guess.state[taken] = xy[rows, score.argmax(1)][taken], State.VISIBLE
        guess.xy = guess.xy.clip(0, np.subtract(guess.size, 1))
        return guess


def _distance(a: Track, b: Track, tolerance: Tolerance) -> np.ndarray:
    """In tolerances. NaN unless both have a ball."""
    a, b = comparable(a, b)
    return tolerance.distance(a.xy, b.xy, a.size) / tolerance.pixels


def signals(clip: Evidence, tolerance: Tolerance) -> dict[str, np.ndarray]:
    """For each reason, how much it adds to each frame's usefulness."""
    fused, student = clip.fused, clip.student
    found, cut = hard_cases(fused), clip.flagged("cut")
    found["occluded"] |= fused.origin == FILLED
    found["low_confidence"] = np.where(fused.known, 1 - np.nan_to_num(fused.confidence, nan=1), 1)
    # Without validation labels every "no ball" is unknown, which alone is no reason to ask.
    found["low_confidence"] *= fused.known | clip.guess.has_ball
    found["trajectory_break"] = breaks(fused) & ~cut & ~np.roll(cut, -1)
    found["lost"] = _lost(clip)
    if len(clip.teachers) > 1:
        found["teachers_disagree"] = _teachers_spread(clip, tolerance)
    if student is not None:
        found["student_misses"] = fused.has_ball & (student.state == State.ABSENT)
        found["student_false_peak"] = student.has_ball & (fused.state == State.ABSENT)
        found["student_unsure"] = (_UNSURE_GAIN * (1 - np.nan_to_num(student.confidence, nan=1))).clip(max=1)
        found["student_elsewhere"] = (_distance(student, fused, tolerance) > 1).astype(float)
    return {name: _WEIGHTS[name] * strength for name, strength in found.items()}


def _lost(clip: Evidence) -> np.ndarray:
    """How near a frame with no ball is to sightings before and after it, away from the picture's edges."""
    track = clip.fused
    if clip.student is not None:
        track = track.overlaid(clip.student, ~track.has_ball)
    seen, shot = np.flatnonzero(track.has_ball), clip.flagged("cut").cumsum()
    if not len(seen):
        return np.zeros(len(track))
    beside = np.searchsorted(seen, np.arange(len(track))) - [[1], [0]]
    ends = seen[beside.clip(0, len(seen) - 1)]
    nearness = (1 - np.abs(track.time[ends] - track.time) / _LOST_SECONDS).clip(0)
    nearness *= (beside >= 0) & (beside < len(seen)) & (shot[ends] == shot) & off_the_edges(track)[ends]
    return nearness.mean(0) * ~track.has_ball


def _teachers_spread(clip: Evidence, tolerance: Tolerance) -> np.ndarray:
    """The widest gap between a teacher's score for its best peak and another's score for that place."""
    fused, spread = clip.fused, np.zeros(len(clip.fused))
    # Teachers may mark different points of one streak.
    reach = tolerance.pixels + tolerance.distance(half_streak(fused), np.zeros(2), fused.size)
    for one in clip.teachers:
        for other in clip.teachers:
            near = tolerance.distance(other.xy, one.xy[:, :1], fused.size) <= reach[:, None]
            spread = np.maximum(spread, one.score[:, 0] - (other.score * near).max(1))
    return spread


def doubts(human: Track, fused: Track, tolerance: Tolerance) -> dict[int, str]:
    """The human labels that a sure fused label contradicts, by frame."""
    sure = human.known & (fused.confidence >= _SURE) & (fused.origin != FILLED)
    kinds = {
        "models see the ball elsewhere": _distance(human, fused, tolerance) > 2,
        "models see a ball": (human.state == State.ABSENT) & fused.has_ball,
        "models see no ball": (human.state == State.VISIBLE) & (fused.state == State.ABSENT),
    }
    return {int(frame): kind for kind, rows in kinds.items() for frame in np.flatnonzero(rows & sure)}
