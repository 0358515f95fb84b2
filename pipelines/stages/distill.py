"""Train one student on the mined labels."""

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import torch

from data.catalogue import load_clips
from data.files import fingerprint
from data.track import Track
from pipelines.about import About
from pipelines.settings import Settings
from pipelines.tracking import open_run
from pipelines.training.job import Job, train
from pipelines.training.material import TaughtClip, as_labelled
from pipelines.workspace import Workspace
from students.network import STUDENT_RECIPE, Student
from students.weights import StudentCard, save_student


def run(workspace: Workspace, settings: Settings, name: str) -> None:
    own = settings.students[name]
    folder, taught = f"mined/{own.labels}", []
    for clip in load_clips(workspace.outputs / folder / "clips.index"):
        file = workspace.clip_file(folder, clip)
        taught.append(TaughtClip(clip, Track.load(file), pq.ParquetFile(file).read(["weight"])[0].to_numpy()))
    validation = as_labelled(workspace.labelled("val"))
    teachers = [About.load(workspace, teacher) for teacher in settings.teachers if own.labels == "all"]
    terms = list(
        dict.fromkeys([*settings.footage.terms, *(entry for about in teachers for entry in about.terms)])
    )

    torch.manual_seed(own.train.seed)
    recipe, student = own.changed(STUDENT_RECIPE), Student(**own.network)
    key = fingerprint(workspace.key("distill", name, folder, "human/val"), [about.key for about in teachers])
    with open_run(workspace, settings.compute, "student", name, key) as mlflow_run:
        mlflow_run.log_params(own.model_dump(mode="json") | {"recipe": vars(recipe), "size": settings.size})
        mlflow_run.set_tags({"teachers": ", ".join(about.name for about in teachers)})
        mlflow_run.set_terms(terms)
        job = Job(name, student, own.network, recipe, own.train, settings.size)
        footage = workspace.root / settings.footage.path
        soft = train(job, taught, validation, footage, workspace, settings.compute, mlflow_run)

    rates = [entry.clip.fps for entry in taught]
    blur = any((~np.isnan(entry.labels.half_length) & (entry.weight > 0)).any() for entry in taught)
    card = StudentCard(
        name,
        own.network,
        settings.size,
        recipe,
        (min(rates), max(rates)),
        blur,
        terms,
        taught[0].labels.streak,
        key,
    )
    save_student(student, card, workspace.checkpoint(name))
    mined = {
        "clip": [clip for clip, _ in soft],
        "frame": [frame for _, frame in soft],
        "reason": ["hlsm"] * len(soft),
    }
    pq.write_table(pa.table(mined), workspace.checkpoint(name).with_name("hlsm.parquet"))
