"""Run many courses at once on Ray Tune, each on one worker."""

import os
import pickle
from contextlib import suppress
from uuid import uuid4

from pipelines.cluster import Need, Supply, connected
from pipelines.retrying import persistently
from pipelines.tracking import Run
from pipelines.training.course import Course
from pipelines.training.entry import trial
from pipelines.training.progress import reporting


def train_side_by_side(courses: list[tuple[Course, Run]]) -> None:
    """Afterwards each course can be collected."""
    distinct = list({course.folder: course for course, _ in courses}.values())
    with reporting(courses):
        if not all(course.finished for course in distinct):
            with connected(distinct[0].site.compute):
                persistently(
                    "the sweep", lambda: _tune(distinct), lambda: sum(c.progress() for c in distinct)
                )


def _tune(courses: list[Course]) -> None:
    from ray import tune

    if not (left := [course for course in courses if not course.finished]):
        return
    # The runs are in MLflow, and Tune's own logs would hold nothing.
    os.environ["TUNE_DISABLE_AUTO_CALLBACK_LOGGERS"] = "1"
    site, supply = left[0].site, Supply.now()
    need = Need("a student of the sweep", site.compute.gpus_per_trial * site.compute.uses_gpus(supply))
    name, rays_own = uuid4().hex, site.storage / "sweeps"
    trainable = tune.with_parameters(trial, courses=[pickle.dumps(course) for course in left])
    results = tune.Tuner(
        tune.with_resources(trainable, {"cpu": 1, "gpu": need.gpus}),
        param_space={"number": tune.grid_search(list(range(len(left))))},
        tune_config=tune.TuneConfig(max_concurrent_trials=supply.require(need), reuse_actors=True),
        run_config=tune.RunConfig(name, rays_own.path, rays_own.filesystem, verbose=0),
    ).fit()
    with suppress(OSError):
        (rays_own / name).delete()
    if results.errors:
        raise results.errors[0]
    if not all(course.finished for course in left):
        raise KeyboardInterrupt  # Tune takes Ctrl+C for itself and returns
