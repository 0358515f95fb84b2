"""Labelling through Ray: against bare loops, with one worker and two, and with very many clips."""

import argparse
import os
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from multiprocessing import get_context
from pathlib import Path
from unittest import mock

import numpy as np
import psutil
import yaml

from benchmarks.local_cluster import local_cluster
from data.video import write_video
from pipelines.labelling.job import label
from pipelines.labelling.plan import Plan, Unit, network_source, units_of
from pipelines.labelling.worker import Worker
from pipelines.settings import open_workspace
from pipelines.site import Site
from pipelines.workspace import Workspace

_workers: list[Worker] = []


def _plan(workspace: Workspace, cache: str) -> Plan:
    site = Site(workspace.site.footage_root, Path(cache))
    return Plan(site, [network_source("scout", workspace.teacher("scout"), site)])


def _rate(plan: Plan, units: list[Unit], workers: int) -> float:
    """Frames a second once started, and before any worker runs out of segments."""
    done = sorted((os.stat(plan.file(plan.sources[0], unit).path).st_mtime, len(unit.part)) for unit in units)
    done = done[2 * workers : len(done) - workers]
    began, ended = (np.mean([moment for moment, _ in part]) for part in (done[:workers], done[-workers:]))
    return sum(frames for _, frames in done[workers:]) / (ended - began)


def _start_worker(plan: Plan) -> None:
    _workers.append(Worker(plan, threads=1))


def _label_unit(unit: Unit) -> None:
    (worker,) = _workers
    worker.label(unit, worker.decode(unit, worker.plan.site.footage_root / unit.clip.video))


def _on_ray(workspace: Workspace, units: list[Unit], workers: int) -> float:
    with tempfile.TemporaryDirectory() as cache:
        label(plan := _plan(workspace, cache), units)
        return _rate(plan, units, workers)


def overhead(workspace: Workspace, units: list[Unit]) -> None:
    workers = os.cpu_count() or 1
    with tempfile.TemporaryDirectory() as cache:
        plan = _plan(workspace, cache)
        with ProcessPoolExecutor(workers, get_context("spawn"), _start_worker, (plan,)) as pool:
            list(pool.map(_label_unit, units))
        bare = _rate(plan, units, workers)
    rate = _on_ray(workspace, units, workers)
    print(f"Ray: {rate:.0f} frames a second, {rate / bare:.0%} of the bare loops' rate")


def pinned(workspace: Workspace, units: list[Unit]) -> None:
    """On one node, whose workers are pinned as they appear."""
    rates = []
    for workers in (1, 2):
        cores: dict[int, int] = {}
        with (
            mock.patch.dict(os.environ, RAY_OVERRIDE_RESOURCES=f'{{"CPU": {workers}}}'),
            ProcessPoolExecutor(1, get_context("spawn")) as driver,
        ):
            rate = driver.submit(_on_ray, workspace, units, workers)
            while len(cores) < workers and not rate.done():
                time.sleep(0.5)
                for process in psutil.Process().children(recursive=True):
                    with suppress(psutil.Error):
                        if "MapWorker" in "".join(process.cmdline()):
                            core = cores.setdefault(process.pid, len(cores))
                            for thread in process.threads():
                                os.sched_setaffinity(thread.id, [core])
            rates.append(rate.result())
        assert len(cores) == workers
    print(f"Pinned workers: {rates[0]:.0f} frames a second with one, {rates[1] / rates[0]:.2f}x with two")


def scaling(workspace: Workspace, units: list[Unit]) -> None:
    rates = []
    with local_cluster() as cluster, mock.patch.dict(os.environ, cluster.environment):
        for core in (0, 1):
            cluster.add_node(core=core)
            # A process of its own for each, as `dvc repro` would start.
            with ProcessPoolExecutor(1, get_context("spawn")) as driver:
                rates.append(driver.submit(_on_ray, workspace, units, core + 1).result())
    print(f"Pinned nodes: {rates[0]:.0f} frames a second with one, {rates[1] / rates[0]:.2f}x with two")


def _stage(folder: Path, *arguments: str) -> str:
    """The driver's own peak memory, without Ray's processes."""
    began, peak = time.monotonic(), 0
    process = psutil.Popen(["balldistill", "stage", *arguments], cwd=folder)
    while process.poll() is None:
        status = Path(f"/proc/{process.pid}/status").read_text()
        peak = max(
            [peak, *(int(line.split()[1]) for line in status.splitlines() if line.startswith("VmHWM"))]
        )
        time.sleep(0.2)
    if process.returncode:
        raise SystemExit(f"failed: {arguments}")
    return f"{arguments[0]}: {time.monotonic() - began:.0f} s, {peak / 1e6:.2f} GB"


def many_clips(workspace: Workspace, count: int) -> None:
    with tempfile.TemporaryDirectory() as name:
        folder, rng = Path(name), np.random.default_rng(0)
        write_video(folder / "clip.mp4", rng.integers(0, 256, (8, 32, 32, 3), np.uint8), 30)

        def add_clip(number: int) -> None:
            (path := folder / "footage" / f"match{number // 100}" / f"{number}.mp4").parent.mkdir(
                parents=True, exist_ok=True
            )
            # An MP4 box that players skip makes each file a different one.
            path.write_bytes((folder / "clip.mp4").read_bytes() + b"\0\0\0\x10free" + number.to_bytes(8))

        for number in range(count):
            add_clip(number)
        teacher = {"weights": str(workspace.teacher("scout")), "size": [32, 32], "train": {"steps": 0}}
        (folder / "params.yaml").write_text(
            yaml.safe_dump({"teachers": {"scout": teacher}, "students": {"fast": {}}})
        )
        figures = [
            _stage(folder, *stage.split())
            for stage in ("check", "ingest", "teach scout", "label", "fuse", "mine")
        ]
        before = {path: path.stat().st_mtime_ns for path in folder.rglob("*.candidates")}
        add_clip(count)
        figures += ["and with one more clip", _stage(folder, "ingest"), _stage(folder, "label")]
        written = [
            path for path in folder.rglob("*.candidates") if before.get(path) != path.stat().st_mtime_ns
        ]
        print(f"{len(before)} clips", *figures, f"which labelled {len(written)} segment", sep="\n")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workspace", type=Path, help="a finished one, whose scout and footage are used")
    parts = ("overhead", "pinned", "scaling", "many")
    parser.add_argument("--only", nargs="+", choices=parts, default=parts)
    parser.add_argument("--clips", type=int, default=10_000)
    parser.add_argument("--segments", type=int, default=26, help="that are timed")
    arguments = parser.parse_args()
    workspace, _ = open_workspace(arguments.workspace)
    units = units_of(workspace.clips())[: arguments.segments]
    if "overhead" in arguments.only:
        overhead(workspace, units)
    if "pinned" in arguments.only:
        pinned(workspace, units)
    if "scaling" in arguments.only:
        scaling(workspace, units)
    if "many" in arguments.only:
        many_clips(workspace, arguments.clips)


if __name__ == "__main__":
    main()
