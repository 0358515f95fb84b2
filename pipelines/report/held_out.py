"""Every model's predictions on the labelled clips of one side, scored in the ways that the page shows."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from data.catalogue import Clip
from data.scoring import Outcomes, Tolerance, compare, summarise
from data.track import Track
from pipelines.report.rallies import Interval, interval, rally_numbers
from pipelines.workspace import Workspace

SOURCE_PIXELS = (1, 1.5, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48)


class Estimate(NamedTuple):
    value: float
    interval: Interval | None


class Row(NamedTuple):
    """One body of frames, with each model's score on it."""

    name: str
    frames: int
    rallies: int
    estimates: dict[str, Estimate]


@dataclass(frozen=True)
class ScoredClip:
    clip: Clip
    truth: Track
    rally: np.ndarray
    outcomes: dict[str, Outcomes]
    """By model, at the user's tolerance."""
    error_source_px: dict[str, np.ndarray]


def prediction(workspace: Workspace, model: str, clip: Clip) -> Track:
    return Track.load(workspace.clip_file(f"predictions/{model}", clip))


def score_side(workspace: Workspace, side: str, models: list[str], tolerance: Tolerance) -> list[ScoredClip]:
    scored = []
    for clip, truth in workspace.labelled(side):
        entry = ScoredClip(clip, truth, rally_numbers(truth), {}, {})
        for model in models:
            predicted = prediction(workspace, model, clip)
            entry.outcomes[model] = compare(predicted, truth, tolerance)
            entry.error_source_px[model] = compare(predicted, truth, Tolerance(space="source")).error
        scored.append(entry)
    return scored


def _by_rally(clips: list[ScoredClip], values: Iterable[np.ndarray]) -> np.ndarray:
    return np.concatenate([np.bincount(c.rally, value) for c, value in zip(clips, values, strict=True)])


def f1_row(name: str, clips: list[ScoredClip]) -> Row:
    estimates = {}
    for model in clips[0].outcomes:
        parts = [clip.outcomes[model] for clip in clips]
        hits = _by_rally(clips, (part.hit for part in parts))
        chances = _by_rally(clips, (np.mean([part.ball, part.predicted], 0) for part in parts))
        estimates[model] = Estimate(summarise(parts)["f1"], interval(hits, chances))
    return Row(name, sum(len(clip.rally) for clip in clips), len(hits), estimates)


def match_rows(clips: list[ScoredClip]) -> list[Row]:
    matches = sorted({entry.clip.match for entry in clips})
    return [f1_row(match, [entry for entry in clips if entry.clip.match == match]) for match in matches]


def case_rows(clips: list[ScoredClip]) -> list[Row]:
    """Recall, since every frame of a hard case has a ball."""
    outcomes = {model: [clip.outcomes[model] for clip in clips] for model in clips[0].outcomes}
    scores = {model: summarise(parts) for model, parts in outcomes.items()}
    rows, first = [], next(iter(outcomes.values()))
    for case in first[0].slices:
        estimates = {}
        for model, parts in outcomes.items():
            if (recall := scores[model].get(f"{case}_recall")) is not None:
                hits = _by_rally(clips, (part.hit & part.slices[case] for part in parts))
                balls = _by_rally(clips, (part.slices[case] for part in parts))
                estimates[model] = Estimate(recall, interval(hits, balls))
        frames = _by_rally(clips, (part.slices[case] for part in first))
        rows.append(Row(case, int(frames.sum()), int((frames > 0).sum()), estimates))
    return rows


def f1_by_tolerance(clips: list[ScoredClip], model: str) -> list[float]:
    """At each of `SOURCE_PIXELS`."""

    def within(clip: ScoredClip, pixels: float) -> Outcomes:
        return replace(clip.outcomes[model], hit=clip.error_source_px[model] <= pixels, slices={})

    return [summarise(within(clip, pixels) for clip in clips)["f1"] for pixels in SOURCE_PIXELS]
