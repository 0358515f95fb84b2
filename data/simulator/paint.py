"""Sub-pixel drawing."""

import cv2
import numpy as np
from numpy.typing import ArrayLike

_FRACTION_BITS = 4
_HALF_TURN = np.exp(1j * np.linspace(-np.pi / 2, np.pi / 2, 7))


def fill(picture: np.ndarray, polygon: np.ndarray, colour: ArrayLike) -> None:
    """Paint a convex polygon (corners, 2) with smooth edges."""
    corners = np.rint(polygon * 2**_FRACTION_BITS).astype(np.int32)
    cv2.fillConvexPoly(picture, corners, np.asarray(colour).tolist(), cv2.LINE_AA, _FRACTION_BITS)


def blend(picture: np.ndarray, opacity: np.ndarray, colour: np.ndarray) -> None:
    picture[:] = np.rint(picture + opacity[..., None] * (colour.astype(np.float32) - picture))


def capsule_outlines(ends: np.ndarray, radii: np.ndarray) -> np.ndarray:
    """Polygons (n, corners, 2) around pairs of discs with centres `ends` (n, 2, 2) and `radii` (n, 2)."""
    centres = ends[..., 0] + 1j * ends[..., 1]
    outward = np.exp(1j * np.angle(centres[:, :1] - centres[:, 1:])) * [1, -1]
    rim = (centres[..., None] + (outward * radii)[..., None] * _HALF_TURN).reshape(-1, 2 * len(_HALF_TURN))
    return np.stack([rim.real, rim.imag], axis=-1)


def streak_opacity(path: np.ndarray, radius: float, window: tuple[slice, slice]) -> np.ndarray:
    """The share of the exposure for which a disc that follows `path` (instants, 2) covers each pixel."""
    y, x = np.ogrid[window]
    distance = np.hypot(x - path[:, 0, None, None], y - path[:, 1, None, None])
    return np.clip(radius + 0.5 - distance, 0, 1).mean(axis=0)
