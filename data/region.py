"""The part of a camera's picture in which the ball in play can be."""

from collections.abc import Mapping, Sequence
from fnmatch import fnmatchcase

import numpy as np

from data.errors import InputError
from data.geometry import Size

Region = Sequence[tuple[float, float]]
"""The corners of a polygon, as shares of the picture's width and height."""


def check_region(region: Region) -> None:
    corners = np.array(region, float).reshape(-1, 2)
    if len(corners) < 3 or not ((corners >= 0) & (corners <= 1)).all():
        raise InputError("a region needs three or more corners, with x and y as shares from 0 to 1")
    if cells_outside(region, (64, 64)).all():
        raise InputError("the region encloses nothing")


def region_of(regions: Mapping[str, Region], clip_id: str) -> Region | None:
    """The first whose pattern fits the clip's match, or its `match/clip`."""
    names = (clip_id.partition("/")[0], clip_id)
    fitting = (
        r for pattern, r in regions.items() if any(pattern == n or fnmatchcase(n, pattern) for n in names)
    )
    return next(fitting, None)


def inside(region: Region, xy: np.ndarray, size: Size) -> np.ndarray:
    """For points (..., 2) in pixels: whether a ray to their left crosses an odd number of edges."""
    x, y = np.moveaxis((xy + 0.5) / size, -1, 0)
    odd = np.zeros(x.shape, bool)
    for (x0, y0), (x1, y1) in zip(region, [*region[1:], region[0]], strict=True):
        if y0 != y1:
            odd ^= ((y0 > y) != (y1 > y)) & (x > x0 + (y - y0) * (x1 - x0) / (y1 - y0))
    return odd


def cells_outside(region: Region | None, shape: Sequence[int]) -> np.ndarray:
    """For a grid of (rows, columns) over the picture."""
    if not region:
        return np.zeros(shape, bool)
    return ~inside(region, np.indices(shape)[::-1].transpose(1, 2, 0), (shape[1], shape[0]))
