"""Fuse the teachers' candidates into one label a frame, trusting each as far as validation shows."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.optimize import minimize, nnls

from data.geometry import reference_scale
from data.motion import half_streak, to_centre
from data.scoring import Tolerance
from data.track import FILLED, FUSED, State, Track
from heatmaps.candidates import SAME_BALL, Candidates, log_odds
from heatmaps.linking import Motion, best, path
from teachers.networks.inpaintnet import InpaintNet
from teachers.rectification import MAX_GAP, rectify, short_gaps

_SLOTS = 5
_UNSEEN_SCORE = 0.01
_CALIBRATION_FRAMES = 4000
_TRUSTED = 0.5
_LONGEST_FILL = MAX_GAP // 2
_EQUALITY = 30
"""How firmly the weights are held equal. Neighbouring frames fail together, which overstates the evidence."""


@dataclass(frozen=True)
class Pool:
    """All teachers' candidates for one clip, with those at the same place merged."""

    found: Candidates
    votes: np.ndarray
    """(N, K, teachers): each teacher's score for each candidate."""
    scatter: np.ndarray
    """(N, K): the variance of the teachers' positions, in pixels squared."""

    def agreement(self, track: Track) -> np.ndarray:
        """The teachers' mean score for each frame's ball."""
        near = (
            np.linalg.norm(self.found.xy - track.xy[:, None], axis=2) * reference_scale(track.size)
            <= SAME_BALL
        )
        return (self.votes.mean(2) * near).max(1)


@dataclass(frozen=True)
class Trust:
    weights: tuple[float, ...]
    """Of each teacher's log-odds."""
    bias: float = 0.0
    motion: Motion = Motion()  # noqa: RUF009
    absent: float = 0.0
    """How often there really is no ball where the teachers see none."""
    filled: float = 0.0
    """How often a filled position is right."""
    variance: tuple[float, float] = (0.0, 1.0)
    """Of a position: a share of the picture's area, plus a multiple of the teachers' scatter."""

    @classmethod
    def equal(cls, teachers: int) -> "Trust":
        return cls((1 / teachers,) * teachers)


def _centred(found: Candidates) -> np.ndarray:
    if found.point == "centre":
        return found.xy
    track = found.to_track(best(found, log_odds(found.score) + 2), np.arange(len(found)), "")
    return found.xy - half_streak(track)[:, None]


def pool(answers: list[Candidates], centre: bool = False) -> Pool:
    """Points at a streak's leading end move to its centre if `centre`, or if they meet another teacher's."""
    centre = centre or any(found.point == "centre" for found in answers)
    first, rows = answers[0], np.arange(len(answers[0]))
    xy = np.concatenate([_centred(found) if centre else found.xy for found in answers], 1)
    score, streak = (
        np.concatenate([getattr(found, name) for found in answers], 1) for name in ("score", "streak")
    )
    teacher = np.concatenate([np.full(found.score.shape[1], i) for i, found in enumerate(answers)])
    merged = replace(
        Candidates.empty(len(first), _SLOTS, first.size), point="centre" if centre else "leading"
    )
    merged.cut, merged.repeat = (np.any([getattr(f, name) for f in answers], 0) for name in ("cut", "repeat"))
    votes, scatter = np.zeros((len(first), _SLOTS, len(answers))), np.zeros((len(first), _SLOTS))
    reach = SAME_BALL / reference_scale(first.size)
    for slot in range(_SLOTS):
        member = score * (np.linalg.norm(xy - xy[rows, score.argmax(1), None], axis=2) <= reach)
        share = member / member.sum(1, keepdims=True).clip(1e-30)
        merged.xy[:, slot] = (share[..., None] * xy).sum(1)
        merged.score[:, slot] = member.max(1)
        measured = member * ~np.isnan(streak[..., 0])
        merged.streak[:, slot] = np.where(measured.any(1)[:, None], streak[rows, measured.argmax(1)], np.nan)
        scatter[:, slot] = (share * ((xy - merged.xy[:, slot, None]) ** 2).mean(2)).sum(1)
        votes[:, slot] = np.stack([member[:, teacher == i].max(1) for i in range(len(answers))], 1)
        score = score - member
    return Pool(merged, votes, scatter)


def _probability(clip: Pool, trust: Trust) -> np.ndarray:
    evidence = log_odds(clip.votes.clip(_UNSEEN_SCORE)) @ trust.weights + trust.bias
    return path(clip.found, evidence, trust.motion)


