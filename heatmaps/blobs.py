"""Decoders that read a ball off the shape of a blob, as the published trackers do.

A blob is the connected region above half of its own height, so that one too weak for the papers'
threshold of 0.5 is still a candidate.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import cv2
import numpy as np
import torch
from torch import Tensor

from heatmaps.peaks import PEAK_RADIUS, Peaks
from heatmaps.targets import RADIUS

_FAINTEST = 1e-3
_PAPER_THRESHOLD = 0.5
_SPARE_SEEDS = 4
"""Seeds are tried by height but ranked by size, so more are tried than are asked for."""
_HOUGH_RADII = np.arange(2, 8)
_NO_STREAK = np.full(2, np.nan)


class Blob(NamedTuple):
    xy_P2: np.ndarray
    probability_P: np.ndarray
    surroundings_HW: np.ndarray
    """The map in the blob's box and a margin around it."""
    corner: np.ndarray
    """Where the surroundings start."""

    @property
    def confident(self) -> np.ndarray:
        return self.probability_P > _PAPER_THRESHOLD

    @property
    def mass(self) -> float:
        return self.probability_P[self.confident].sum()

    @property
    def centroid(self) -> np.ndarray:
        return np.average(self.xy_P2, 0, self.probability_P)


class Reading(NamedTuple):
    xy: np.ndarray
    size: float
    """What the paper ranks blobs by, in pixels above its threshold."""
    streak: np.ndarray = _NO_STREAK


def _blobs(probability_HW: np.ndarray, seeds: int) -> Iterator[Blob]:
    summits = probability_HW * (cv2.dilate(probability_HW, np.ones((3, 3), np.uint8)) == probability_HW)
    mask = np.zeros(np.add(probability_HW.shape, 2), np.uint8)
    flags = 8 | cv2.FLOODFILL_FIXED_RANGE | cv2.FLOODFILL_MASK_ONLY
    for _ in range(seeds):
        _, top, _, seed = cv2.minMaxLoc(summits)
        if not top > _FAINTEST:
            return
        mask[:] = 0
        x, y, width, height = cv2.floodFill(probability_HW, mask, seed, 0, top / 2, 1, flags)[3]
        box = np.s_[y : y + height, x : x + width]
        inside = mask[1:-1, 1:-1][box] > 0
        summits[box][inside] = 0
        probability = probability_HW[box][inside]
        if probability.max() <= top:  # otherwise it is a shoulder of a higher blob
            left, upper = corner = np.maximum([x - PEAK_RADIUS, y - PEAK_RADIUS], 0)
            around = probability_HW[upper : y + height + PEAK_RADIUS, left : x + width + PEAK_RADIUS]
            yield Blob(np.argwhere(inside)[:, ::-1] + np.array([x, y]), probability, around, corner)


def _score(blob: Blob, size: float, normalised: bool) -> float:
    """Above 0.5 exactly where the paper finds a ball, and there in the paper's order."""
    if normalised:
        return min(1.0, blob.surroundings_HW.sum())
    if not blob.confident.any():
        return blob.probability_P.max()
    return _PAPER_THRESHOLD + (1 - _PAPER_THRESHOLD) * size / (size + RADIUS**2)


def read_blobs(
    read: Callable[[Blob], Reading], probability_NHW: Tensor, count: int, normalised: bool
) -> Peaks:
    seeds = count + _SPARE_SEEDS
    found = np.tile(np.array([0, 0, 0, *_NO_STREAK], np.float32), (len(probability_NHW), seeds, 1))
    for rows, probability in zip(
        found, probability_NHW.detach().float().cpu().contiguous().numpy(), strict=True
    ):
        for row, blob in zip(rows, _blobs(probability, seeds), strict=False):
            xy, size, streak = read(blob)
            row[:] = *xy, _score(blob, size, normalised), *streak
    table = torch.from_numpy(found).to(probability_NHW.device)
    return Peaks(table[..., :2], table[..., 2], table[..., 3:]).strongest(count)


def box(blob: Blob) -> Reading:
    """TrackNetV2 and V3: the middle of the bounding box; the largest box wins."""
    confident = blob.xy_P2[blob.confident]
    area = (np.ptp(confident, axis=0) + 1).prod() if len(confident) else 0
    return Reading((blob.xy_P2.min(0) + blob.xy_P2.max(0)) / 2, area)


def centroid(blob: Blob) -> Reading:
    """WASB: the weighted centre; the greatest sum of probabilities wins."""
    return Reading(blob.centroid, blob.mass)


def streak(blob: Blob) -> Reading:
    """BlurBall: WASB's centre, and the extent along the first principal axis less the target's radius."""
    offsets = blob.xy_P2 - blob.xy_P2.mean(0)
    axis = np.linalg.eigh(offsets.T @ offsets).eigenvectors[:, -1]
    return Reading(blob.centroid, blob.mass, axis * max(0.0, np.ptp(offsets @ axis) / 2 - RADIUS))


def hough(blob: Blob) -> Reading:
    """TrackNet V1: each edge pixel votes for the centres of the circles that it could lie on."""
    slope = np.stack(np.gradient(np.pad(blob.surroundings_HW, 1, "edge"))[::-1], -1)[1:-1, 1:-1]
    steepness = np.linalg.norm(slope, axis=-1)
    edge = steepness > steepness.max() / 4
    if not edge.any():
        return centroid(blob)
    uphill = slope[edge] / steepness[edge][:, None]
    votes = (blob.corner + np.argwhere(edge)[:, ::-1] + _HOUGH_RADII[:, None, None] * uphill).reshape(-1, 2)
    weights = np.tile(steepness[edge], len(_HOUGH_RADII))
    # The accumulator is climbed from the centroid, so it has no grid and the centre is not rounded.
    centre = blob.centroid
    for _ in range(5):
        centre = np.average(votes, 0, weights * np.exp(-((votes - centre) ** 2).sum(1) / RADIUS**2) + 1e-30)
    return Reading(centre.clip(blob.xy_P2.min(0), blob.xy_P2.max(0)), blob.mass)
