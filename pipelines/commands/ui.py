"""Serve the workspace's MLflow runs on loopback."""

import os
import socket
import sys
import threading
import time
import webbrowser
from pathlib import Path

from data.errors import InputError
from pipelines.tracking import EXPERIMENT, local_uri
from pipelines.workspace import Workspace

_HOST = "127.0.0.1"
QUIET_SERVER = {
    "MLFLOW_DISABLE_TELEMETRY": "true",  # the page asks the server, and so sends none either
    "MLFLOW_MODEL_CATALOG_URI": "",
    "MLFLOW_ENABLE_AI_GATEWAY": "false",
    "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
    "PYTHONWARNINGS": "ignore",
}


def _is_taken(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((_HOST, port)) == 0


def _announce(port: int, address: str) -> None:
    while not _is_taken(port):
        time.sleep(0.2)
    print(f"MLflow: {address}\nTick some runs and press Compare. Ctrl+C stops the server.", flush=True)
    # With no desktop, a text browser would take over the terminal.
    if sys.stdout.isatty() and (sys.platform != "linux" or {"DISPLAY", "WAYLAND_DISPLAY"} & set(os.environ)):
        webbrowser.open(address)


def run(port: int) -> None:
    workspace = Workspace.at(Path())
    if not (workspace.state / "mlflow.db").exists():
        raise InputError(
            f"{workspace.root}: no MLflow runs here; run `dvc repro` first, "
            "or open your own server if the runs go to one"
        )
    if not 0 < port < 2**16 or _is_taken(port):
        raise InputError(f"port {port} is not free; choose another with --port")
    os.environ.update(QUIET_SERVER)
    from mlflow import MlflowClient
    from mlflow.cli import server

    uri = local_uri(workspace)
    experiment = MlflowClient(uri, uri).get_experiment_by_name(EXPERIMENT)
    page = (
        f"#/experiments/{experiment.experiment_id}/runs?workflowType=machine_learning" if experiment else ""
    )
    threading.Thread(target=_announce, args=(port, f"http://{_HOST}:{port}/{page}"), daemon=True).start()
    os.chdir(workspace.state)  # the server would import the user's own modules from the workspace
    options = ["--backend-store-uri", uri, "--host", _HOST, "--port", str(port), "--workers", "1"]
    # At any lower level, Ctrl+C ends in a page of traceback.
    server([*options, "--uvicorn-opts", "--log-level critical"])
