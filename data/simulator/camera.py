"""A pinhole camera."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from data.geometry import Size


@dataclass(frozen=True)
class Camera:
    size: Size
    position: np.ndarray
    focal_px: float
    matrix: np.ndarray
    """(3, 4), from metres to pixels times depth."""

    @classmethod
    def looking_at(cls, target: np.ndarray, position: np.ndarray, focal_px: float, size: Size) -> Self:
        forward = (target - position) / np.linalg.norm(target - position)
        right = np.cross(forward, [0, 0, 1])
        right /= np.linalg.norm(right)
        lens = np.array([[focal_px, 0, (size[0] - 1) / 2], [0, focal_px, (size[1] - 1) / 2], [0, 0, 1]])
        rays = lens @ np.stack([right, np.cross(forward, right), forward])
        return cls(size, position, focal_px, np.column_stack([rays, -rays @ position]))

    def project(self, xyz: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Pixels (..., 2) and depths (...) of points (..., 3)."""
        scaled = xyz @ self.matrix[:, :3].T + self.matrix[:, 3]
        return scaled[..., :2] / scaled[..., 2:], scaled[..., 2]

    def sees(self, xyz: np.ndarray) -> np.ndarray:
        xy, depth = self.project(xyz)
        return (depth > 0) & ((xy >= 0) & (xy <= np.subtract(self.size, 1))).all(axis=-1)

    def moved(self, offset: np.ndarray) -> Self:
        """The same view, for coordinates whose origin lies at `offset`."""
        matrix = np.column_stack([self.matrix[:, :3], self.matrix @ np.append(offset, 1)])
        return type(self)(self.size, self.position - offset, self.focal_px, matrix)
