"""Reduce heatmaps to their few strongest peaks, on the device that holds them."""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

PEAK_RADIUS = 4


class Peaks(NamedTuple):
    """K peaks for each of N maps, strongest first. An unused slot scores 0."""

    xy_NK2: Tensor
    score_NK: Tensor
    streak_NK2: Tensor
    """From the streak's centre to one end, or NaN."""

    def strongest(self, count: int) -> "Peaks":
        score, order = self.score_NK.topk(count, dim=1)
        pairs = order[..., None].expand(-1, -1, 2)
        return Peaks(self.xy_NK2.gather(1, pairs), score, self.streak_NK2.gather(1, pairs))


def find_peaks(probability_NHW: Tensor, count: int, normalised: bool) -> Peaks:
    """Take the highest pixel and its surroundings `count` times. The position is their centroid.

    A peak scores its total probability in a normalised map, and its height in any other.
    """
    reach = 2 * PEAK_RADIUS
    remaining = F.pad(probability_NHW, (reach,) * 4)
    span = torch.arange(-reach, reach + 1, device=remaining.device)
    near = slice(PEAK_RADIUS, -PEAK_RADIUS)
    maps = torch.arange(len(remaining), device=remaining.device)
    row_tops = remaining.amax(2)
    limits = row_tops.new_tensor(probability_NHW.shape[:0:-1]).long() + reach - 1
    positions, scores = [], []
    for _ in range(count):
        y = row_tops.argmax(1).clamp(min=reach).minimum(limits[1])
        x = remaining[maps, y].argmax(1).clamp(min=reach).minimum(limits[0])
        rows, columns = y[:, None] + span, x[:, None] + span
        around = (maps[:, None, None], rows[:, :, None], columns[:, None, :])
        patch = remaining[around][:, near, near]
        height = patch[:, PEAK_RADIUS, PEAK_RADIUS]
        weight = (patch - 0.1 * height[:, None, None]).clamp(min=0)
        moments = torch.stack([weight.sum(1), weight.sum(2)], 1) @ span[near].to(weight.dtype)
        shift = moments / weight.sum((1, 2))[:, None].clamp(min=1e-30)
        positions.append(torch.stack([x, y], 1) - reach + shift)
        scores.append(patch.sum((1, 2)).clamp(max=1) if normalised else height)
        remaining[around] = 0
        row_tops[maps[:, None], rows] = remaining[maps[:, None], rows].amax(2)
    xy = torch.stack(positions, 1)
    return Peaks(xy, torch.stack(scores, 1), torch.full_like(xy, torch.nan)).strongest(count)
