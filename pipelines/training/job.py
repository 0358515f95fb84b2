"""Run the training loop on Ray Train. A job that is cut off goes on from its last epoch."""

import hashlib
import json
import logging
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any
from uuid import uuid4

import torch
import torch.distributed as dist
from filelock import FileLock

from data.corpus import Corpus, LabelledShot
from data.errors import InputError
from data.files import atomic, fingerprint
from data.frame_cache import evict
from data.geometry import Size
from heatmaps.network import HeatmapNetwork, weights_hash
from heatmaps.recipe import Recipe
from pipelines.cluster import Compute, Supply, connected
from pipelines.code import source_hashes
from pipelines.tracking import Run
from pipelines.training.loop import Training
from pipelines.training.material import TaughtClip, cached_shots
from pipelines.training.progress import PROGRESS, reporting
from pipelines.training.schedule import Schedule
from pipelines.workers import prepare_worker
from pipelines.workspace import Workspace

_RETRIES = 2
_TRAINING_CODE = ("pipelines.training.loop", "pipelines.training.material")
_VALIDATION_SHARE = 0.1


@dataclass(frozen=True)
class Job:
    name: str
    network: HeatmapNetwork
    options: dict[str, Any]
    """What the network was built with."""
    recipe: Recipe
    schedule: Schedule
    size: Size
    drawn_balls: bool = False
    """Whether to go ahead with no ball in the labels, on balls drawn into the frames."""

    def key(self, taught: list[TaughtClip]) -> str:
        """Of all that the trained weights depend on, and no more: a new tolerance retrains nothing."""
        digest = hashlib.sha256(weights_hash(self.network).encode())
        for entry in taught:
            digest.update(entry.clip.sha256.encode() + entry.weight.tobytes())
            labels = entry.labels
            for name in ("xy", "state", "confidence", "uncertainty", "half_length", "angle", "is_truth"):
                digest.update(getattr(labels, name).tobytes())
        code = [source_hashes(module) for module in (*_TRAINING_CODE, type(self.network).__module__)]
        settings = self.options, asdict(self.recipe), asdict(self.schedule), self.size
        return fingerprint(digest.hexdigest(), type(self.network).__name__, settings, code)


def train(
    job: Job,
    taught: list[TaughtClip],
    validation: list[TaughtClip],
    footage: Path,
    workspace: Workspace,
    compute: Compute,
    run: Run,
) -> list[tuple[str, int]]:
    """Leaves the weights in `job.network`. Returns the clips and frames that HLSM gave soft targets."""
    if leaked := [entry.clip.id for entry in taught if entry.clip.split != "train"]:
        raise ValueError(f"held-out clips must not be trained on: {leaked}")
    if not taught or not (job.drawn_balls or any((c.labels.has_ball & (c.weight > 0)).any() for c in taught)):
        raise InputError(f"{job.name}: no training frame has a ball label to learn from")
    folder, cache = workspace.state / "training" / job.key(taught), workspace.state / "frames"
    folder.mkdir(parents=True, exist_ok=True)
    with FileLock(folder / "lock"), reporting(job.name, job.schedule.steps, folder / PROGRESS, run):
        if not (folder / "result.pt").exists():
            budget = compute.frame_cache_gb * 1e9
            shots = [
                cached_shots(clips, footage, cache, job.size, job.network.window, budget * share)
                for clips, share in ((taught, 1 - _VALIDATION_SHARE), (validation, _VALIDATION_SHARE))
            ]
            evict(cache, budget, keep={entry.shot.path for side in shots for entry in side})
            with connected(compute) as supply:
                _fit(job, shots[0], shots[1], folder, compute, supply)
    result = torch.load(folder / "result.pt", "cpu", weights_only=True)
    job.network.eval().load_state_dict(result["network"])
    return result["soft"]


def _fit(
    job: Job,
    taught: list[LabelledShot],
    validation: list[LabelledShot],
    folder: Path,
    compute: Compute,
    supply: Supply,
) -> None:
    from ray.train import FailureConfig, RunConfig, ScalingConfig
    from ray.train.v2.api.data_parallel_trainer import DataParallelTrainer

    workers = compute.train_workers or min(max(supply.gpus, 1), job.schedule.batch)
    if workers > min(supply.gpus or supply.cpus, supply.cpus, job.schedule.batch):
        raise InputError(
            f"compute.train_workers is {workers}, but Ray has {supply.cpus} CPUs and {supply.gpus} GPUs, "
            f"and a batch has {job.schedule.batch} samples"
        )
    # One core of each worker cuts the crops.
    threads = max(min(supply.cpus // workers, supply.largest_node_cpus, 9) - 1, 1)
    logging.getLogger("ray.train").setLevel(logging.ERROR)
    trainer = DataParallelTrainer(
        _work,
        train_loop_config={"arguments": (job, taught, validation, folder, threads)},
        scaling_config=ScalingConfig(
            num_workers=workers, use_gpu=bool(supply.gpus), resources_per_worker={"CPU": 1}
        ),
        # A fresh name each time: Ray would otherwise take up whatever it last ran under this one.
        run_config=RunConfig(uuid4().hex, str(folder / "ray"), failure_config=FailureConfig(_RETRIES)),
    )
    trainer.fit()


def _work(config: dict[str, tuple[Job, list[LabelledShot], list[LabelledShot], Path, int]]) -> None:
    from ray.train import get_context
    from ray.train.collective import broadcast_from_rank_zero

    job, taught, validation, folder, threads = config["arguments"]
    device, context = prepare_worker(threads), get_context()
    rank, workers = context.get_world_rank(), context.get_world_size()
    if workers > 1:
        # They meet in a file, because torch's own meeting point listens on every network interface.
        meeting = folder / broadcast_from_rank_zero(f"{uuid4().hex}.meeting")
        backend = "nccl" if device.type == "cuda" else "gloo"
        dist.init_process_group(backend, meeting.as_uri(), world_size=workers, rank=rank)
    window = job.network.window
    corpus = Corpus(taught, window)
    held_out = Corpus(validation, window) if any(shot.labels.has_ball.any() for shot in validation) else None
    training = Training(job.network, job.recipe, job.schedule, corpus, held_out, device)
    checkpoint = folder / "checkpoint.pt"
    if checkpoint.exists():
        training.restore(torch.load(checkpoint, "cpu", weights_only=True))
    for figures in training.epochs():
        if rank == 0:
            with atomic(checkpoint) as scratch:
                torch.save(training.state(), scratch)
            with (folder / PROGRESS).open("a") as lines:
                lines.write(json.dumps(figures) + "\n")
    if rank == 0:
        soft = [corpus.name(row) for row in training.sampler.soft.nonzero()[0].tolist()]
        with atomic(folder / "result.pt") as scratch:
            torch.save({"network": job.network.state_dict(), "soft": soft}, scratch)
        checkpoint.unlink()
