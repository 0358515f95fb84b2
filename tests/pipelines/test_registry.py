import shutil

import mlflow
import numpy as np
import pytest

from data.scoring import Tolerance
from data.video import Video
from pipelines.registry import register_students
from pipelines.tracking import local_uri
from students.tracker import Tracker
from tests.pipelines.finished import add_model, make_workspace, results_of, settings_with


@pytest.fixture
def workspace(tmp_path, monkeypatch):
    workspace = make_workspace(tmp_path)
    monkeypatch.setenv("MLFLOW_TRACKING_URI", local_uri(workspace))
    return workspace


def register(workspace, *students, **settings):
    models = [add_model(workspace, *student) for student in students]
    return register_students(results_of(workspace, *models), workspace, settings_with(**settings))


def champion(workspace):
    client = mlflow.MlflowClient(local_uri(workspace), local_uri(workspace))
    if client.search_registered_models("name = 'balldistill'"):
        return client.get_model_version_by_alias("balldistill", "champion").tags["student"]


@pytest.mark.parametrize(
    ("challengers", "budget_ms", "winner"),
    [
        pytest.param([("new", 0.9)], None, "new", id="better"),
        pytest.param([("new", 0.8, 0.1)], None, "old", id="only as good"),
        pytest.param([("new", 0.7, 1, "student", 1.0)], None, "old", id="better only on test"),
        pytest.param([("new", 0.9, 5)], 2, "old", id="better but too slow"),
        pytest.param([("slow", 1.0, 5), ("new", 0.9, 2), ("poor", 0.85)], 2, "new", id="best within budget"),
        pytest.param([("slow", 0.9, 5), ("new", 0.9, 2)], None, "new", id="a tie goes to the faster"),
        pytest.param([("big", 1.0, 1, "teacher"), ("new", 0.5)], None, "old", id="a teacher"),
    ],
)
def test_champion_moves_only_to_a_better_student_within_budget(workspace, challengers, budget_ms, winner):
    register(workspace, ("old", 0.8))
    register(workspace, *challengers, latency_budget_ms=budget_ms)
    assert champion(workspace) == winner


# Scored again, an untrained student finds no ball within a few pixels, and every ball within a thousand.
@pytest.mark.parametrize(("pixels", "stale_f1", "winner"), [(3, 0.9, "new"), (1000, 0.1, "old")])
def test_champion_is_scored_again_at_a_new_tolerance(workspace, pixels, stale_f1, winner):
    register(workspace, ("old", stale_f1))
    register(workspace, ("new", 0.5), tolerance=Tolerance(pixels))
    assert champion(workspace) == winner


def test_champion_is_scored_again_on_new_labels(workspace):
    register(workspace, ("old", 0.9))
    ((clip, truth),) = workspace.labelled("val")
    truth.xy[-1] += 1
    truth.save(workspace.clip_file("human/val", clip))
    register(workspace, ("new", 0.5))
    assert champion(workspace) == "new"


def test_champion_whose_file_is_gone_stays(workspace):
    register(workspace, ("old", 0.1))
    shutil.rmtree(workspace.state / "artifacts")
    assert "could not be scored again" in register(workspace, ("new", 0.5), tolerance=Tolerance(3))
    assert champion(workspace) == "old"


def test_champion_over_a_tightened_budget_is_pointed_out(workspace):
    register(workspace, ("old", 0.9, 5))
    assert "over the budget" in register(workspace, ("new", 0.5, 1), latency_budget_ms=2)


def test_no_champion_without_validation_labels(tmp_path):
    workspace = make_workspace(tmp_path, val=0)
    register(workspace, ("fast", 0.9))
    assert champion(workspace) is None


def test_only_a_new_file_makes_a_new_version(workspace):
    for f1 in (0.8, 0.8, 0.7, 0.8):
        register(workspace, ("fast", f1))
    client = mlflow.MlflowClient()
    names = sorted(version.name for version in client.search_model_versions())
    assert names == ["balldistill", "balldistill-fast", "balldistill-fast"]
    assert int(client.get_model_version_by_alias("balldistill-fast", "current").version) == 1


@pytest.mark.parametrize(
    ("model", "fps"), [("balldistill@champion", 0.0), ("balldistill-fast@current", 120.0)]
)
def test_registered_student_predicts_as_the_tracker_does(workspace, model, fps):
    register(workspace, ("fast", 0.8))
    frames = np.stack([frame.pixels for frame in Video(workspace.root / "footage/rally.mp4").frames(stop=8)])
    tracker = Tracker(workspace.student("fast"))
    tracker.reset(fps)
    expected = [tracker.step(frame) for frame in frames]
    loaded = mlflow.pyfunc.load_model(f"models:/{model}")
    for _ in range(2):
        predicted = loaded.predict(frames, {"fps": fps})
        np.testing.assert_allclose(predicted, expected, atol=1e-3)
    assert tuple(predicted.columns) == expected[0]._fields
    assert predicted.x.notna().all()
    assert not list(workspace.state.rglob("*.pkl"))
