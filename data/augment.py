"""Occlusion, blur and lighting on a window of frames. None moves the ball, so its label stays true.

The image is a stack of pictures along the channel axis, (H, W, pictures * channels).
"""

from typing import Any

import albumentations as A
import cv2
import numpy as np

from data.shots import median

_LEVELS = np.linspace(0, 1, 256)[:, None]


class _WindowTransform(A.ImageOnlyTransform):
    """Call with `image`, `frames` (each frame's slice of channels) and `balls` (each frame's x, y or NaN)."""

    @property
    def targets_as_params(self) -> list[str]:
        return ["frames", "balls"]

    def get_params_dependent_on_data(self, params: dict[str, Any], data: dict[str, Any]) -> dict[str, Any]:
        return {name: value for name, value in data.items() if name != "image"}


class Occlude(_WindowTransform):
    """TOTNet's augmentation: paint over the ball in the frames named by `hide`.

    Decoy patches go elsewhere, in every frame, so that a patch does not itself betray the ball.
    """

    def apply(
        self, img: np.ndarray, frames: list[slice], balls: np.ndarray, hide: list[int], **_: Any
    ) -> np.ndarray:
        rng, image = self.random_generator, img.copy()
        half = rng.integers(3, 9, 2)
        for number, channels in enumerate(frames):
            decoy = rng.uniform((0, 0), image.shape[1::-1])
            if not (np.abs(decoy - balls[number]) < half + 4).all():
                self._paint(image[..., channels], decoy, half)
            if number in hide:
                self._paint(image[..., channels], balls[number] + rng.uniform(-1, 1, 2) * (half - 3), half)
        return image

    def _paint(self, frame: np.ndarray, centre: np.ndarray, half: np.ndarray) -> None:
        left, top = np.maximum(centre - half, 0).round().astype(int)
        right, bottom = np.maximum(centre + half + 1, 0).round().astype(int)
        if (patch := frame[top:bottom, left:right]).size:
            fill = np.median(patch, axis=(0, 1)) + self.random_generator.normal(0, 3, patch.shape)
            patch[:] = fill.clip(0, 255)


class Smear(_WindowTransform):
    """A longer exposure for the ball alone: spread it by `smears` (x, y) to each side in each frame."""

    _RADIUS = 5

    def apply(
        self, img: np.ndarray, frames: list[slice], balls: np.ndarray, smears: np.ndarray, **_: Any
    ) -> np.ndarray:
        image = img.copy()
        for channels, ball, smear in zip(frames, balls, smears, strict=True):
            reach = self._RADIUS + int(np.ceil(np.abs(smear).max()))
            if not (np.all(ball >= reach) and np.all(ball < np.subtract(img.shape[1::-1], reach + 1))):
                continue
            x, y = ball.round().astype(int)
            around = np.s_[y - reach : y + reach + 1, x - reach : x + reach + 1]
            backdrop = median([img[around][..., other] for other in frames])
            distance = np.hypot(*np.ogrid[-reach : reach + 1, -reach : reach + 1])[..., None]
            patch = img[around][..., channels].astype(np.float32)
            light = ((patch - backdrop) * (self._RADIUS - distance).clip(0, 1)).astype(np.float32)
            spread = cv2.filter2D(light, -1, _line_kernel(smear), borderType=cv2.BORDER_CONSTANT)
            image[around][..., channels] = (patch - light + spread.reshape(light.shape) + 0.5).clip(0, 255)
        return image


def _line_kernel(half: np.ndarray) -> np.ndarray:
    """A line through the kernel's centre. `A.MotionBlur` draws it off-centre, which moves the ball."""
    reach = int(np.ceil(np.abs(half).max()))
    points = np.linspace(-1, 1, 4 * reach + 1)[:, None] * half
    along_x, along_y = (1 - np.abs(np.arange(-reach, reach + 1) - points.T[..., None])).clip(0)
    return (along_y.T @ along_x / len(points)).astype(np.float32)


def transplant(donor_THWC: np.ndarray, balls: np.ndarray, scene_THWC: np.ndarray) -> np.ndarray | None:
    """Lay the donor's moving ball over another scene. None if it does not stand out enough to be lifted.

    Real balls rarely cross players in a few labelled clips, and those are the frames that trackers miss.
    """
    first, reach = len(donor_THWC) - len(balls), 7
    backdrop = median(list(donor_THWC))
    stack, strengths = scene_THWC.copy(), []
    for frame, canvas, (x, y) in zip(
        donor_THWC[first:], stack[first:], balls.round().astype(int), strict=True
    ):
        around = np.s_[max(y - reach, 0) : max(y + reach + 1, 0), max(x - reach, 0) : max(x + reach + 1, 0)]
        if (behind := backdrop[around].astype(np.float32)).size:
            # The share of each pixel that a bright ball must cover to lighten it this much.
            cover = ((frame[around] - behind - 4) / (255 - behind).clip(40)).clip(0, 1)
            canvas[around] = canvas[around] + cover * (255 - canvas[around])
            strengths.append(cover.max())
    return stack if strengths and min(strengths) > 0.1 else None


def relight(window_THWC: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Another venue's contrast, gamma and colours."""
    channels = window_THWC.shape[-1]
    gain = np.exp(rng.uniform(-0.45, 0.25) + rng.uniform(-0.1, 0.1, channels))
    curve = _LEVELS ** np.exp(rng.uniform(-0.4, 0.4)) * gain + rng.uniform(-0.08, 0.15)
    rows = cv2.LUT(
        window_THWC.reshape(-1, *window_THWC.shape[2:]), (curve * 255).clip(0, 255).astype(np.uint8)[:, None]
    )
    if channels == 3 and rng.random() < 0.5:
        cv2.transform(rows, np.eye(3)[rng.permutation(3)], rows)
    return rows.reshape(window_THWC.shape)
