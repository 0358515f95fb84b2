"""Turn a batch of crops into a lesson, on the training device: lighting, targets and mixup."""

import cv2
import numpy as np
import torch
from torch import Tensor

from data.sampling import Sample
from heatmaps.losses import LOSSES
from heatmaps.network import Lesson
from heatmaps.recipe import Recipe
from heatmaps.targets import TARGETS, Balls


def to_pictures(pixels_BTHWC: np.ndarray, device: torch.device) -> Tensor:
    return torch.from_numpy(pixels_BTHWC).to(device, non_blocking=True).permute(0, 1, 4, 2, 3).float()


def relight(pixels_BTHWC: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Give each window another venue's contrast, gamma and colours, in place."""
    levels, channels = np.linspace(0, 1, 256)[:, None], pixels_BTHWC.shape[-1]
    for window in pixels_BTHWC:
        gain = np.exp(rng.uniform(-0.45, 0.25) + rng.uniform(-0.1, 0.1, channels))
        curve = levels ** np.exp(rng.uniform(-0.4, 0.4)) * gain + rng.uniform(-0.08, 0.15)
        rows = window.reshape(-1, *window.shape[2:])
        cv2.LUT(rows, (curve * 255).clip(0, 255).astype(np.uint8)[:, None], rows)
        if channels == 3 and rng.random() < 0.5:
            cv2.transform(rows, np.eye(3)[rng.permutation(3)], rows)
    return pixels_BTHWC


def make_lesson(
    batch: Sample, recipe: Recipe, device: torch.device, rng: np.random.Generator | None
) -> Lesson:
    """Without `rng` the crops are taught as they are."""
    pictures = to_pictures(batch.pictures if rng is None else relight(batch.pictures, rng), device)
    balls = Balls(*(torch.from_numpy(field).to(device) for field in batch[1:]))
    target = LOSSES[recipe.loss].scaled(TARGETS[recipe.target](balls, *pictures.shape[3:]), balls.presence_BM)
    weight = balls.weight_BM * target.new_tensor(recipe.visibility_weights)[balls.hiddenness_BM]
    if recipe.mixup and rng is not None:
        share = rng.beta(recipe.mixup, recipe.mixup, len(target))
        other_share = target.new_tensor(np.minimum(share, 1 - share))[:, None, None, None]
        other = torch.from_numpy(rng.permutation(len(target))).to(device)
        pictures = pictures.lerp_(pictures[other], other_share[..., None])
        target = target.lerp(target[other], other_share)
        weight = weight * (weight[other] > 0)
    return Lesson(pictures, target, balls._replace(weight_BM=weight))
