"""Draw the heatmap that a network should answer. Shapes: B samples, M maps a sample, H x W pixels."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

RADIUS = 2.5
_SOFT_RIM = 0.7


class Balls(NamedTuple):
    """The labels of a batch, in the pixels of its pictures."""

    xy_BM2: Tensor
    """NaN where there is no ball."""
    streak_BM2: Tensor
    """From the streak's centre to one end. NaN where the label does not say."""
    presence_BM: Tensor
    """The probability that the ball is there: 1 for a person's label, less for a teacher's."""
    spread_BM: Tensor
    """The standard deviation of the position."""
    hiddenness_BM: Tensor
    """0 visible, 1 partly hidden, 2 hidden."""
    soft_BM: Tensor
    """Hard-to-localise samples, which get the soft form of their target."""
    weight_BM: Tensor
    """0 where the frame is unknown."""


Target = Callable[[Balls, int, int], Tensor]


def _offsets(balls: Balls, height: int, width: int) -> tuple[Tensor, Tensor]:
    # A missing ball is put far away, where every target is zero.
    x, y = balls.xy_BM2.nan_to_num(-1e4)[..., None, None].unbind(2)
    return torch.arange(width, device=x.device) - x, torch.arange(height, device=y.device)[:, None] - y


def _disc(distance2: Tensor, soft_BM: Tensor) -> Tensor:
    hard = (distance2 <= RADIUS**2).float()
    if not soft_BM.any():
        return hard
    soft = (_SOFT_RIM * torch.exp((1 - distance2 / RADIUS**2).clamp(min=-9))).clamp(max=1)
    return torch.where(soft_BM[..., None, None], soft * (soft >= 0.5), hard)


def disc(balls: Balls, height: int, width: int) -> Tensor:
    """TrackNetV2's binary disc. Its soft form is WASB's."""
    dx, dy = _offsets(balls, height, width)
    return _disc(dx**2 + dy**2, balls.soft_BM)


def segment(balls: Balls, height: int, width: int) -> Tensor:
    """BlurBall's disc swept along the streak."""
    dx, dy = _offsets(balls, height, width)
    ux, uy = balls.streak_BM2.nan_to_num(0)[..., None, None].unbind(2)
    along = ((dx * ux + dy * uy) / (ux**2 + uy**2).clamp(min=1e-6)).clamp(-1, 1)
    return _disc((dx - along * ux) ** 2 + (dy - along * uy) ** 2, balls.soft_BM)


def _gaussian(*sigma_by_hiddenness: float) -> Target:
    def draw(balls: Balls, height: int, width: int) -> Tensor:
        sigma = balls.xy_BM2.new_tensor(sigma_by_hiddenness)[balls.hiddenness_BM] * (1 + 0.5 * balls.soft_BM)
        variance = (sigma**2 + balls.spread_BM**2)[..., None, None]
        # Cutting the tails keeps denormal numbers, which are slow, out of the loss.
        along_x, along_y = (
            torch.exp(-exponent.clamp(max=9)) * (exponent < 9)
            for exponent in (offset**2 / (2 * variance) for offset in _offsets(balls, height, width))
        )
        return along_x * along_y

    return draw


TARGETS: dict[str, Target] = {
    "disc": disc,
    "segment": segment,
    "gaussian": _gaussian(1.0, 1.0, 1.0),
    "gaussian_by_visibility": _gaussian(0.8, 1.0, 2.5),  # TOTNet
    "gaussian_wide": _gaussian(*[10**0.5] * 3),  # TrackNet V1
    "gaussian_wider": _gaussian(3.5, 3.5, 3.5),  # RacketVision
}
