from pathlib import Path

import pytest
import torch
import yaml

from data.errors import InputError
from pipelines.code import source_hashes
from pipelines.settings import load_settings
from pipelines.stages import check
from pipelines.workspace import Workspace

ROOT = Path(__file__).parents[2]
PRESETS = ROOT / "pipelines" / "presets"


def edited(tmp_path, changes):
    params = yaml.safe_load((PRESETS / "demo.yaml").read_text())
    for dotted, value in changes.items():
        *parents, last = dotted.split(".")
        place = params
        for parent in parents:
            place = place.setdefault(parent, {})
        place[last] = value
    (tmp_path / "params.yaml").write_text(yaml.safe_dump(params))
    return load_settings(tmp_path / "params.yaml")


@pytest.mark.parametrize("preset", ["demo", "cpu", "gpu"])
def test_the_baseline_is_accurate_on_human_labels_alone(preset):
    students = load_settings(PRESETS / f"{preset}.yaml").students
    assert list(students) == ["fast", "accurate", "baseline"]
    assert students["baseline"] == students["accurate"].model_copy(update={"labels": "human"})


@pytest.mark.parametrize(
    ("setting", "value", "message"),
    [
        ("studnets", {}, "studnets: there is no such setting"),
        ("students.fast.train.stpes", 5, "students.fast.train.stpes: there is no such setting"),
        ("students.fast.train.steps", "many", "students.fast.train.steps: Input should be a valid integer"),
        ("students.fast.train.steps", 0, "fast: train.steps"),
        ("students.fast.network.widht", 8, "Did you mean 'width'"),
        ("students.fast.network.width", 0, "width"),
        ("students.fast.recipe.los", "bce", "Did you mean 'loss'"),
        ("students.fast.recipe.decoder", "hough", "'hough' is not one of"),
        ("teachers.tracknet_v3.recipe.loss", "wbec", "unknown loss 'wbec'"),
        ("teachers.tracknet_v3.recipe.linker", "paht", "Did you mean 'path'"),
        ("teachers.tracknet_v3.recipe.occlusion", 25, "occlusion"),
        ("teachers.tracknet_v3.arch", "totnett", "Did you mean 'totnet'"),
        ("teachers.tracknet_v3.train.crop", 50, "multiples of"),
        ("teachers.a b; rm", {"arch": "wasb"}, "should match pattern"),
        ("teachers.fused", {"arch": "wasb"}, "fused"),
        ("label.cascade.scout", "scuot", "Did you mean 'scout'"),
        ("mine.min_confidence", 70, "from 0 to 1"),
        ("compute.storage", "s3://key:hush@bucket/x", "storage holds a password or key"),
        ("compute.mlflow_uri", "postgresql://me:hush@db/mlflow", "mlflow_uri holds a password or key"),
        ("compute.mlflow_uri", "https://mlflow/?token=hush", "mlflow_uri holds a password or key"),
        ("footage.path", "gs://bucket/x", "must be a folder or s3://"),
        ("footage.regions.hall", [[0, 0], [640, 0], [640, 360]], "shares from 0 to 1"),
        ("rounds.teachers", ["scuot"], "Did you mean 'scout'"),
        ("simulate.framse", 9, "simulate.framse: there is no such setting"),
    ],
)
def test_a_bad_setting_is_named(tmp_path, setting, value, message):
    with pytest.raises(InputError, match=r"params\.yaml") as error:
        edited(tmp_path, {setting: value})
    assert message in str(error.value) and "hush" not in str(error.value)


def test_commercial_use_refuses_research_only_weights(tmp_path):
    (tmp_path / "public.pth").write_bytes(b"never opened")
    teacher = {"teachers.public": {"arch": "totnet", "weights": str(tmp_path / "public.pth")}}
    workspace = Workspace(tmp_path, tmp_path / "state")
    with pytest.raises(InputError, match=r"teachers\.public: .* does not allow commercial use"):
        check.run(workspace, edited(tmp_path, teacher | {"commercial": True}))
    assert not workspace.outputs.exists()
    check.run(workspace, edited(tmp_path, teacher))
    assert workspace.stamp("teach", "public").exists()


@pytest.mark.parametrize(
    ("file", "stages"),
    [
        ("students/network.py", {"distill", "export"}),
        ("students/tuning.py", {"export"}),
        ("pipelines/training/following.py", {"distill"}),
        ("teachers/fusion.py", {"fuse"}),
        ("data/mining.py", {"fuse", "mine"}),
        ("pipelines/training/loop.py", {"teach", "fuse", "distill"}),
        ("teachers/networks/totnet.py", {"teach", "label", "fuse", "evaluate"}),
        ("pipelines/cli.py", set()),
    ],
)
def test_a_file_stamps_the_stages_that_use_it(file, stages):
    every = ("simulate", "ingest", "teach", "label", "fuse", "mine", "distill", "export", "evaluate")
    assert {stage for stage in every if file in source_hashes(f"pipelines.stages.{stage}")} == stages


@pytest.mark.skipif(torch.cuda.is_available(), reason="there is a GPU")
def test_the_gpu_preset_refuses_to_run_without_a_gpu(tmp_path):
    with pytest.raises(InputError, match="there is no GPU"):
        check.run(Workspace(tmp_path, tmp_path), load_settings(PRESETS / "gpu.yaml"))
