"""Train one student on the mined labels."""

import pyarrow as pa
import pyarrow.parquet as pq

from data.catalogue import load_clips
from data.track import Track, load_column
from pipelines.distilling import enrolled
from pipelines.settings import Settings
from pipelines.training.job import train
from pipelines.training.material import TaughtClip
from pipelines.workspace import Workspace
from students.weights import save_student


def run(workspace: Workspace, settings: Settings, name: str) -> None:
    folder, taught = f"mined/{settings.students[name].labels}", []
    for clip in load_clips(workspace.outputs / folder / "clips.index"):
        if (weight := load_column(file := workspace.clip_file(folder, clip), "weight")).any():
            taught.append(TaughtClip(clip, Track.load(file), weight))
    with enrolled(workspace, settings, name, taught) as (student, card, course, mlflow_run):
        soft = train(course, mlflow_run)
    save_student(student, card, workspace.checkpoint(name))
    mined = {
        "clip": [clip for clip, _ in soft],
        "frame": [frame for _, frame in soft],
        "reason": ["hlsm"] * len(soft),
    }
    pq.write_table(pa.table(mined), workspace.checkpoint(name).with_name("hlsm.parquet"))
