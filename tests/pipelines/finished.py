"""A workspace as the last stage finds it, with hand-made tracks and untrained students."""

import functools
import json
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from onnx.helper import set_model_props

from data.catalogue import Clip, save_clips
from data.files import fingerprint, write_json
from data.scoring import score
from data.simulator import simulate_clip
from data.terms import Terms
from data.track import State
from data.video import write_video
from pipelines.results import Result, Results
from pipelines.settings import Settings
from pipelines.stages import mine
from pipelines.tracking import local_uri
from pipelines.workspace import Workspace
from students.export import to_onnx
from students.network import STUDENT_RECIPE, Student
from students.tracker import CARD_KEY
from students.weights import StudentCard

SIZE, FRAMES = (256, 144), 40
ODD_NAME = """=1+1 "a" 'b' <script>alert(1)<img src=x onerror=alert(2)> &amp;"""
CARD = StudentCard("", {}, (128, 96), STUDENT_RECIPE, (60.0, 60.0))
ALWAYS_SEES_A_BALL = -60.0


def settings_with(**changes):
    return Settings(teachers={"mine": {"predictions": "theirs"}}, students={"fast": {}}, **changes)


@functools.cache
def _rally():
    frames, truth = simulate_clip(1, 1, FRAMES, SIZE, idle_share=0)
    assert truth.has_ball.all()
    truth.state[:] = State.VISIBLE
    truth.state[:4] = State.PARTLY_HIDDEN
    return list(frames), truth


@functools.cache
def _untrained():
    torch.manual_seed(0)
    return to_onnx(Student(width=8, search_width=8, search_depth=0, crops=2), CARD, ALWAYS_SEES_A_BALL)


@functools.cache
def _empty_database():
    """Making MLflow's tables takes seconds, and copying them none."""
    from mlflow import MlflowClient

    with tempfile.TemporaryDirectory() as folder:
        uri = local_uri(Workspace(Path(folder), Path(folder)))
        MlflowClient(uri, uri).search_registered_models()
        return (Path(folder) / "mlflow.db").read_bytes()


def make_workspace(root, val=1, test=1):
    """Every clip is the same rally, whose first four frames are occluded."""
    workspace, (frames, truth) = Workspace(root, root / ".balldistill"), _rally()
    workspace.state.mkdir()
    (workspace.state / "mlflow.db").write_bytes(_empty_database())
    write_video(root / "footage" / "rally.mp4", frames, 60)
    clips = []
    for side, count in {"train": 1, "val": val, "test": test}.items():
        own = [
            Clip(f"{ODD_NAME} {side}", f"{ODD_NAME} {n}", "rally.mp4", "labels", "", FRAMES, SIZE, 60, side)
            for n in range(count)
        ]
        save_clips(own, workspace.outputs / "human" / side / "clips.index")
        for clip in own:
            truth.save(workspace.clip_file(f"human/{side}", clip))
        clips += own
    save_clips(clips, workspace.outputs / "clips.parquet")
    truth.save(workspace.clip_file("fused", clips[0]), agreement=np.ones(FRAMES))
    write_json(workspace.parts_file, {clips[0].id: [[0, FRAMES]]})
    mine.run(workspace, settings_with())
    counts = {"frames": {"still": 900}, "audited": {"still": 17}, "disagreed": {"still": 9}, "doubtful": {}}
    audit = [{"match": f"{ODD_NAME} {n}", "teacher": "big", "fell_back": ["still"], **counts} for n in (1, 2)]
    write_json(workspace.outputs / "audit.json", audit)
    write_json(workspace.outputs / "rounds/summary.json", {"kept": 1, "val_f1": [0.5, 0.6]})
    write_json(workspace.outputs / "trust.json", {"weights": {"big": 1.0}, "calibrated": bool(val)})
    return workspace


def add_model(workspace, name, f1, latency_ms=1.0, role="student", test_f1=None):
    """Its predictions are exact, but for the first frames of each clip, which are 10 px off."""
    key = fingerprint(name, f1)
    result = Result(name, role, key * (role != "labels"), {"latency_ms": latency_ms} if latency_ms else {})
    result.terms = [Terms(ODD_NAME, "CC BY-NC", commercial=False)]
    for side, share in {"val": f1, "test": test_f1 or f1}.items():
        pairs = []
        for clip, truth in workspace.labelled(side):
            wrong = np.arange(FRAMES) < round((1 - share) * FRAMES)
            predicted = replace(truth, xy=truth.xy + np.outer(wrong, (10, 0)))
            predicted.save(workspace.clip_file(f"predictions/{name}", clip))
            pairs.append((predicted, truth))
        result.scores[side] = score(pairs, settings_with().tolerance)
    if role == "student":
        model = _untrained()
        set_model_props(model, {CARD_KEY: replace(CARD, name=name, run_key=key).to_json()})
        workspace.student(name).parent.mkdir(parents=True, exist_ok=True)
        workspace.student(name).write_bytes(model.SerializeToString())
    return result


def results_of(workspace, *models):
    mined = json.loads((workspace.outputs / "mined" / "summary.json").read_text())
    return Results(list(models), simulated=True, same_match=False, mined=mined)
