"""One real workspace, run by real DVC, Ray and MLflow, then changed step by step."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest
import yaml

from data.catalogue import load_clips
from data.track import Track
from students.tracker import Tracker
from tests.workspaces import SHORT, V3, Run

ROOT = Path(__file__).parents[2]
PACKAGES = ("data", "heatmaps", "teachers", "students", "pipelines")
OWN_TEACHER = """
import numpy as np

class Brightest:
    def __call__(self, frames):
        light = frames[..., 0].reshape(len(frames), -1)
        y, x = np.divmod(light.argmax(1), frames.shape[2])
        return np.c_[x, y][:, None], np.where(light.max(1) > 150, 0.9, 0)[:, None]
"""


@pytest.fixture(scope="module")
def run(tmp_path_factory, trained):
    code = tmp_path_factory.mktemp("code")
    for package in PACKAGES:
        shutil.copytree(ROOT / package, code / package)
    path = f"{os.environ['PYTHONPATH']}{os.pathsep}{code}"
    run = Run(tmp_path_factory.mktemp("workspace"), {"PYTHONPATH": path}).start(trained.files.teacher)
    run.code = code
    (run.folder / "data.py").write_text("raise SystemExit('the data.py of the workspace was imported')")
    (run.folder / "mine_own.py").write_text(OWN_TEACHER)
    research = [{"source": "a lab", "licence": "research only", "commercial": False}]
    with run.params() as params:
        params["teachers"] |= {"v3": V3, "own": {"python": "mine_own:Brightest", "terms": research}}
    run.first = run.repro()
    run.first_printed = run.printed
    return run


def test_every_stage_runs_and_every_model_finds_the_ball(run):
    stages = {"simulate", "ingest", "teach", "label", "fuse", "mine", "distill", "export", "evaluate"}
    assert {stage.split("@")[0] for stage in run.first} == stages
    models = json.loads((run.outputs / "metrics.json").read_text())["models"]
    assert {name: figures["test_f1"] > 0.8 for name, figures in models.items()} == dict.fromkeys(
        ["scout", "v3", "own", "fused", "fast"], True
    )
    assert "not known" in models["own"]["caution"] and "caution" not in models["v3"]
    assert "test F1" in run.first_printed and "balldistill ui" in run.first_printed
    assert (run.outputs / "report.html").stat().st_size > 1000


def test_mlflow_has_a_run_for_each_model_with_its_provenance(run):
    from mlflow import MlflowClient

    client = MlflowClient(f"sqlite:///{run.folder}/.balldistill/mlflow.db")
    found = client.search_runs([client.get_experiment_by_name("balldistill").experiment_id])
    runs = {entry.data.tags["model"]: entry for entry in found}
    assert len(found) == 4 and set(runs) == {"scout", "v3", "own", "fast"}
    lock = yaml.safe_load((run.folder / "dvc.lock").read_text())["stages"]["ingest"]
    for name, file in (("v3", "teacher.safetensors"), ("fast", "student.onnx")):
        data, run_id = runs[name].data, runs[name].info.run_id
        assert data.params["train.steps"] == "120"
        assert [point.step for point in client.get_metric_history(run_id, "train_loss")] == [40, 80, 120]
        assert {"val_loss", "test_f1", "latency_ms"} <= data.metrics.keys()
        assert data.tags["mlflow.source.git.commit"] == run.call("git", "rev-parse", "HEAD").strip()
        assert data.tags["dvc.footage"] == next(
            dep["md5"] for dep in lock["deps"] if dep["path"] == "footage"
        )
        assert file in {artifact.path for artifact in client.list_artifacts(run_id)}
    assert "a lab: research only" in runs["fast"].data.tags["terms"]
    assert "a lab" in [
        terms["source"] for terms in Tracker(run.outputs / "students/fast/student.onnx").card["terms"]
    ]


def test_the_guard_is_active_in_rays_processes_and_blocked_nothing(run, network_log, tmp_path):
    lines = network_log.read_text()
    for process in ("default_worker.py", "dashboard/dashboard.py", "dashboard/agent.py", "dvc repro"):
        assert re.search(f"^active .*{process}", lines, re.M)
    assert not re.search("^blocked", lines, re.M)
    # The hook is raised by hand, so that not even a broken guard could let a packet out.
    attempt = "import sys; sys.audit('socket.connect', None, ('192.0.2.1', 80))"
    own_log = os.environ | {"NETWORK_GUARD_LOG": str(tmp_path / "log")}
    assert subprocess.run([sys.executable, "-c", attempt], env=own_log, capture_output=True).returncode
    assert "blocked socket.connect 192.0.2.1" in (tmp_path / "log").read_text()


def test_only_training_matches_are_mined_and_taught(run):
    mined = {path.parent.name for path in (run.outputs / "mined").rglob("*.parquet")}
    assert mined == {"a", "b"}
    assert set(Track.load(run.outputs / "mined/all/a/1.parquet").origin) == {"human"}
    table = pq.read_table(run.outputs / "mined/all/b/1.parquet").to_pydict()
    assert "fused" in table["origin"] and "human" not in table["origin"]
    assert all(
        bool(reason) for weight, reason in zip(table["weight"], table["reason"], strict=True) if weight != 1
    )
    from teachers.weights import read_card

    hashes = {clip.id: clip.sha256 for clip in load_clips(run.outputs / "clips.parquet")}
    assert read_card(run.outputs / "teachers/v3/teacher.safetensors").trained_clips == [hashes["a/1"]]


def test_a_second_run_does_nothing(run):
    assert run.repro() == set()


def test_test_labels_reach_nothing_but_the_scores(run):
    labels = run.folder / "footage/t/1.csv"
    labels.write_text("".join(labels.read_text().splitlines(keepends=True)[:30]))
    assert run.repro() == {"ingest", "evaluate"}


def test_editing_code_reruns_the_stage_that_uses_it(run):
    with (run.code / "pipelines/stages/mine.py").open("a") as source:
        source.write("# edited\n")
    assert run.repro() == {"mine"}


def test_a_students_setting_reruns_no_teacher_and_two_workers_train_it(run):
    with run.params() as params:
        params["students"]["fast"]["train"] = SHORT | {"batch": 15}
        params["compute"] = {"train_workers": 2}
    assert run.repro() == {"distill@fast", "export@fast", "evaluate"}
    assert json.loads((run.outputs / "metrics.json").read_text())["models"]["fast"]["test_f1"] > 0.8


def test_a_student_that_finds_nothing_is_not_exported(run):
    from students.weights import load_student, save_student

    checkpoint, exported = (
        run.outputs / "distilled/fast/student.safetensors",
        run.outputs / "students/fast/student.onnx",
    )
    student, card = load_student(checkpoint)
    student.heatmap[0].bias.data -= 100
    save_student(student, card, checkpoint)
    exported.unlink()
    assert "student fast finds no ball" in run.call("balldistill", "stage", "export", "fast", ok=False)
    assert not exported.exists()


def test_a_new_unlabelled_clip_is_the_only_one_labelled(run):
    cache = run.folder / ".balldistill/candidates"
    before = {path: path.stat().st_mtime_ns for path in cache.rglob("*.candidates")}
    run.add_clip("c/1", 5, labelled=False, frames=7)
    assert run.repro("label") == {"ingest", "label"}
    after = {path: path.stat().st_mtime_ns for path in cache.rglob("*.candidates")}
    assert before.items() <= after.items()
    assert [pq.read_metadata(path).num_rows for path in after.keys() - before.keys()] == [7, 7, 7]


def test_another_tools_predictions_are_a_teacher(run):
    with run.params() as params:
        params["teachers"]["tool"] = {"predictions": "other_tool"}
    assert run.repro("fuse") == {"teach@tool", "label", "fuse"}
    assert json.loads((run.outputs / "trust.json").read_text())["weights"]["tool"] > 0


def test_a_budget_bounds_the_labels_and_a_round_retrains_on_them(run):
    from teachers.weights import read_card

    with run.params() as params:
        params["label"]["max_frames"], params["compute"] = 70, {}
        params["rounds"] = {"count": 1, "teachers": ["v3"], "steps_share": 0.25}
        params["footage"]["regions"] = {"t": [[0, 0], [0.5, 0], [0.5, 1], [0, 1]]}
    assert run.repro("mine") == {"label", "fuse", "mine"}
    for folder in ("candidates", "rounds/1/candidates"):
        parts = json.loads((run.outputs / folder / "parts.json").read_text())
        assert parts.keys() - {"a/1", "b/1"} == {"c/1", "v/1", "t/1"} and len(parts) == 4
    first, second = (
        run.outputs / folder / "v3/teacher.safetensors" for folder in ("teachers", "rounds/1/teachers")
    )
    held_out = {clip.sha256 for clip in load_clips(run.outputs / "clips.parquet") if clip.split != "train"}
    assert first.read_bytes() != second.read_bytes() and held_out.isdisjoint(read_card(second).trained_clips)
    summary = json.loads((run.outputs / "rounds/summary.json").read_text())
    assert len(summary["val_f1"]) == 2 and summary["kept"] == np.argmax(summary["val_f1"])
    assert set(Track.load(run.outputs / "mined/all/a/1.parquet").origin) == {"human"}
    in_region = Track.load(run.outputs / "fused/t/1.parquet")
    assert in_region.has_ball.sum() > 10 and np.nanmax(in_region.xy[:, 0]) < 96


def test_the_label_command_gives_the_stages_answers(run, tmp_path):
    teacher = run.outputs / "teachers/scout/teacher.safetensors"
    run.call("balldistill", "label", "footage", "--teacher", teacher, "--out", tmp_path)
    assert len(Track.load(tmp_path / "c/1.parquet")) == 7
    staged = Track.load(run.outputs / "predictions/scout/v/1.parquet")
    np.testing.assert_array_equal(Track.load(tmp_path / "v/1.parquet").xy, staged.xy)


def test_bad_footage_stops_the_run_before_any_training(run):
    (run.folder / "footage/a/2.mp4").touch()
    (run.folder / "footage/b/1.csv").write_text("Frame,Visibility,X,Y\n3,1,900,20\n")
    assert run.repro(ok=False) == {"ingest"}
    assert re.search(r"2\.mp4: .*empty", run.printed) and re.search(r"1\.csv.*outside", run.printed)
    assert "Traceback" not in run.printed
