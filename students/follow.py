"""Causal linking: favour the sighting that continues the track, and coast through short gaps.

Positions are in a picture 512 pixels long.
"""

from typing import NamedTuple

import torch
from torch import Tensor

MEMORY = 5
"""Position, velocity, and how firmly the track is held, from 0 to 1."""
_FAR = 40.0
_FADE = 0.8


class Following(NamedTuple):
    """In log-odds. Validation chooses them at export."""

    threshold: float = 0.5
    near_bonus: float = 2.5
    """Gained by a sighting where the track points, or where it rests."""
    far_penalty: float = 2.5
    """Lost by a sighting that the ball could hardly have reached."""


def expected_position(memory: Tensor) -> Tensor:
    return memory[:2] + memory[2:4] * 0.5


def follow(
    xy_K2: Tensor, logit_K: Tensor, memory: Tensor, following: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    """The chosen sighting's index and confidence, and the next memory."""
    position, velocity, hold = memory.split([2, 2, 1])
    threshold, near_bonus, far_penalty = following.split(1)
    moved = xy_K2 - position
    distance2 = moved.square().sum(1)
    swerve2 = (moved - velocity).square().sum(1) / (9 + 0.3 * velocity.square().sum())
    near = 1 / (1 + torch.minimum(swerve2, distance2 / 2.25))
    far = (distance2.sqrt() / _FAR).clamp(max=1)
    logit, best = (logit_K - threshold + hold * (near_bonus * near - far_penalty * far)).max(0, keepdim=True)
    confidence = logit.sigmoid()

    step, step2 = moved.index_select(0, best)[0], distance2.index_select(0, best)
    # A repeated frame does not move the ball, but must not erase its speed.
    speed = torch.where(step2 < 0.5, velocity * 0.7, step * (step2 < _FAR**2))
    taken = torch.cat([position + step, speed, confidence])
    coasting = torch.cat([position + velocity, velocity * _FADE, hold * _FADE])
    return best, confidence, torch.where(confidence > hold * (_FADE / 2), taken, coasting)
