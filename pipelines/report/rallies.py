"""Confidence intervals. Neighbouring frames fail together, so whole rallies are resampled, not frames."""

import numpy as np

from data.track import Track

MIN_RALLIES = 5
_PAUSE_SECONDS = 1.0
_SHORTEST_SECONDS = 5.0
_RESAMPLES = 1000

Interval = tuple[float, float]


def rally_numbers(truth: Track) -> np.ndarray:
    """For each frame that the truth knows. A clip is one rally, unless it is long and has pauses."""
    seen = truth.time[truth.has_ball]
    starts = [truth.time[0]]
    for serve in seen[1:][np.diff(seen) >= _PAUSE_SECONDS]:
        if min(serve - starts[-1], truth.time[-1] - serve) >= _SHORTEST_SECONDS:
            starts.append(serve)
    return np.searchsorted(starts[1:], truth.time[truth.known], "right")


def interval(hits: np.ndarray, chances: np.ndarray) -> Interval | None:
    """The 95% bootstrap interval of pooled hits over pooled chances, given both for each rally."""
    hits, chances = hits[chances > 0], chances[chances > 0]
    if len(hits) < MIN_RALLIES:
        return None
    drawn = np.random.default_rng(0).integers(len(hits), size=(_RESAMPLES, len(hits)))
    low, high = np.percentile(hits[drawn].sum(1) / chances[drawn].sum(1), (2.5, 97.5))
    return float(low), float(high)
