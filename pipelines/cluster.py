"""Reach Ray: a cluster by its address, or else a private one on this machine that talks only to itself."""

import contextlib
import logging
import os
import site
import socket
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from data.errors import InputError

NO_GPU = "params.yaml: compute.require_gpu is set, but there is no GPU; use the `cpu` preset"
USER_HOME = "BALLDISTILL_USER_HOME"
"""Where workers find the real home, since a private Ray starts them with another."""
_QUIET = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "http://127.0.0.1:9",
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",
    "RAY_ACCEL_ENV_VAR_OVERRIDE_ON_ZERO": "0",
    "RAY_DATA_DISABLE_PROGRESS_BARS": "1",
    "RAY_TRAIN_HEALTH_CHECK_INTERVAL_S": "0.3",
}
_LOCAL = {
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # keeps to loopback, on Linux too
    "GLOO_SOCKET_IFNAME": socket.if_indextoname(1),
    "NCCL_SOCKET_IFNAME": socket.if_indextoname(1),
    "RAY_TRAIN_ENABLE_PREEMPTION_WATCHER": "0",
    "RAY_TRAIN_METRICS_ENABLED": "0",
    "RAY_BACKEND_LOG_LEVEL": "fatal",
    # With no dashboard to show them, these only take processor time from the workers.
    "RAY_enable_metrics_collection": "false",
    "RAY_task_events_report_interval_ms": "0",
}
_OBJECT_STORE_BYTES = 256 * 2**20
"""Only file names and settings pass through it."""


@dataclass(frozen=True)
class Compute:
    """Where the work runs. Changing these reruns nothing."""

    ray_address: str | None = None
    """Without it, or `RAY_ADDRESS`, Ray starts on this machine."""
    mlflow_uri: str | None = None
    """Without it, or `MLFLOW_TRACKING_URI`, runs go to SQLite in the workspace."""
    require_gpu: bool = False
    gpus_per_labeller: float = 1.0
    """A fraction puts several labelling workers on one card."""
    train_workers: int | None = None
    """By default one for each GPU, or a single one that takes all the cores."""
    frame_cache_gb: float = 20.0
    """Disk for decoded frames. Training on more footage than that takes an even sample of it."""

    def __post_init__(self) -> None:
        if not 0 < self.gpus_per_labeller <= 1:
            raise ValueError(f"gpus_per_labeller={self.gpus_per_labeller} must be above 0 and at most 1")
        if self.frame_cache_gb <= 0 or (self.train_workers is not None and self.train_workers < 1):
            raise ValueError("frame_cache_gb and train_workers must be above 0")

    @property
    def address(self) -> str | None:
        return self.ray_address or os.environ.get("RAY_ADDRESS")


@dataclass(frozen=True)
class Supply:
    cpus: int
    gpus: int
    largest_node_cpus: int


@contextlib.contextmanager
def _environment(values: dict[str, str]) -> Iterator[None]:
    before = {name: os.environ.get(name) for name in values}
    os.environ.update(values)
    try:
        yield
    finally:
        for name, value in before.items():
            os.environ.pop(name) if value is None else os.environ.update({name: value})


@contextlib.contextmanager
def connected(compute: Compute) -> Iterator[Supply]:
    """Import Ray only inside this block: it reads its settings as it loads."""
    os.environ.update(_QUIET | ({} if compute.address else _LOCAL))
    import ray

    with contextlib.ExitStack() as stack:
        if not ray.is_initialized():
            # Ray's sockets live under it, and a socket's path has at most 107 bytes.
            parent = None if len(tempfile.gettempdir()) < 20 or os.name != "posix" else "/tmp"
            home = Path(
                stack.enter_context(tempfile.TemporaryDirectory("", "bd", parent, ignore_cleanup_errors=True))
            )
            stack.callback(ray.shutdown)
            _start(compute, home, stack)
        nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]
        cpus = [int(node.get("CPU", 0)) for node in nodes]
        supply = Supply(sum(cpus), int(sum(node.get("GPU", 0) for node in nodes)), max(cpus))
        if compute.require_gpu and not supply.gpus:
            raise InputError(NO_GPU)
        yield supply


def _start(compute: Compute, home: Path, stack: contextlib.ExitStack) -> None:
    import ray

    # Ray puts the current folder on its workers' import path, where a user's data.py would hide ours.
    with contextlib.chdir(home):
        if compute.address:
            ray.init(compute.address, logging_level=logging.WARNING, log_to_driver=False)
            return
        # Unless it finds this file, a Ray head asks the cloud providers' metadata addresses who it is.
        (home / "ray_bootstrap_config.yaml").write_text("{}")
        stack.enter_context(_environment({"RAY_AUTH_TOKEN_PATH": str(home / "token")}))
        (home / "token").write_text(os.urandom(32).hex())
        with _environment(
            {"HOME": str(home), USER_HOME: str(Path.home()), "PYTHONUSERBASE": site.getuserbase()}
        ):
            ray.init(
                "local",
                include_dashboard=False,
                object_store_memory=_OBJECT_STORE_BYTES,
                logging_level=logging.ERROR,
                log_to_driver=False,
                _temp_dir=str(home),
            )
