"""Run one course on Ray Train, data-parallel."""

import logging
import pickle
from contextlib import suppress
from uuid import uuid4

from filelock import FileLock

from data.errors import InputError
from pipelines.cluster import Need, Supply, connected
from pipelines.retrying import cause_of, persistently
from pipelines.tracking import Run
from pipelines.training.course import Course
from pipelines.training.entry import data_parallel_worker
from pipelines.training.progress import reporting

log = logging.getLogger(__name__)


def train(course: Course, run: Run) -> list[tuple[str, int]]:
    """Leaves the weights in the job's network. Returns the clips and frames that HLSM gave soft targets."""
    with FileLock(course.site.state / "locks" / course.folder.name), reporting([(course, run)]):
        if not course.finished:
            with connected(course.site.compute):
                persistently(f"training {course.job.name}", lambda: _fit(course), course.progress)
    return course.collect()


def _fit(course: Course) -> None:
    """Any number of workers learns the same, so after a node is lost the others can go on without it."""
    from ray.train import TrainingFailedError
    from ray.train.v2.api.config import FailureConfig, RunConfig, ScalingConfig
    from ray.train.v2.api.data_parallel_trainer import DataParallelTrainer

    logging.getLogger("ray.train").setLevel(logging.CRITICAL)
    compute, batch = course.site.compute, course.job.schedule.batch
    if (compute.train_workers or 1) > batch:
        raise InputError(f"compute.train_workers is {compute.train_workers}, but a batch has {batch} samples")
    while not course.finished:
        supply = Supply.now()
        need = Need(f"training {course.job.name}", int(compute.uses_gpus(supply)), compute.train_workers or 1)
        room = supply.require(need)
        workers = compute.train_workers or min(room if need.gpus else 1, batch)
        # One core of each worker cuts the crops.
        threads = max(supply.threads(workers, compute) - 1, 1)
        # A fresh name each time: Ray would otherwise take up whatever it last ran under this one.
        name, rays_own = uuid4().hex, course.folder / "ray"
        trainer = DataParallelTrainer(
            data_parallel_worker,
            train_loop_config={"course": pickle.dumps(course), "threads": threads},
            scaling_config=ScalingConfig(
                num_workers=workers, use_gpu=bool(need.gpus), resources_per_worker={"CPU": 1}
            ),
            run_config=RunConfig(  # type: ignore[arg-type]
                name,
                rays_own.path,
                rays_own.filesystem,
                FailureConfig(0, controller_failure_limit=0, max_preemption_failures=0),
            ),
        )
        try:
            trainer.fit()
        except TrainingFailedError as error:
            if type(cause_of(error)).__name__ != "WorkerGroupStartupTimeoutError":
                raise
            log.warning("%s waits for workers: the cluster is busy", need.what)
        with suppress(OSError):
            (rays_own / name).delete()
