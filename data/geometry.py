"""Pixel coordinates: x points right, y down, and (0, 0) is the centre of the top-left pixel."""

from typing import Literal

import numpy as np

Size = tuple[int, int]
"""Width, then height."""

Streak = Literal["centre", "leading"]
"""Where on a blur streak a position lies."""


def reference_scale(size: Size) -> float:
    """Into a picture 512 pixels long, in which the project's fixed distances and speeds are stated."""
    return 512 / max(size)


def rescale(xy: np.ndarray, source: Size, target: Size) -> np.ndarray:
    """Where points land when a picture is stretched from one size to another."""
    return (xy + 0.5) * np.divide(target, source) - 0.5


def streak_vector(half_length: np.ndarray, angle: np.ndarray) -> np.ndarray:
    """The offset from a streak's centre to one of its ends, for an angle in degrees."""
    radians = np.radians(angle)
    return np.stack([half_length * np.cos(radians), half_length * np.sin(radians)], axis=-1)


def streak_polar(vector: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Half-length, and angle in degrees from 0 to 180."""
    return np.linalg.norm(vector, axis=-1), np.degrees(np.arctan2(vector[..., 1], vector[..., 0])) % 180


def rescale_streak(
    half_length: np.ndarray, angle: np.ndarray, source: Size, target: Size
) -> tuple[np.ndarray, np.ndarray]:
    return streak_polar(streak_vector(half_length, angle) * np.divide(target, source))