def _guess(clip: Pool, trust: Trust, time: np.ndarray, inpaint: InpaintNet | None) -> Track:
    """The likeliest label for every frame, however unsure."""
    probability = _probability(clip, trust)
    track = clip.found.to_track(probability, time, FUSED)
    scatter = clip.scatter[np.arange(len(track)), probability[:, :-1].argmax(1)]
    variance = trust.variance[0] * np.prod(track.size) + trust.variance[1] * scatter
    track.uncertainty = np.where(track.has_ball, np.sqrt(variance), np.nan)
    # A short gap inside a flight is a hidden or missed ball, not an absent one.
    for gap in short_gaps(track, clip.found.cut, MAX_GAP):
        track.state[gap] = State.UNKNOWN
    return rectify(track, clip.found.cut, _LONGEST_FILL, inpaint) if inpaint else track


def fuse(clip: Pool, trust: Trust, time: np.ndarray, inpaint: InpaintNet | None = None) -> Track:
    """A frame whose likeliest label is probably wrong is left unknown."""
    track = _guess(clip, trust, time, inpaint)
    track.confidence[track.state == State.ABSENT] *= trust.absent
    track.confidence[track.origin == FILLED] = trust.filled
    return track.only(track.known & (track.confidence >= _TRUSTED))


def calibrate(
    validation: list[tuple[Pool, Track]], tolerance: Tolerance, inpaint: InpaintNet | None = None
) -> Trust:
    """Find the trust under which the human labels are likeliest. That also calibrates the confidence."""
    cases = []
    for clip, truth in validation:
        known = np.flatnonzero(truth.known)
        rows = slice(
            known[0], min(known[-1] + 1, known[0] + max(_CALIBRATION_FRAMES // len(validation), 200))
        )
        clip, truth = Pool(clip.found[rows], clip.votes[rows], clip.scatter[rows]), truth[rows]
        truth = to_centre(truth) if clip.found.point == "centre" else truth
        right = tolerance.distance(clip.found.xy, truth.xy[:, None], truth.size) <= tolerance.pixels
        right &= clip.found.score > 0
        cases.append((clip, truth, np.c_[right, ~right.any(1)]))
    teachers, usual = validation[0][0].votes.shape[2], Motion()
    prior = np.array([*Trust.equal(teachers).weights, 0, usual.smooth, usual.switch, usual.still])

    firmness = np.r_[[_EQUALITY] * teachers, np.ones(4)]

    def unpack(values: np.ndarray) -> Trust:
        numbers = values.tolist()
        return Trust(tuple(numbers[:teachers]), numbers[teachers], Motion(*numbers[teachers + 1 :]))

    def surprise(values: np.ndarray) -> float:
        trust = unpack(values)
        likelihoods = [
            (_probability(clip, trust) * right).sum(1)[truth.known] for clip, truth, right in cases
        ]
        return float(-np.log(np.concatenate(likelihoods) + 1e-2).sum() + firmness @ (values - prior) ** 2)

    bounds = [(0, 3)] * teachers + [(-12, 12), (0, 5), (0, 8), (0, 5)]
    fitted = minimize(
        surprise, prior, method="L-BFGS-B", bounds=bounds, options={"maxiter": 20, "eps": 1e-4}
    ).x
    return _with_error_rates(unpack(fitted.round(4)), [case[:2] for case in cases], tolerance, inpaint)


def _with_error_rates(
    trust: Trust, cases: list[tuple[Pool, Track]], tolerance: Tolerance, inpaint: InpaintNet | None
) -> Trust:
    absent, filled, scatter, squared = [], [], [], []
    for clip, truth in cases:
        guess = _guess(clip, trust, truth.time, inpaint)
        hit = tolerance.distance(guess.xy, truth.xy, truth.size) <= tolerance.pixels
        absent.append(~truth.has_ball[truth.known & (guess.state == State.ABSENT)])
        filled.append(hit[truth.known & (guess.origin == FILLED)])
        seen, area = hit & (guess.origin == FUSED), np.prod(truth.size)
        scatter.append(guess.uncertainty[seen] ** 2 / area)
        squared.append(((guess.xy - truth.xy)[seen] ** 2).mean(1) / area)

    def rate(outcomes: list[np.ndarray], imagined_failures: int) -> float:
        """The imagined failures keep a handful of cases from earning trust."""
        return float(np.concatenate(outcomes).sum() / (sum(map(len, outcomes)) + imagined_failures))

    # The fills of one gap are right or wrong together, so a whole gap is imagined to fail.
    trust = replace(trust, absent=rate(absent, 1), filled=rate(filled, _LONGEST_FILL))
    spread = np.concatenate(scatter)
    if not spread.size:
        return trust
    floor, slope = nnls(np.c_[np.ones_like(spread), spread], np.concatenate(squared))[0]
    return replace(trust, variance=(float(floor), float(slope)))
