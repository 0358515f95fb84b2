"""The training loop. It knows torch and nothing of Ray or MLflow."""

import time
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
import torch.distributed as dist
from torch import Tensor, nn

from data.corpus import Corpus
from data.errors import InputError
from data.sampling import Sampler
from data.video import prefetch
from heatmaps.losses import LOSSES, Loss
from heatmaps.network import HeatmapNetwork, Lesson, fast_precision
from heatmaps.recipe import Recipe
from pipelines.training import survey
from pipelines.training.lessons import draw_lesson, make_lesson
from pipelines.training.optimiser import Optimiser
from pipelines.training.schedule import Schedule
from pipelines.training.shared_norm import share_batch_norm

_SURVEYS_KEPT = 6
_HLSM_FRAMES = 20_000
_CROPS_A_FRAME = 8
_VALIDATION_BATCHES = 4


class _MeanCost(nn.Module):
    """Puts the loss inside `forward`, which is all that DistributedDataParallel watches."""

    def __init__(self, network: HeatmapNetwork, loss: Loss, exact: bool) -> None:
        super().__init__()
        self.network, self.loss, self.exact = network, loss, exact

    def forward(self, lesson: Lesson) -> Tensor:
        with fast_precision(lesson.target_BMHW.device, self.exact):
            return (self.network.cost(lesson, self.loss) * lesson.balls.weight_BM).mean()


class Training:
    def __init__(
        self,
        network: HeatmapNetwork,
        recipe: Recipe,
        schedule: Schedule,
        corpus: Corpus,
        validation: Corpus | None,
        device: torch.device,
        passes: int = 1,
    ) -> None:
        """With several `passes`, a step adds up the gradients of smaller batches."""
        self.network, self.recipe, self.schedule, self.device = network.to(device), recipe, schedule, device
        for weight in network.parameters():
            if layout := {4: torch.channels_last, 5: torch.channels_last_3d}.get(weight.dim()):
                weight.data = weight.data.contiguous(memory_format=layout)
        self.corpus, self.loss, self.epoch = corpus, LOSSES[recipe.loss], 0
        self.crop = schedule.crop if network.croppable else None
        self.sampler = Sampler(corpus, self.crop, recipe.occlusion, recipe.blur, recipe.paste, lighting=True)
        self.validation = Sampler(validation, self.crop) if validation else None
        self.surveys: list[np.ndarray] = []
        self.missed = np.zeros(len(corpus.xy))
        self.optimiser, self.passes = Optimiser(network, schedule), passes
        self.rank, self.workers = (
            (dist.get_rank(), dist.get_world_size()) if dist.is_initialized() else (0, 1)
        )
        self.cost: nn.Module = _MeanCost(network, self.loss, schedule.exact)
        if self.workers > 1:
            share_batch_norm(network)
            self.cost = nn.parallel.DistributedDataParallel(self.cost)

    def state(self) -> dict[str, Any]:
        return {
            "network": self.network.state_dict(),
            "optimiser": self.optimiser.state(),
            "epoch": self.epoch,
            "surveys": [torch.from_numpy(table) for table in self.surveys],
            "missed": torch.from_numpy(self.missed),
            "soft": torch.from_numpy(self.sampler.soft),
        }

    def restore(self, state: dict[str, Any]) -> None:
        self.network.load_state_dict(state["network"])
        self.optimiser.restore(state["optimiser"])
        self.epoch, self.sampler.soft, self.missed = (
            state["epoch"],
            state["soft"].numpy(),
            state["missed"].numpy(),
        )
        self.surveys = [table.numpy() for table in state["surveys"]]

    def epochs(self) -> Iterator[dict[str, float]]:
        """Train, yielding each epoch's figures."""
        epochs = min(self.schedule.epochs, self.schedule.steps)
        while self.epoch < epochs:
            start, stop = (self.schedule.steps * e // epochs for e in (self.epoch, self.epoch + 1))
            figures = self._learn(range(start, stop))
            self.epoch += 1
            self.network.eval()
            if self.epoch < epochs:
                with fast_precision(self.device, self.schedule.exact):
                    self._survey(hlsm=self.epoch == max(round(self.schedule.hlsm_from * epochs), 1))
            yield figures | self._validate() | {"step": stop, "soft_targets": int(self.sampler.soft.sum())}

    def _lessons(self, step: int) -> list[Lesson]:
        own = np.arange(self.rank, self.schedule.batch, self.workers)
        passes = np.array_split(own, min(self.passes, self.schedule.batch // self.workers))
        return [
            draw_lesson(self.sampler, self.recipe, self.schedule, step, slots, self.device)
            for slots in passes
        ]

    def _learn(self, steps: range) -> dict[str, float]:
        self.network.train()
        self.sampler.emphasise(self.missed, self.recipe.missed_boost)
        if self.surveys:
            peaks = np.concatenate(self.surveys)
            self.sampler.false_peaks = peaks[np.argsort(-peaks[:, 3])[: len(peaks) // 2 + 1], :3]
        total, waited = torch.zeros((), device=self.device), 0.0
        began = asked = time.perf_counter()
        for step, lessons in zip(steps, prefetch(map(self._lessons, steps), 2), strict=True):
            waited += time.perf_counter() - asked
            for lesson in lessons:
                # Workers' gradients are averaged, but their shares of the batch may differ.
                cost = self.cost(lesson) * (len(lesson.target_BMHW) * self.workers / self.schedule.batch)
                cost.backward()
                total += cost.detach() / self.workers
            self.optimiser.step(step)
            asked = time.perf_counter()
        if self.workers > 1:
            dist.all_reduce(total)
        if not total.isfinite():
            raise InputError("the loss is not finite; lower train.learning_rate")
        return {"train_loss": float(total) / len(steps), "data_wait_share": waited / (asked - began)}

    def _survey(self, hlsm: bool) -> None:
        rng = np.random.default_rng([self.schedule.seed, self.epoch])
        if self.schedule.survey_frames and self.crop:
            rows = self.corpus.draw(self.corpus.rows, self.schedule.survey_frames, rng)
            found = survey.false_peaks(self.network, self.loss, self.corpus, rows)
            self.surveys = [*self.surveys, found][-_SURVEYS_KEPT:]
        hlsm = hlsm and self.recipe.hlsm
        count = _HLSM_FRAMES if hlsm else self.schedule.survey_frames * _CROPS_A_FRAME * bool(self.crop)
        if len(rows := self.corpus.draw(self.corpus.ball_rows, count, rng)):
            self.missed[rows], near = survey.on_balls(self.network, self.loss, self.corpus, rows, self.crop)
            self.sampler.soft[rows] |= near & hlsm

    @torch.inference_mode()
    def _validate(self) -> dict[str, float]:
        if self.validation is None:
            return {}
        batches = (
            self.validation.batch(0, i, range(self.schedule.batch)) for i in range(_VALIDATION_BATCHES)
        )
        cost = _MeanCost(self.network, self.loss, self.schedule.exact)
        return {
            "val_loss": float(
                np.mean([float(cost(make_lesson(b, self.recipe, self.device))) for b in batches])
            )
        }
