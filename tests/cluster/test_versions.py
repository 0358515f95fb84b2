"""DVC's remotes and experiments, sweeps and the pilot, in one finished workspace."""

import json
import re
import subprocess

import pytest

from tests.workspaces import Run


@pytest.fixture(scope="module")
def run(tmp_path_factory, trained, s3):
    identity = {f"GIT_{who}_{key}": "test" for who in ("AUTHOR", "COMMITTER") for key in ("NAME", "EMAIL")}
    run = Run(tmp_path_factory.mktemp("versions"), s3.environment | identity).start(trained.files.teacher)
    run.repro()
    run.call("dvc", "remote", "add", "--default", "store", "s3://bucket/dvc")
    run.call("git", "add", "--all"), run.call("git", "commit", "--quiet", "--message", "First run")
    return run


def students_runs(run):
    from mlflow import MlflowClient

    client = MlflowClient(f"sqlite:///{run.folder}/.balldistill/mlflow.db")
    return client.search_runs(
        [client.get_experiment_by_name("balldistill").experiment_id], "tags.role = 'student'"
    )


def test_a_fresh_clone_and_a_pull_restore_the_students_with_no_work_redone(run, tmp_path):
    run.call("dvc", "push")
    run.call("git", "clone", "--quiet", ".", tmp_path / "clone")
    clone = Run(tmp_path / "clone", run.environment)
    clone.call("dvc", "pull")
    student = "students/fast/student.onnx"
    assert (clone.outputs / student).read_bytes() == (run.outputs / student).read_bytes()
    assert clone.repro() == set()
    assert "fast" in clone.call("dvc", "metrics", "show")


def test_experiments_log_to_the_one_store_also_in_copies_and_at_the_same_time(run):
    run.call("dvc", "exp", "run", "--queue", "--set-param", "students.fast.train.steps=121")
    run.call("dvc", "exp", "run", "--queue", "--set-param", "students.fast.train.steps=122")
    run.call("dvc", "exp", "run", "--run-all", "--jobs", "2")
    run.call("dvc", "exp", "run", "--temp", "--set-param", "students.fast.train.steps=123")
    run.call("dvc", "exp", "run", "--set-param", "students.fast.train.steps=124")
    found = students_runs(run)
    assert sorted(entry.data.params["train.steps"] for entry in found) == ["120", "121", "122", "123", "124"]
    assert all(entry.data.metrics["test_f1"] > 0.8 and entry.info.status == "FINISHED" for entry in found)
    assert all(entry.info.artifact_uri.startswith(f"{run.folder}/.balldistill") for entry in found)
    assert len(json.loads(run.call("dvc", "exp", "show", "--json"))[1]["experiments"]) == 4
    subprocess.run(["dvc", "queue", "stop", "--kill"], cwd=run.folder, env=run.environment)


def test_a_sweep_gives_each_student_a_run_and_a_row(run):
    before = len(students_runs(run))
    printed = run.call("balldistill", "sweep", "fast", "--set", "network.width=8,24", "--seeds", "2")
    swept = [entry for entry in students_runs(run) if "variant" in entry.data.tags]
    assert len(swept) == 4 == len(students_runs(run)) - before
    assert {(e.data.params["network.width"], e.data.params["train.seed"]) for e in swept} == {
        (width, seed) for width in ("8", "24") for seed in "01"
    }
    scores = [e.data.metrics["val_f1"] for e in swept if e.data.tags["variant"] == "network.width=24"]
    assert f"| network.width=24 | {sum(scores) / 2:.3f} ±" in printed and min(scores) > 0.8


def test_the_ablation_adds_one_part_a_row(run):
    printed = run.call("balldistill", "ablate", "fast", "--seeds", "1")
    rows = [
        line.split(" | ")[0].removeprefix("| ") for line in printed.splitlines() if line.startswith("| ")
    ][2:]
    params = {entry.data.tags.get("variant"): entry.data.params for entry in students_runs(run)}
    assert [
        [params[row][key] for key in ("labels", "mine.filled", "recipe.hlsm", "mine.still")] for row in rows
    ] == [
        ["human", "False", "False", "1.0"],
        ["all", "False", "False", "1.0"],
        ["all", "True", "False", "1.0"],
        ["all", "True", "True", "1.0"],
        ["all", "True", "True", "2.0"],
    ]


def test_the_pilot_counts_the_footage_and_keeps_to_the_budget(run):
    with run.params() as params:
        params["label"]["max_frames"] = 100
    printed = run.call("balldistill", "estimate")
    assert "about 240 frames" in printed and "100 get labelled" in printed
    assert re.search(r"decoding \d+\.\d, scout \d+\.\d", printed)
