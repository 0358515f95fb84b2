"""Run a heavy teacher only where a scout says to look, and audit that against the full teacher."""

from collections import Counter
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field

import numpy as np
from scipy.stats import binom

from data.geometry import rescale
from data.motion import hard_cases
from data.track import Track
from heatmaps.candidates import SAME_BALL, Candidates
from teachers.labeller import NetworkLabeller, Segment, View
from teachers.rectification import MAX_GAP, short_gaps
from teachers.tracks import link

CASES = ("plain", "blurred", "still", "occluded", "no_candidate")
_SIGNIFICANCE = 0.05
_PURSUIT_FRAMES = 30


@dataclass(frozen=True)
class Cascade:
    scout: str = "scout"
    """The teacher that makes the cheap pass."""
    crop: int = 64
    """The side of a crop, in the heavy teacher's pixels."""
    views: tuple[View, ...] = ("plain",)
    """How a crop is shown. The answers are averaged."""
    min_score: float = 0.02
    """The scout's weaker peaks are not looked at."""
    max_doubtful: float = 0.005
    """At most this share of frames is searched whole because the crops lost a ball in flight."""
    audit: float = 0.01
    """The share of frames that the full teacher checks, spread evenly over the kinds of frame."""
    max_disagreement: float = 0.15
    """Where an audit shows more, that kind of frame in that match goes to the full teacher."""

    def __post_init__(self) -> None:
        for name in ("min_score", "max_doubtful", "audit", "max_disagreement"):
            if not 0 <= getattr(self, name) <= 1:
                raise ValueError(f"{name}={getattr(self, name)} must be from 0 to 1")
        if not self.views:
            raise ValueError("views is empty")
        if self.crop < 32 or self.crop % 32:
            raise ValueError(f"crop={self.crop} must be a multiple of 32")


@dataclass
class Audit:
    """Counts of frames, by case."""

    frames: Counter[str] = field(default_factory=Counter)
    audited: Counter[str] = field(default_factory=Counter)
    disagreed: Counter[str] = field(default_factory=Counter)
    doubtful: Counter[str] = field(default_factory=Counter)

    @classmethod
    def total(cls, parts: Iterable["Audit"]) -> "Audit":
        total = cls()
        for part in parts:
            for name, counts in vars(part).items():
                getattr(total, name).update(counts)
        return total

    def failed(self, max_disagreement: float) -> list[str]:
        """The cases whose disagreement is too high to be bad luck."""
        chance = {c: binom.sf(self.disagreed[c] - 1, self.audited[c], max_disagreement) for c in CASES}
        return [case for case in CASES if self.disagreed[case] and chance[case] < _SIGNIFICANCE]


def frame_cases(scouted: Candidates, track: Track, min_score: float) -> np.ndarray:
    """An estimate, from the scout's track, of what kind of frame each is."""
    cases = np.full(len(track), "plain", object)
    for case, rows in hard_cases(track).items():
        cases[rows] = case
    cases[~track.has_ball & (scouted.score[:, 0] < min_score)] = "no_candidate"
    for gap in short_gaps(track, scouted.cut, MAX_GAP):
        cases[gap] = "occluded"
    return cases


def _expected(track: Track) -> np.ndarray:
    """Where a ball that the scout has just lost, or is about to find, should be; else NaN."""
    seen, frames = np.flatnonzero(track.has_ball), np.arange(len(track))
    if not seen.size:
        return track.xy
    after = np.searchsorted(seen, frames).clip(max=len(seen) - 1)
    before, after = seen[(after - 1).clip(0)], seen[after]
    nearest = np.where(np.abs(frames - before) < np.abs(frames - after), before, after)
    between = np.stack([np.interp(frames, seen, axis) for axis in track.xy[seen].T], 1)
    xy = np.where((after - before <= MAX_GAP)[:, None], between, track.xy[nearest])
    return np.where((np.abs(frames - nearest) <= _PURSUIT_FRAMES)[:, None], xy, np.nan)


def _disagree(a: Candidates, b: Candidates, threshold: float) -> np.ndarray:
    """Frames in which one is sure of a ball that the other does not even suspect."""

    def lost(sure: Candidates, other: Candidates) -> np.ndarray:
        near = np.linalg.norm(other.reference_xy - sure.reference_xy[:, :1], axis=2) <= SAME_BALL
        return (sure.score[:, 0] >= threshold) & ~(near & (other.score >= threshold / 10)).any(1)

    return lost(a, b) | lost(b, a)


def _share(count: int, share: float, rng: np.random.Generator) -> int:
    """Rounded at random, so that short segments get their due on average."""
    return int(count * share + rng.random())


def run_cascade(
    labeller: NetworkLabeller,
    segment: Segment,
    scouted: Candidates,
    settings: Cascade,
    seed: int,
    whole_cases: Collection[str] = (),
) -> tuple[Candidates, Audit]:
    card, rng = labeller.card, np.random.default_rng(seed)
    track = link(scouted, np.arange(len(scouted)), "", linker="path")
    cases = frame_cases(scouted, track, settings.min_score)
    fallen = np.isin(cases, list(whole_cases))
    centres = rescale(np.concatenate([scouted.xy, _expected(track)[:, None]], 1), scouted.size, card.size)
    wanted = np.c_[scouted.score >= settings.min_score, ~np.isnan(centres[:, -1, 0])] & ~fallen[:, None]
    # A place well inside an earlier crop needs none of its own.
    inside = (np.abs(centres[:, :, None] - centres[:, None]) < settings.crop / 4).all(3)
    rows, slots = np.nonzero(wanted & ~np.tril(inside & wanted[:, None], -1).any(2))
    found = labeller.crops(segment, rows, centres[rows, slots], settings.crop, settings.views)

    seen = found.score[:, 0] >= card.threshold
    company = np.convolve(seen, (1, 2, 0, 2, 1))[2:-2] * (~seen & ~fallen)
    doubtful = np.argsort(-company, kind="stable")[: _share(len(found), settings.max_doubtful, rng)]
    doubtful = np.sort(doubtful[company[doubtful] > 0])
    found[doubtful] = labeller.crops(segment, doubtful, centres[doubtful, 0], None)[doubtful]

    # Hard cases are rare, so each case is equally likely to be drawn, not each frame.
    counts = Counter(cases.tolist())
    odds = np.array([1 / counts[case] for case in cases])
    audited = rng.choice(
        len(found), min(_share(len(found), settings.audit, rng), len(found)), False, odds / odds.sum()
    )
    audited = audited[~fallen[audited]]
    rows = np.union1d(audited, np.flatnonzero(fallen))
    full = labeller.whole(segment, rows)
    disagreed = audited[_disagree(found, full, card.threshold)[audited]]
    found[rows] = full[rows]
    return found, Audit(counts, *(Counter(cases[part].tolist()) for part in (audited, disagreed, doubtful)))
