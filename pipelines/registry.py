"""MLflow's model registry: one registered model for each student, and one that holds the champions."""

import tempfile
import warnings
from importlib.metadata import version as installed
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from data.errors import InputError
from data.files import fingerprint, sha256
from data.scoring import score
from pipelines import served_student
from pipelines.code import source_hashes
from pipelines.results import Result, Results
from pipelines.settings import Settings
from pipelines.student_tracks import tracked
from pipelines.tracking import EXPERIMENT, Run, open_run
from pipelines.workspace import Workspace
from students.tracker import Tracker

if TYPE_CHECKING:
    from mlflow import MlflowClient
    from mlflow.entities.model_registry import ModelVersion, RegisteredModel

CHAMPIONS = EXPERIMENT


def _save_pyfunc(student: Path, folder: Path) -> None:
    import mlflow.pyfunc
    from mlflow.models import ModelSignature
    from mlflow.types import ColSpec, ParamSchema, ParamSpec, Schema, TensorSpec

    loader = Path(served_student.__file__)
    mlflow.pyfunc.save_model(
        str(folder),
        loader_module=loader.stem,
        data_path=str(student),
        code_paths=[str(loader)],
        pip_requirements=[
            f"{name}>={installed(name)}" for name in ("mlflow", "numpy", "onnxruntime", "pandas")
        ],
        signature=ModelSignature(
            Schema([TensorSpec(np.dtype(np.uint8), (-1, -1, -1, -1))]),
            Schema([ColSpec("float", name) for name in served_student.COLUMNS]),
            ParamSchema([ParamSpec("fps", "double", 0.0)]),
        ),
    )


def _registered_model(client: "MlflowClient", name: str) -> "RegisteredModel":
    known = client.search_registered_models(f"name = '{name}'")
    return known[0] if known else client.create_registered_model(name)


def _register(run: Run, name: str, student: Path) -> "ModelVersion":
    """The version that holds this very file, which is made if there is none."""
    client, digest = run.client, sha256(student)
    model = _registered_model(client, f"{EXPERIMENT}-{name}").name
    if known := client.search_model_versions(f"name = '{model}' and tags.sha256 = '{digest}'"):
        version = known[0]
    else:
        # One run can be exported again with other thresholds, which must not replace an earlier version.
        folder = f"model-{digest[:12]}"
        with tempfile.TemporaryDirectory() as scratch, warnings.catch_warnings():
            warnings.filterwarnings("ignore", ".*input example")  # the signature says it all
            _save_pyfunc(student, Path(scratch) / folder)
            client.log_artifacts(run.id, scratch)
        source = f"{client.get_run(run.id).info.artifact_uri}/{folder}"
        version = client.create_model_version(model, source, run.id, {"student": name, "sha256": digest})
    client.set_registered_model_alias(model, "current", version.version)
    return version


def _yardstick(workspace: Workspace, settings: Settings) -> str:
    """Changes with anything that makes validation scores incomparable."""
    code = [source_hashes(module) for module in ("data.scoring", "students.tracker")]
    return fingerprint(
        vars(settings.tolerance), settings.footage.regions, workspace.hash_of("human/val"), code
    )


def _rescore(champion: "ModelVersion", run: Run, workspace: Workspace, settings: Settings) -> float:
    from mlflow.artifacts import download_artifacts

    with tempfile.TemporaryDirectory() as scratch:
        address = f"{champion.source}/data/student.onnx"
        tracker = Tracker(download_artifacts(address, dst_path=scratch, tracking_uri=run.client.tracking_uri))
    return score(tracked(tracker, workspace, workspace.labelled("val")), settings.tolerance)["f1"]


def _crown(run: Run, best: Result, version: "ModelVersion", workspace: Workspace, settings: Settings) -> str:
    """Move `champion` to the best student if it beats the holder, and say what was done."""
    from mlflow.exceptions import MlflowException

    client, yardstick, beaten = run.client, _yardstick(workspace, settings), ""
    if number := _registered_model(client, CHAMPIONS).aliases.get("champion"):
        holder = client.get_model_version(CHAMPIONS, number)
        title = f"{holder.tags.get('student', 'a model')} (version {number})"
        if unchanged := holder.tags.get("sha256") == version.tags["sha256"]:
            f1 = best.val_f1
        elif holder.tags.get("yardstick") == yardstick:
            f1 = float(holder.tags["val_f1"])
        else:
            try:
                f1 = _rescore(holder, run, workspace, settings)
            except (InputError, MlflowException, OSError) as error:
                return f"The champion stays {title}, which could not be scored again: {error}"
        for key, value in (("val_f1", f1), ("yardstick", yardstick)):
            client.set_model_version_tag(CHAMPIONS, number, key, str(value))
        if best.val_f1 <= f1:
            latency, budget = float(holder.tags.get("latency_ms", 0)), settings.latency_budget_ms
            slow = budget and latency > budget and not unchanged
            warning = f" At {latency:.3g} ms it is over the budget; delete the alias to choose afresh."
            return f"The champion stays {title}, with validation F1 {f1:.3f}.{warning if slow else ''}"
        beaten = f", against {f1:.3f} for {title}"
    tags = {"val_f1": best.val_f1, "yardstick": yardstick, "latency_ms": best.cost["latency_ms"]}
    crowned = client.create_model_version(CHAMPIONS, str(version.source), run.id, version.tags | tags)
    client.set_registered_model_alias(CHAMPIONS, "champion", crowned.version)
    return f"The champion is now {best.name}, with validation F1 {best.val_f1:.3f}{beaten}."


def register_students(results: Results, workspace: Workspace, settings: Settings) -> str:
    """Register every student and choose the champion. Returns that verdict, in words."""
    budget = settings.latency_budget_ms
    best = max(results.students(budget), key=lambda student: student.val_f1, default=None)
    if best is None:
        verdict = f"No student is within the latency budget of {budget} ms, so none becomes the champion."
    else:
        verdict = "No student has a validation F1 above 0, so none becomes the champion."
    for student in results.students():
        with open_run(workspace, student.role, student.name, student.run_key) as run:
            version = _register(run, student.name, workspace.student(student.name))
            if student is best and student.val_f1 > 0:
                verdict = _crown(run, student, version, workspace, settings)
    return verdict
