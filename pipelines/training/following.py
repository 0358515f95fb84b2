"""Teach a trained student's follower, on what the student itself sees in its training footage."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from data.corpus import Corpus
from data.geometry import reference_scale
from data.sampling import DOUBLE_TEMPO_SHARE
from heatmaps.losses import LOSSES
from heatmaps.network import HeatmapNetwork, fast_precision
from heatmaps.recipe import Recipe
from pipelines.training.lessons import to_pictures
from pipelines.training.schedule import Schedule
from students.follow import Follower, Rivals, fresh_memory, motion, place_to_watch
from students.network import OUT_OF_PLAY, Student

_STRETCH, _WINDOW, _BATCH = 64, 32, 48
_STRETCHES_AT_ONCE = 4
_STEP_SHARE, _MOST_STEPS = 0.2, 2000
_FRAMES_A_STEP = 16
"""With fewer frames for each step, the follower learns them by heart."""
_MOST_FRAMES_A_STEP = 64
_LEARNING_RATE = 0.01
_EMPTIED_SHARE = 0.1
_HIT, _NEAR = 4.0, 12.0
_PLACING = 0.5
"""The weight in the loss of where a track is and points, beside whether it is right."""


class Seen(NamedTuple):
    """N stretches of T frames, in a picture 512 pixels long."""

    xy_NTK2: Tensor
    logit_NTK: Tensor
    label_NT2: Tensor
    taught_NT: Tensor


def _stretches(corpus: Corpus) -> tuple[np.ndarray, np.ndarray]:
    """The rows and weights of stretches that cover all that is taught. None crosses a cut."""
    firsts = np.concatenate(
        [
            start + np.linspace(0, max(part.shot.frames - _STRETCH, 0), -(-part.shot.frames // _STRETCH))
            for start, part in zip(corpus.starts, corpus.shots, strict=True)
        ]
    ).astype(int)
    rows = np.array([corpus.within_shot(first, np.arange(_STRETCH)) for first in firsts])
    weight = corpus.sampling_weight[rows] * (rows == firsts[:, None] + np.arange(_STRETCH))
    return rows[weight.any(1)], weight[weight.any(1)]


@torch.no_grad()
def _watch(
    student: Student, recipe: Recipe, corpus: Corpus, rows_NT: np.ndarray, upside_down: bool, exact: bool
) -> Tensor:
    """x, y and log-odds of each sighting, (N, T, K, 3)."""
    device, scale = next(student.parameters()).device, reference_scale(corpus.size)
    memory, sightings = fresh_memory(len(rows_NT)).to(device), []
    for rows in rows_NT.T:
        region = np.s_[:: -1 if upside_down else 1, :]
        windows = [corpus.pictures(corpus.window_rows(row, corpus.window.anchor), region) for row in rows]
        with fast_precision(device, exact):
            pictures = to_pictures(np.array(windows), device)[:, :, 0]
            xy, logit, _ = student.look(
                pictures, LOSSES[recipe.loss], place_to_watch(memory) / scale, recipe.decoder
            )
        memory = student.follower(xy * scale, logit, memory).memory_BMC
        if upside_down:
            xy[..., 1] = corpus.size[1] - 1 - xy[..., 1]
        sightings.append(torch.cat([xy * scale, logit[..., None]], 2))
    return torch.stack(sightings, 1).cpu()


def watch(
    student: Student,
    recipe: Recipe,
    corpus: Corpus,
    frames: int,
    rng: np.random.Generator,
    exact: bool = False,
) -> Seen:
    """Half of the frames are seen upside down: the student then errs as it will in footage that is new."""
    rows, weight = _stretches(corpus)
    count, odds = min(-(-frames // (2 * _STRETCH)), len(rows)), weight.sum(1) / weight.sum()
    chosen = [rng.choice(len(rows), count, replace=False, p=odds) for _ in range(2)]
    sightings = torch.cat(
        [
            _watch(
                student, recipe, corpus, rows[side[start : start + _STRETCHES_AT_ONCE]], upside_down, exact
            )
            for upside_down, side in zip((False, True), chosen, strict=True)
            for start in range(0, count, _STRETCHES_AT_ONCE)
        ]
    )
    both = np.concatenate(chosen)
    labels = torch.tensor(corpus.xy[rows[both]] * reference_scale(corpus.size), dtype=torch.float32)
    return Seen(sightings[..., :2], sightings[..., 2], labels, torch.tensor(weight[both] > 0))


def _batch(seen: Seen, generator: torch.Generator) -> Seen:
    """Windows that end after a taught frame: mirrored, zoomed, sped up, and seen more or less surely."""

    def uniform(*shape: int) -> Tensor:
        return torch.rand(_BATCH, *shape, generator=generator)

    subject = seen.taught_NT.flatten().float().multinomial(_BATCH, True, generator=generator)[:, None]
    tempo = 1 + (uniform(1) < DOUBLE_TEMPO_SHARE)
    span = (_WINDOW - 1) * tempo
    first = torch.minimum(subject % _STRETCH - (span * (1 + 2 * uniform(1)) / 3).long(), _STRETCH - 1 - span)
    frames = first.clamp(min=0) + torch.arange(_WINDOW) * tempo
    xy, logit, label, taught = (field[subject // _STRETCH, frames] for field in seen)

    # Labels may never say "no ball", so some windows lose theirs and keep only the false sightings.
    emptied = uniform(1, 1) < _EMPTIED_SHARE
    logit = logit.masked_fill(emptied & ((xy - label[:, :, None]).norm(dim=3) < _NEAR), -OUT_OF_PLAY)
    label = label.masked_fill(emptied, torch.nan)

    zoom = (uniform(1, 1) / 2 - 0.25).exp().repeat(1, 1, 2)
    zoom[..., 0] *= (uniform(1) - 0.5).sign()
    doubt = 3.5 * (uniform(1, 1) - 0.5) + 0.7 * torch.randn(logit.shape, generator=generator)
    return Seen(xy * zoom[:, None], logit + doubt, label * zoom, taught)


def _cost(follower: Follower, batch: Seen) -> Tensor:
    memory, frames = fresh_memory(_BATCH), []
    for xy, logit in zip(batch.xy_NTK2.unbind(1), batch.logit_NTK.unbind(1), strict=True):
        frames.append(rivals := follower(xy, logit, memory))
        memory = rivals.memory_BMC
    rivals = Rivals(*(torch.stack(field, 1).flatten(0, 1) for field in zip(*frames, strict=True)))
    position, velocity, share = (part.unflatten(0, (_BATCH, -1)) for part in motion(rivals.memory_BMC))
    confidence, taught = rivals.confidence_BM1.view_as(share), batch.taught_NT
    ball, label = taught & ~batch.label_NT2[..., 0].isnan(), batch.label_NT2.nan_to_num(-1e3)[:, :, None]

    error2 = (position - label).square().sum(3)
    error = error2.detach().sqrt()
    right = (2 * (_HIT - error)).sigmoid()
    found = right.amax(2)
    # The floors bound what one wrong label can cost.
    choosing = -found * ((confidence * right).sum(2) + 0.003).log()
    choosing = choosing - (1 - found) * (1.003 - confidence.sum(2)).log()

    owner = (
        ((share.detach() + 1e-9).log() - (error / _HIT) ** 2).softmax(2) * (error < _NEAR) * ball[..., None]
    )
    ahead2 = ((position + velocity)[:, :-1] - label[:, 1:]).square().sum(3)
    placing = (owner * (error2 / 4).log1p()).sum(2).mean()
    pointing = ((owner[:, :-1] * (ahead2 / 4).log1p()).sum(2) * ball[:, 1:]).mean()
    return (choosing * taught)[:, 2:].mean() + _PLACING * (placing + pointing)


def fit(follower: Follower, seen: Seen, steps: int, seed: int) -> None:
    schedule, generator = Schedule(steps, learning_rate=_LEARNING_RATE), torch.Generator().manual_seed(seed)
    optimiser = torch.optim.AdamW(
        follower.requires_grad_().parameters(), betas=(0.9, 0.98), weight_decay=0.05
    )
    for step in range(steps):
        optimiser.param_groups[0]["lr"] = schedule.rate(step)
        _cost(follower, _batch(seen, generator)).backward()
        torch.nn.utils.clip_grad_norm_(follower.parameters(), 0.3)
        optimiser.step()
        optimiser.zero_grad()
    follower.requires_grad_(False)


def teach_following(student: HeatmapNetwork, recipe: Recipe, schedule: Schedule, corpus: Corpus) -> None:
    assert isinstance(student, Student)
    steps = min(int(schedule.steps * _STEP_SHARE), 2 * len(corpus.rows) // _FRAMES_A_STEP, _MOST_STEPS)
    if steps and recipe.linker != "best":
        rng = np.random.default_rng(schedule.seed)
        seen = watch(student.eval(), recipe, corpus, steps * _MOST_FRAMES_A_STEP, rng, schedule.exact)
        # Its tensors are so small that a GPU would be slower.
        fit(student.cpu().follower, seen, steps, schedule.seed)
