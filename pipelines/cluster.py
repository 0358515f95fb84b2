"""Reach Ray: a cluster by its address, or else a private one on this machine that talks only to itself."""

import contextlib
import logging
import os
import re
import site
import tempfile
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from data.errors import InputError

NO_GPU = "params.yaml: compute.require_gpu is set, but there is no GPU; use the `cpu` preset"
USER_HOME = "BALLDISTILL_USER_HOME"
"""Where workers find the real home, since a private Ray starts them with another."""
QUIET = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "http://127.0.0.1:9",
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",
    "RAY_ACCEL_ENV_VAR_OVERRIDE_ON_ZERO": "0",
    "RAY_DATA_DISABLE_PROGRESS_BARS": "1",
    "RAY_TRAIN_HEALTH_CHECK_INTERVAL_S": "0.3",
}
LOCAL = {
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # keeps to loopback, on Linux too
    "RAY_TRAIN_ENABLE_PREEMPTION_WATCHER": "0",
    "OMP_WAIT_POLICY": "PASSIVE",  # spinning threads are many times slower beside any other job
    "RAY_TRAIN_METRICS_ENABLED": "0",
    "RAY_worker_niceness": "0",  # Ray's helper processes would otherwise come first
    # With no dashboard to show them, these only take processor time from the workers.
    "RAY_enable_metrics_collection": "false",
    "RAY_task_events_report_interval_ms": "0",
}
_MOST_THREADS = 8
_OBJECT_STORE_BYTES = 256 * 2**20
"""Without GPUs, only file names and settings pass through it."""


@dataclass(frozen=True)
class Compute:
    """Where the work runs. Changing these reruns nothing."""

    ray_address: str | None = None
    """Without it, or `RAY_ADDRESS`, Ray starts on this machine."""
    mlflow_uri: str | None = None
    """Without it, or `MLFLOW_TRACKING_URI`, runs go to SQLite in the workspace."""
    storage: str | None = None
    """A shared folder or `s3://bucket/prefix`, for labels in progress and checkpoints."""
    scratch: str | None = None
    """A folder on each machine, for decoded frames and downloaded videos."""
    require_gpu: bool = False
    gpus_per_labeller: float = 1.0
    """A fraction puts several labelling workers on one card."""
    gpus_per_trial: float = 1.0
    """The same for the students of a sweep."""
    train_workers: int | None = None
    """By default one for each GPU, or a single one that takes all the cores."""
    frame_cache_gb: float = 20.0
    """Disk for decoded frames. Training on more footage than that takes an even sample of it."""
    download_cache_gb: float = 50.0
    """Disk for videos fetched from S3."""

    def __post_init__(self) -> None:
        for name in ("gpus_per_labeller", "gpus_per_trial"):
            if not 0 < getattr(self, name) <= 1:
                raise ValueError(f"{name}={getattr(self, name)} must be above 0 and at most 1")
        amounts = self.frame_cache_gb, self.download_cache_gb, self.train_workers
        if any(amount is not None and amount <= 0 for amount in amounts):
            raise ValueError("frame_cache_gb, download_cache_gb and train_workers must be above 0")
        for name in ("ray_address", "mlflow_uri", "storage"):
            refuse_secrets(name, getattr(self, name) or "")
        check_address("storage", self.storage or "")

    @property
    def address(self) -> str | None:
        return self.ray_address or os.environ.get("RAY_ADDRESS")

    def uses_gpus(self, supply: "Supply") -> bool:
        return self.require_gpu or supply.gpus > 0

    def labeller(self, supply: "Supply") -> "Need":
        return Need("labelling", self.gpus_per_labeller * self.uses_gpus(supply))


def refuse_secrets(name: str, address: str) -> None:
    if re.match(r"[\w+]+://([^/]*:.*@|.*[?&;]\w*(password|secret|token|key)\w*=)", address, re.IGNORECASE):
        raise ValueError(
            f"{name} holds a password or key, which would go into git; put it in the environment"
        )


def check_address(name: str, address: str) -> None:
    refuse_secrets(name, address)
    if "://" in address and not re.match(r"s3://[^/]", address):
        raise ValueError(f"{name} must be a folder or s3://bucket/prefix")


@dataclass(frozen=True)
class Need:
    """Workers that take one CPU each."""

    what: str
    gpus: float = 0
    count: int = 1


@dataclass(frozen=True)
class Supply:
    nodes: list[tuple[int, int]]
    """The CPUs and GPUs of each node that is alive."""

    @classmethod
    def now(cls) -> "Supply":
        import ray

        alive = [node["Resources"] for node in ray.nodes() if node["Alive"]]
        return cls([(int(node.get("CPU", 0)), int(node.get("GPU", 0))) for node in alive])

    @property
    def cpus(self) -> int:
        return sum(cpus for cpus, _ in self.nodes)

    @property
    def gpus(self) -> int:
        return sum(gpus for _, gpus in self.nodes)

    def threads(self, workers: int, compute: Compute) -> int:
        """For each worker. Only on a Ray of our own may one take more than the CPU that it was given."""
        return 1 if compute.address else min(self.cpus // workers, _MOST_THREADS)

    def require(self, need: Need) -> int:
        """How many such workers fit. Ray itself would wait for ever for those that do not."""
        room = sum(min(cpus, gpus * int(1 / need.gpus)) if need.gpus else cpus for cpus, gpus in self.nodes)
        if room < need.count:
            kinds = (
                f"{n} with {cpus} CPUs and {gpus} GPUs" for (cpus, gpus), n in Counter(self.nodes).items()
            )
            raise InputError(
                f"{need.what} needs {need.count} x (1 CPU, {need.gpus:g} GPU), "
                f"but Ray's nodes hold {room}: {', '.join(kinds)}"
            )
        return room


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
def connected(compute: Compute) -> Iterator[None]:
    """Import Ray only inside this block: it reads its settings as it loads."""
    os.environ.update(QUIET | ({} if compute.address else LOCAL))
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
        yield


def _start(compute: Compute, home: Path, stack: contextlib.ExitStack) -> None:
    import ray
    import torch

    # Ray puts the current folder on its workers' import path, where a user's data.py would hide ours.
    with contextlib.chdir(home):
        if compute.address:
            ray.init(compute.address, logging_level=logging.ERROR, log_to_driver=False)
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
                object_store_memory=None if torch.cuda.is_available() else _OBJECT_STORE_BYTES,
                logging_level=logging.ERROR,
                log_to_driver=False,
                _temp_dir=str(home),
            )
