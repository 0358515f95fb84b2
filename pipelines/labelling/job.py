"""Spread the unfinished segments over Ray Data's workers."""

import logging
import pickle
import warnings
from typing import Any, NamedTuple

from tqdm import tqdm

from data.errors import InputError
from data.video import prefetch
from pipelines.cluster import Supply, connected
from pipelines.labelling.plan import Plan, Unit
from pipelines.labelling.worker import Decoder, Worker
from pipelines.retrying import persistently

log = logging.getLogger(__name__)
_DECODERS_A_WORKER = 8


class Labelled(NamedTuple):
    plan: Plan
    """From which to read the candidates."""
    units: list[Unit]
    """Those asked for, less any of a video that was skipped."""
    audits: list[dict[str, Any]]


def _attempt(plan: Plan, units: list[Unit], problems: dict[str, str]) -> None:
    import ray.data

    logging.getLogger("ray.data").setLevel(logging.CRITICAL)
    # There is no named parameter yet for bounding the retries, which are otherwise endless.
    warnings.filterwarnings("ignore", "`ray_remote_args` is deprecated")
    need = plan.site.compute.labeller(supply := Supply.now())
    workers = min(supply.require(need), len(units))
    places = plan.site.shared_videos({unit.clip for unit in units})
    rows = [{"work": pickle.dumps((unit, places[unit.clip])), "problem": ""} for unit in units]
    dataset: ray.data.Dataset = ray.data.from_items(rows, override_num_blocks=min(len(rows), 256 * workers))
    # Ray would wait for ever to restart an actor whose node has gone. A new attempt counts the nodes again.
    shared: dict[str, Any] = {"num_cpus": 1, "max_restarts": 0, "max_task_retries": 0}
    decoders = min(supply.cpus - workers, _DECODERS_A_WORKER * workers, len(units)) if need.gpus else 0
    threads = 1 if decoders else supply.threads(workers, plan.site.compute)
    if decoders:
        # Ray Data holds the decoders back while their frames wait for a GPU.
        pool = ray.data.ActorPoolStrategy(min_size=1, max_size=decoders, max_tasks_in_flight_per_actor=2)
        dataset = dataset.map(Decoder, fn_constructor_args=(plan,), compute=pool, **shared)
    pool = ray.data.ActorPoolStrategy(size=workers, max_tasks_in_flight_per_actor=2)
    dataset = dataset.map(
        Worker, fn_constructor_args=(plan, threads), compute=pool, num_gpus=need.gpus, **shared
    )
    with tqdm(desc="label", total=sum(len(unit.part) for unit in units), unit="frame") as bar:
        for result in prefetch(dataset.iter_rows(), idle=lambda: Supply.now().require(need)):
            if result["problem"]:
                problems[result["clip"]] = result["problem"]
            bar.update(result["frames"])


def _finish(plan: Plan, units: list[Unit]) -> list[Unit]:
    """A video that cannot be read fails the call, but only after all the others are done and kept."""
    problems: dict[str, str] = {}

    def attempt() -> None:
        if left := [unit for unit in plan.unfinished(wanted) if unit.clip.id not in problems]:
            log.info("labelling %d segments of %d clips", len(left), len({unit.clip for unit in left}))
            _attempt(plan, left, problems)

    if wanted := plan.unfinished(units):
        with connected(plan.site.compute):
            persistently("labelling", attempt, lambda: -len(plan.unfinished(wanted)))
    if problems and not plan.site.skip_unreadable:
        raise InputError("\n".join(sorted(problems.values())))
    for problem in problems.values():
        log.warning("skipped: %s", problem)
    return [unit for unit in units if unit.clip.id not in problems]


def label(plan: Plan, units: list[Unit]) -> Labelled:
    units = _finish(plan, units)
    if plan.cascade is None:
        return Labelled(plan, units, [])
    audits = plan.audits(units)
    plan = plan.with_fallbacks(audits)
    entries = [
        {"match": match, "teacher": teacher, "fell_back": plan.fallbacks.get((match, teacher), [])}
        | vars(audit)
        for (match, teacher), audit in audits.items()
    ]
    return Labelled(plan, _finish(plan, units) if plan.fallbacks else units, entries)
