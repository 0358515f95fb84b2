"""The one scorer. A prediction that is too far off counts against both precision and recall."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

import numpy as np

from data.geometry import Size, rescale
from data.motion import comparable, hard_cases
from data.track import Track

Scores = dict[str, float]


@dataclass(frozen=True)
class Tolerance:
    pixels: float = 4.0
    """How far off a prediction may be."""
    space: Size | Literal["source"] = (512, 288)
    """The picture size in which that is measured, or `source` for each video's own."""

    def __post_init__(self) -> None:
        if not self.pixels > 0:
            raise ValueError(f"pixels={self.pixels} must be above 0")

    def distance(self, a: np.ndarray, b: np.ndarray, size: Size) -> np.ndarray:
        space = size if self.space == "source" else self.space
        return np.linalg.norm(rescale(a, size, space) - rescale(b, size, space), axis=-1)


@dataclass
class Outcomes:
    """One entry for each frame that the truth knows."""

    ball: np.ndarray
    predicted: np.ndarray
    error: np.ndarray
    hit: np.ndarray
    slices: dict[str, np.ndarray]


def compare(predicted: Track, truth: Track, tolerance: Tolerance) -> Outcomes:
    if len(predicted) != len(truth):
        raise ValueError(f"{len(predicted)} predicted frames against {len(truth)} labelled ones")
    if predicted.size != truth.size:
        predicted = predicted.resized(truth.size)
    predicted, truth = comparable(predicted, truth)
    error, rows = tolerance.distance(predicted.xy, truth.xy, truth.size)[truth.known], truth.known
    slices = {name: mask[rows] for name, mask in hard_cases(truth).items()}
    return Outcomes(truth.has_ball[rows], predicted.has_ball[rows], error, error <= tolerance.pixels, slices)


def summarise(clips: Iterable[Outcomes]) -> Scores:
    """Pool the frames of all clips. A figure that the labels cannot give is left out."""
    parts = list(clips)
    if not parts:
        return {}
    ball, predicted, error, hit = (
        np.concatenate([getattr(part, name) for part in parts])
        for name in ("ball", "predicted", "error", "hit")
    )
    scores: Scores = {"frames": len(ball)}

    def add(prefix: str, rows: np.ndarray) -> None:
        hits, balls, claims = (int(mask[rows].sum()) for mask in (hit, ball, predicted))
        right = hits + int((~ball & ~predicted)[rows].sum())
        scores[f"{prefix}frames"] = int(rows.sum())
        scores[f"{prefix}precision"] = hits / max(claims, 1)
        scores[f"{prefix}recall"] = hits / max(balls, 1)
        scores[f"{prefix}f1"] = 2 * hits / max(balls + claims, 1)
        scores[f"{prefix}accuracy"] = right / int(rows.sum())
        if (errors := error[rows & ball & predicted]).size:
            scores[f"{prefix}median_error"] = float(np.median(errors))
            scores[f"{prefix}rmse"] = float(np.sqrt(np.mean(errors**2)))

    masks = {f"{name}_": np.concatenate([part.slices[name] for part in parts]) for name in parts[0].slices}
    for prefix, rows in ({"": np.ones(len(ball), bool)} | masks).items():
        if rows.any():
            add(prefix, rows)
    return scores


def score(pairs: Iterable[tuple[Track, Track]], tolerance: Tolerance) -> Scores:
    """Score (predicted, truth) pairs as one body of frames."""
    return summarise(compare(predicted, truth, tolerance) for predicted, truth in pairs)
