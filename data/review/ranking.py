"""Spend a budget of frames on those that are useful and unlike each other."""

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from data.motion import rallies
from data.review.signals import Evidence, signals
from data.scoring import Tolerance

_APART_SECONDS = 0.1
_FAIR_SHARES = 2
"""A rally gives at most this many times its equal share of the budget, while others have frames left."""
_PLACES_ACROSS = 16
_WORTH_NAMING = 0.15
_JITTER = 0.02


class Pick(NamedTuple):
    clip: str
    frame: int
    reasons: tuple[str, ...]
    """The strongest first."""


def rank(
    clips: Mapping[str, Evidence],
    budget: int,
    tolerance: Tolerance = Tolerance(),  # noqa: B008
    seed: int = 0,
) -> list[Pick]:
    """Up to `budget` frames with no human label, the most useful first."""
    names = sorted(clips)
    found = [signals(clips[name], tolerance) for name in names]
    reasons = sorted({reason for one in found for reason in one})
    parts = [
        _eligible(number, clips[name], [one.get(reason, 0) for reason in reasons])
        for number, (name, one) in enumerate(zip(names, found, strict=True))
    ]
    if not any(len(part[0]) for part in parts):
        return []
    keys, time, strength = map(np.concatenate, zip(*parts, strict=True))
    clip, frame = keys[:, :2].T
    rally, place = (np.unique(keys[:, [0, column]], axis=0, return_inverse=True)[1] for column in (2, 3))
    kind = strength.argmax(1)
    worth = strength.sum(1) + _JITTER * np.random.default_rng(seed).random(len(frame))

    picks: list[Pick] = []
    free = np.ones(len(frame), bool)
    of_rally, of_kind = np.zeros(rally.max() + 1), np.zeros(len(reasons))
    cap = math.ceil(_FAIR_SHARES * budget / len(of_rally))
    while len(picks) < budget and free.any():
        cap = max(cap, of_rally[rally[free]].min() + 1)
        gain = worth / (1 + 3 * of_kind[kind] / budget)
        row = np.where(free & (of_rally[rally] < cap), gain, -1).argmax()
        named = [reasons[i] for i in np.argsort(-strength[row]) if strength[row, i] >= _WORTH_NAMING]
        picks.append(Pick(names[clip[row]], int(frame[row]), tuple(named) or ("variety",)))
        free &= (clip != clip[row]) | (np.abs(time - time[row]) > _APART_SECONDS + 1e-6)
        # One lamp that looks like a ball would otherwise take the whole budget.
        worth[place == place[row]] *= 0.7
        of_rally[rally[row]] += 1
        of_kind[kind[row]] += 1
    return picks


def _eligible(
    number: int, clip: Evidence, strengths: list[np.ndarray | int]
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Of each frame that may be chosen: (clip, frame, rally, place), the time and each reason's strength."""
    track = clip.guess
    free = ~clip.flagged("repeat")
    if clip.human is not None:
        free &= ~clip.human.known
    if clip.considered is not None:
        free &= clip.considered
    xy = track.xy if clip.student is None else np.where(track.has_ball[:, None], track.xy, clip.student.xy)
    place = np.nan_to_num(np.floor(xy / track.size * _PLACES_ACROSS) @ (1, _PLACES_ACROSS), nan=-1)
    rally = rallies(clip.fused) + clip.flagged("cut").cumsum()
    keys = np.stack(np.broadcast_arrays(number, np.arange(len(track)), rally, place), 1).astype(int)
    return keys[free], track.time[free], np.stack(np.broadcast_arrays(*strengths), 1)[free]
