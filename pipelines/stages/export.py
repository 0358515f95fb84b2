"""Write one student as a self-contained ONNX file."""

from pipelines.exporting import Exporter
from pipelines.settings import Settings
from pipelines.workspace import Workspace
from students.weights import load_student


def run(workspace: Workspace, settings: Settings, name: str) -> None:
    Exporter(workspace, settings).export(*load_student(workspace.checkpoint(name)), workspace.student(name))
