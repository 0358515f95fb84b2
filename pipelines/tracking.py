"""MLflow: one run for each teacher and student, found again by the key of its inputs."""

import logging
import os
import re
import subprocess
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import yaml
from filelock import FileLock

from data.errors import InputError
from data.terms import Terms
from pipelines.workspace import Workspace

if TYPE_CHECKING:
    from mlflow import MlflowClient

EXPERIMENT = "balldistill"
os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"
# MLflow would print each run's address, with any password in it.
os.environ["MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT"] = "true"


def local_uri(workspace: Workspace) -> str:
    return f"sqlite:///{workspace.state / 'mlflow.db'}"


def tracking_uri(workspace: Workspace) -> str:
    return workspace.compute.mlflow_uri or os.environ.get("MLFLOW_TRACKING_URI") or local_uri(workspace)


def _flat(values: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, str]]:
    for name, value in values.items():
        if isinstance(value, Mapping):
            yield from _flat(value, f"{prefix}{name}.")
        else:
            yield f"{prefix}{name}", str(value)


@dataclass(frozen=True)
class Run:
    client: "MlflowClient"
    id: str

    def log_params(self, params: Mapping[str, Any]) -> None:
        from mlflow.entities import Param

        self.client.log_batch(self.id, params=[Param(*entry) for entry in _flat(params)])

    def log_metrics(self, metrics: Mapping[str, float], step: int = 0) -> None:
        from mlflow.entities import Metric

        now = int(time.time() * 1000)
        self.client.log_batch(self.id, [Metric(name, value, now, step) for name, value in metrics.items()])

    def set_tags(self, tags: Mapping[str, Any]) -> None:
        for name, value in _flat(tags):
            self.client.set_tag(self.id, name, value)

    def set_terms(self, terms: list[Terms]) -> None:
        self.set_tags({"terms": "; ".join(f"{entry.source}: {entry.licence}" for entry in terms)})
        self.set_tags({"research_only": any(entry.commercial is False for entry in terms)})

    def log_file(self, path: Path) -> None:
        self.client.log_artifact(self.id, str(path))


def _provenance(workspace: Workspace) -> dict[str, str]:
    """The git commit, and DVC's hashes of the footage and labels."""
    commit = subprocess.run(["git", "rev-parse", "HEAD"], cwd=workspace.root, capture_output=True, text=True)
    tags = {"mlflow.source.git.commit": commit.stdout.strip()} if commit.returncode == 0 else {}
    lock = workspace.root / "dvc.lock"
    stages = yaml.safe_load(lock.read_text())["stages"] if lock.exists() else {}
    ingest = stages.get("ingest", {})
    for entry in ingest.get("deps", []):
        if not entry["path"].startswith("outputs/stamps"):
            tags["dvc.footage"] = entry[entry.get("hash", "md5")]
    return tags | {f"dvc.{entry['path']}": entry["md5"] for entry in ingest.get("outs", [])}


def _find_or_start(client: "MlflowClient", workspace: Workspace, role: str, name: str, key: str) -> Run:
    artifacts = str(workspace.state / "artifacts") if client.tracking_uri == local_uri(workspace) else None
    known = client.get_experiment_by_name(EXPERIMENT)
    experiment = known.experiment_id if known else client.create_experiment(EXPERIMENT, artifacts)
    if earlier := client.search_runs([experiment], f"tags.key = '{key}'", max_results=1):
        return Run(client, earlier[0].info.run_id)
    tags = _provenance(workspace) | {"key": key, "role": role, "model": name}
    return Run(client, client.create_run(experiment, tags=tags, run_name=f"{name}-{key[:6]}").info.run_id)


@contextmanager
def open_run(workspace: Workspace, role: str, name: str, key: str) -> Iterator[Run]:
    """Continue the run with this key, or start it."""
    from mlflow import MlflowClient
    from mlflow.exceptions import MlflowException

    logging.getLogger("mlflow").setLevel(logging.WARNING)
    uri = tracking_uri(workspace)
    try:
        # Two runs in one workspace would otherwise both create the database or the experiment.
        with FileLock(workspace.state / "locks" / "mlflow"):
            run = _find_or_start(MlflowClient(uri, uri), workspace, role, name, key)
        try:
            yield run
        except BaseException:
            with suppress(MlflowException):
                run.client.set_terminated(run.id, "FAILED")
            raise
        run.client.set_terminated(run.id)
    except MlflowException as error:
        message = f"MLflow at {uri}: {error}\nWhat is finished is kept for the next run."
        raise InputError(re.sub(r"(?<=://)[^/\s]*@", "", message)) from None
