"""Whole pipelines on a head and two worker nodes, with S3 and an MLflow server."""

import json
import shutil
import time

import numpy as np
import pytest

from data.formats import write_labels
from heatmaps.candidates import Candidates
from teachers.networks import NETWORKS
from teachers.weights import Card, Teacher
from tests.dots import SIZE, dot_clip
from tests.servers import SECRET
from tests.workspaces import SHORT, Run


@pytest.mark.parametrize("cluster", ["jobs"], indirect=True)
def test_the_demo_runs_as_a_job_and_labels_as_a_local_run_does(cluster, s3, mlflow, tmp_path):
    cluster.add_node(), cluster.add_node()
    # The submitter knows neither S3 nor MLflow: the cluster has the keys.
    run = Run(
        tmp_path / "demo", {name: value for name, value in cluster.environment.items() if "RAY" in name}
    )
    run.call("balldistill", "init", ".")
    with run.params() as params:
        params["compute"] = {"storage": "s3://bucket/demo"}
    printed = run.call("balldistill", "submit", ".", "--address", cluster.dashboard)
    print(printed[-1500:])
    assert json.loads((run.outputs / "metrics.json").read_text())["models"]["fast"]["test_f1"] > 0.6
    assert {path.split("/")[2] for path in s3.listing("demo")} == {"candidates", "training", "uploads"}
    assert not any(
        (run.folder / ".balldistill" / name).exists() for name in ("mlflow.db", "candidates", "training")
    )
    assert list(mlflow.folder.rglob("student.onnx"))
    shipped = cluster.home.glob("session_latest/runtime_resources/working_dir_files/*/**/*.*")
    assert {path.suffix for path in shipped} - {".pyc"} == {".py", ".html"}

    assert SECRET not in printed
    for folder in (run.folder, mlflow.folder, cluster.home / "session_latest" / "logs"):
        assert [f for f in folder.rglob("*") if f.is_file() and SECRET.encode() in f.read_bytes()] == []

    local = Run(shutil.copytree(run.folder, tmp_path / "local"))
    with local.params() as params:
        del params["compute"]
    for folder in ("candidates", "fused"):
        shutil.rmtree(local.outputs / folder)
    local.call("balldistill", "stage", "label"), local.call("balldistill", "stage", "fuse")
    files = list((run.outputs / "fused").rglob("*.parquet"))
    assert len(files) == 10
    for file in files:
        assert (local.outputs / file.relative_to(run.outputs)).read_bytes() == file.read_bytes()


def test_the_gpu_preset_runs_at_the_papers_sizes_on_logical_gpus(cluster, tmp_path):
    cluster.add_node(cpus=2, gpus=1), cluster.add_node(cpus=1, gpus=1)
    run = Run(tmp_path / "gpu", cluster.environment)
    for seed, match in enumerate("ab"):
        _, truth = dot_clip(run.folder / "footage" / match / "1.mp4", (256, 144), 9, seed)
        if match == "a":
            write_labels(truth, run.folder / "footage/a/1.csv")
    run.call("balldistill", "init", ".", "--footage", "footage", "--preset", "gpu")
    card = Card("racketvision", "racketvision", {}, (512, 288), NETWORKS["racketvision"].recipe)
    Teacher.untrained(card).save(tmp_path / "racketvision.safetensors")
    with run.params() as params:
        params["teachers"]["racketvision"]["weights"] = str(tmp_path / "racketvision.safetensors")
        params["compute"]["storage"] = "s3://bucket/gpu"
        params["rounds"] = {"count": 0}
        for teacher in params["teachers"].values():
            teacher["train"] |= {"steps": 2, "epochs": 1, "batch": 2}
        # Random teachers must not mislead the student, which has to find the ball to be exported.
        params["students"] = {"accurate": params["students"]["baseline"] | {"size": list(SIZE)}}
        params["students"]["accurate"]["train"] |= SHORT | {"steps": 250}
    assert {"teach@totnet", "label", "distill@accurate", "evaluate"} <= run.repro()
    for name in ("racketvision", "tracknet_v3", "totnet", "scout"):
        found = Candidates.load(run.outputs / f"candidates/{name}/b/1.parquet")
        assert len(found) == 9 and np.isfinite(found.xy).all()
    models = json.loads((run.outputs / "metrics.json").read_text())["models"]
    assert models["tracknet_v3"]["parameters"] > 11e6


def test_what_the_cluster_cannot_have_fails_at_once_with_need_and_supply(cluster, trained, tmp_path):
    cluster.add_node(cpus=1, gpus=1)
    run = Run(tmp_path / "run", cluster.environment).start(trained.files.teacher)
    with run.params() as params:
        params["teachers"]["scout"]["train"] = {"steps": 5, "crop": 32}
        params["compute"] = {"train_workers": 3}
    began = time.monotonic()
    run.repro("teach@scout", ok=False)
    assert "training scout needs 3 x (1 CPU, 1 GPU), but Ray's nodes hold 1" in run.printed
    assert "1 with 1 CPUs and 1 GPUs" in run.printed and time.monotonic() - began < 120
