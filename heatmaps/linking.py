"""Choose among each frame's candidates with the help of the other frames.

A linker takes candidates and their evidence, (N, K) log-odds of being the ball, and gives (N, K + 1)
probabilities with "no ball" last. Distances are in `Candidates.reference_xy`.
"""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from heatmaps.candidates import SAME_BALL, Candidates

_GATE = 120.0
_BLOCK = 2048


@dataclass(frozen=True)
class Motion:
    """How much a path gains or loses by the way that it moves, in log-odds."""

    smooth: float = 1.5
    """For each frame that lies where the two before it point."""
    switch: float = 2.0
    """Lost each time that the ball appears or vanishes."""
    still: float = 0.5
    """Lost for each frame that does not move, since most false peaks do not."""


def _odds(found: Candidates, evidence: np.ndarray) -> np.ndarray:
    return np.pad(np.exp(evidence.astype(float)) * (found.score > 0), ((0, 0), (0, 1)), constant_values=1)


def best(found: Candidates, evidence: np.ndarray) -> np.ndarray:
    """Each frame by itself."""
    odds = _odds(found, evidence)
    return odds / odds.sum(1, keepdims=True)


def online(found: Candidates, evidence: np.ndarray) -> np.ndarray:
    """WASB's tracker as its paper has it: only candidates near the predicted position count."""
    odds, xy = _odds(found, evidence), found.reference_xy
    trail: list[np.ndarray] = []
    for frame, row in enumerate(odds):
        trail = [] if found.cut[frame] else trail[-3:]
        if trail:
            expected = trail[-1]
            if len(trail) == 3 and not found.repeat[frame]:
                acceleration = trail[2] - 2 * trail[1] + trail[0]
                expected = trail[2] + (trail[2] - trail[1] + acceleration) + acceleration / 2
            row[:-1] *= np.linalg.norm(xy[frame] - expected, axis=1) < _GATE
        if (choice := row.argmax()) == len(row) - 1:
            trail = []
        elif not found.repeat[frame]:
            trail.append(xy[frame, choice])
    return odds / odds.sum(1, keepdims=True)


def path(found: Candidates, evidence: np.ndarray, motion: Motion = Motion()) -> np.ndarray:
    """Weigh every path through the candidates of a shot, past and future."""
    odds, xy = _odds(found, evidence), found.reference_xy
    # A repeated frame would look like a ball that stops dead, so it takes its original's answer.
    fresh = ~found.repeat | found.cut
    fresh[:1] = True
    edges = np.unique([0, *np.flatnonzero(found.cut[fresh]), fresh.sum()])
    probability = np.empty_like(odds)
    for start, stop in pairwise(edges):
        rows = np.flatnonzero(fresh)[start:stop]
        probability[rows] = _posterior(xy[rows], odds[rows], motion)
    rows = np.flatnonzero(~fresh)
    same = np.linalg.norm(xy[rows, :, None] - xy[rows - 1, None], axis=3) < SAME_BALL
    same &= (found.score[rows] > 0)[..., None]
    probability[rows, :-1] = ((same & (same.cumsum(1) == 1)) * probability[rows - 1, None, :-1]).sum(2)
    probability[rows, -1] = (1 - probability[rows, :-1].sum(1)).clip(0)
    return probability


def _transitions(xy: np.ndarray, motion: Motion) -> np.ndarray:
    """The weight of each three outcomes in a row, (N - 2, K + 1, K + 1, K + 1)."""
    steps = xy[1:, None] - xy[:-1, :, None]
    speed = np.linalg.norm(steps, axis=3)
    reachable = (1 + (speed[1:] / 20) ** 2) ** -2
    resting = np.exp(-motion.still / (1 + (speed[1:] / 0.5) ** 2))
    swerve = np.linalg.norm(steps[1:, None] - steps[:-1, :, :, None], axis=4)
    smooth = (1 + (swerve / (2 + 0.3 * speed[:-1, ..., None])) ** 2) ** -2
    slots = xy.shape[1]
    weights = np.full((len(xy) - 2, *[slots + 1] * 3), np.exp(-motion.switch))
    weights[:, :, -1, -1] = 1
    weights[:, -1, :-1, :-1] = reachable * resting
    # A hit or a bounce breaks the curve, but not the limit on speed.
    weights[:, :-1, :-1, :-1] = (np.exp(motion.smooth) * smooth + 0.3 * reachable[:, None]) * resting[:, None]
    return weights


def _posterior(xy: np.ndarray, odds: np.ndarray, motion: Motion) -> np.ndarray:
    """The forward-backward algorithm over pairs of consecutive outcomes."""
    frames, outcomes = odds.shape
    xy = np.concatenate([xy[:1], xy[:1], xy])
    blocks = [range(start, min(start + _BLOCK, frames)) for start in range(0, frames, _BLOCK)]

    def weights(block: range) -> np.ndarray:
        return _transitions(xy[block.start : block.stop + 2], motion) * odds[block, None, None]

    forward, pair = np.empty((frames, outcomes, outcomes)), np.zeros((outcomes, outcomes))
    pair[-1] = 1
    for block in blocks:
        for frame, weight in zip(block, last := weights(block), strict=True):
            pair = np.einsum("ab,abc->bc", pair, weight)
            forward[frame] = pair = pair / pair.sum()
    pair = np.ones((outcomes, outcomes))
    for block in reversed(blocks):
        for frame, weight in zip(
            block[::-1], (last if block is blocks[-1] else weights(block))[::-1], strict=True
        ):
            forward[frame] *= pair
            pair = np.einsum("abc,bc->ab", weight, pair)
            pair /= pair.sum()
    marginal = forward.sum(1)
    return marginal / marginal.sum(1, keepdims=True)


LINKERS: dict[str, Callable[[Candidates, np.ndarray], np.ndarray]] = {
    "best": best,
    "online": online,
    "path": path,
}
