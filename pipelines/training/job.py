"""Run the training loop on Ray Train. A job that is cut off goes on from its last epoch."""

import json
import logging
import threading
from dataclasses import dataclass
from pathlib import Path
from uuid import uuid4

import torch
import torch.distributed as dist
from filelock import FileLock
from tqdm import tqdm

from data.corpus import Corpus, LabelledShot
from data.errors import InputError
from data.files import atomic
from data.frame_cache import evict
from data.geometry import Size
from heatmaps.network import HeatmapNetwork
from heatmaps.recipe import Recipe
from pipelines.cluster import Compute, Supply, connected
from pipelines.tracking import Run
from pipelines.training.loop import Training
from pipelines.training.material import TaughtClip, cached_shots
from pipelines.training.schedule import Schedule
from pipelines.workers import prepare_worker
from pipelines.workspace import Workspace

_RETRIES = 2
_VALIDATION_SHARE = 0.1


@dataclass(frozen=True)
class Job:
    name: str
    key: str
    """Of everything that the result depends on."""
    network: HeatmapNetwork
    recipe: Recipe
    schedule: Schedule
    size: Size
    drawn_balls: bool = False
    """Whether to go ahead with no ball in the labels, on balls drawn into the frames."""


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
    folder, cache = workspace.state / "training" / job.key, workspace.state / "frames"
    folder.mkdir(parents=True, exist_ok=True)
    with FileLock(folder / "lock"):
        if not (folder / "result.pt").exists():
            budget = compute.frame_cache_gb * 1e9
            shots = [
                cached_shots(clips, footage, cache, job.size, job.network.window, budget * share)
                for clips, share in ((taught, 1 - _VALIDATION_SHARE), (validation, _VALIDATION_SHARE))
            ]
            evict(cache, budget, keep={entry.shot.path for side in shots for entry in side})
            with connected(compute) as supply:
                _fit(job, shots[0], shots[1], folder, compute, supply, run)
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
    run: Run,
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
    done = threading.Event()
    reporter = threading.Thread(target=_report, args=(job, folder / "progress.jsonl", run, done))
    reporter.start()
    try:
        trainer.fit()
    finally:
        done.set()
        reporter.join()


def _report(job: Job, progress: Path, run: Run, done: threading.Event) -> None:
    """Pass the workers' figures on to the progress bar and to MLflow, which only the driver talks to."""
    progress.touch()
    with progress.open() as lines, tqdm(desc=job.name, total=job.schedule.steps, unit="step") as bar:
        finished, pending = False, ""
        while not finished:
            finished = done.wait(0.5)
            *complete, pending = (pending + lines.read()).split("\n")
            for figures in map(json.loads, complete):
                step = figures.pop("step")
                run.log_metrics(figures, step)
                bar.set_postfix(loss=figures["train_loss"], refresh=False)
                bar.update(step - bar.n)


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
            with (folder / "progress.jsonl").open("a") as lines:
                lines.write(json.dumps(figures) + "\n")
    if rank == 0:
        soft = [corpus.name(row) for row in training.sampler.soft.nonzero()[0].tolist()]
        with atomic(folder / "result.pt") as scratch:
            torch.save({"network": job.network.state_dict(), "soft": soft}, scratch)
        checkpoint.unlink()
