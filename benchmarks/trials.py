"""Train and export one student in this process, so that many fit in a short time."""

import torch

from pipelines.distilling import enrolled
from pipelines.exporting import Exporter
from pipelines.settings import Settings
from pipelines.training.material import TaughtClip
from pipelines.workers import prepare_worker
from pipelines.workspace import Workspace
from students.tracker import Tracker


def trained_student(workspace: Workspace, settings: Settings, name: str, taught: list[TaughtClip]) -> Tracker:
    with enrolled(workspace, settings, name, taught) as (student, card, course, _):
        file = workspace.state / "swept" / card.run_key / "student.onnx"
        if not file.exists():
            prepare_worker(1)
            course.learn(torch.device("cpu"))
            course.collect()
            Exporter(workspace, settings).export(student, card, file)
    return Tracker(file)
