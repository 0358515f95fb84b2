"""Serve the workspace's MLflow runs on loopback."""

import os
import sys

from data.errors import InputError
from pipelines.tracking import local_uri
from pipelines.workspace import Workspace


def run(port: int) -> None:
    workspace = Workspace.here()
    if not (workspace.state / "mlflow.db").exists():
        raise InputError(f"{workspace.root}: no MLflow runs here; run `dvc repro` first")
    print(f"MLflow: http://127.0.0.1:{port}", flush=True)
    os.chdir(workspace.state)
    options = ["--backend-store-uri", local_uri(workspace), "--host", "127.0.0.1", "--port", str(port)]
    os.execv(sys.executable, [sys.executable, "-m", "mlflow", "server", *options, "--workers", "1"])
