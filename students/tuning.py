"""Choose a student's threshold and linking. The network runs once, and all settings follow its sightings."""

from collections.abc import Iterable
from itertools import product
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from data.geometry import reference_scale, rescale
from data.motion import to_centre
from data.region import Region, cells_outside
from data.scoring import Tolerance
from data.track import Track
from data.video import Frame
from students.follow import MEMORY, Following, follow
from students.step import Step

_THRESHOLDS = np.arange(-4, 5.1, 0.5)
_BONUSES, _PENALTIES = (0, 1.5, 2.5, 4), (0, 1.5, 2.5, 4)
_DOUBT = 0.002
"""The F1 that a setting must gain for each unit that it lies from the usual one, squared."""


class Stretch(NamedTuple):
    frames: list[Frame]
    """Grey, at the student's size."""
    truth: Track
    region: Region | None = None


def _sightings(step: Step, stretch: Stretch, following: Following) -> Iterable[tuple[Tensor, Tensor]]:
    state = list(step.fresh_state())
    state[-1][:] = torch.from_numpy(cells_outside(stretch.region, state[-1].shape))
    for frame in stretch.frames:
        seen, (*pictures, memory, count) = step.look(torch.tensor(frame.pixels[..., 0]), *state)
        yield (xy := seen.xy_BK2[0]), seen.logit_BK[0]
        memory = follow(xy * reference_scale(step.size), seen.logit_BK[0], memory, torch.tensor(following))[2]
        state = [*pictures, memory, count, state[-1]]


@torch.inference_mode()
def tune_following(
    step: Step, stretches: list[Stretch], tolerance: Tolerance, usual: Following, free: bool, centre: bool
) -> tuple[Following, float]:
    """The best settings and their F1, or unless `free` the usual ones and theirs."""
    linked = usual.near_bonus > 0
    grid = product(_THRESHOLDS, _BONUSES[: 1 + 3 * linked], _PENALTIES[: 1 + 3 * linked]) if free else [usual]
    options = torch.tensor(list(grid), dtype=torch.float32)
    hits, claims, follow_all = (
        np.zeros(len(options)),
        np.zeros(len(options)),
        torch.vmap(follow, (None, None, 0, 0)),
    )
    for stretch in stretches:
        memory, truth = (
            torch.zeros(len(options), MEMORY),
            to_centre(stretch.truth) if centre else stretch.truth,
        )
        for (xy, logit), label, known in zip(
            _sightings(step, stretch, usual), truth.xy, truth.known, strict=True
        ):
            best, confidence, memory = follow_all(xy * reference_scale(step.size), logit, memory, options)
            error = tolerance.distance(rescale(xy.numpy(), step.size, truth.size), label, truth.size)
            claims += (claimed := (confidence[:, 0] > 0.5).numpy() & known)
            hits += claimed & (error <= tolerance.pixels)[best[:, 0].numpy()]
    f1 = 2 * hits / np.maximum(claims + sum(stretch.truth.has_ball.sum() for stretch in stretches), 1)
    chosen = (f1 - _DOUBT * ((options.numpy() - usual) ** 2).sum(1)).argmax()
    return Following(*options[chosen].tolist()), float(f1[chosen])
