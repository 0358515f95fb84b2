"""Turn a batch of crops into a lesson, on the training device: targets and mixup."""

import numpy as np
import torch
from torch import Tensor

from data.sampling import Sample, Sampler
from heatmaps.losses import LOSSES
from heatmaps.network import Lesson
from heatmaps.recipe import Recipe
from heatmaps.targets import TARGETS, Balls
from pipelines.training.schedule import Schedule


def to_pictures(pixels_BTHWC: np.ndarray, device: torch.device) -> Tensor:
    return torch.from_numpy(pixels_BTHWC).to(device, non_blocking=True).permute(0, 1, 4, 2, 3).float()


def make_lesson(batch: Sample, recipe: Recipe, device: torch.device) -> Lesson:
    pictures = to_pictures(batch.pictures, device)
    balls = Balls(*(torch.from_numpy(field).to(device) for field in batch[1:]))
    target = LOSSES[recipe.loss].scaled(TARGETS[recipe.target](balls, *pictures.shape[3:]), balls.presence_BM)
    weight = balls.weight_BM * target.new_tensor(recipe.visibility_weights)[balls.hiddenness_BM]
    return Lesson(pictures, target, balls._replace(weight_BM=weight))


def draw_lesson(
    sampler: Sampler, recipe: Recipe, schedule: Schedule, step: int, slots: np.ndarray, device: torch.device
) -> Lesson:
    """Some slots of a step's batch. What a slot holds does not depend on which others are drawn with it."""
    if not recipe.mixup:
        return make_lesson(sampler.batch(schedule.seed, step, slots), recipe, device)
    rng = np.random.default_rng([schedule.seed, step, schedule.batch])
    partners, share = (
        rng.permutation(schedule.batch)[slots],
        rng.beta(recipe.mixup, recipe.mixup, schedule.batch)[slots],
    )
    drawn, places = np.unique([slots, partners], return_inverse=True)
    own, other = torch.from_numpy(places.reshape(2, -1)).to(device)
    pictures, target, balls = make_lesson(sampler.batch(schedule.seed, step, drawn), recipe, device)
    other_share = target.new_tensor(np.minimum(share, 1 - share))[:, None, None, None]
    weight = balls.weight_BM[own] * (balls.weight_BM[other] > 0)
    return Lesson(
        pictures[own].lerp_(pictures[other], other_share[..., None]),
        target[own].lerp_(target[other], other_share),
        Balls(*(field[own] for field in balls))._replace(weight_BM=weight),
    )
