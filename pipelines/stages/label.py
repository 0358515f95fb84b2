"""Collect each teacher's candidates for every frame."""

from data.files import write_json
from data.formats import read_labels
from data.video import Video
from heatmaps.candidates import Candidates
from pipelines.about import About
from pipelines.labelling import Plan, Source, label, network_source
from pipelines.settings import Settings
from pipelines.workspace import Workspace
from teachers.external import prediction_file


def run(workspace: Workspace, settings: Settings) -> None:
    footage, clips, sources = workspace.root / settings.footage.path, workspace.clips(), []
    for name in settings.teachers:
        about = About.load(workspace, name)
        if about.predictions:
            for clip in clips:
                file = prediction_file(workspace.root / about.predictions, clip.id)
                found = Candidates.from_track(read_labels(file, Video(footage / clip.video)))
                found.save(workspace.clip_file(f"candidates/{name}", clip))
        elif about.python:
            sources.append(
                Source(name, workspace.key("teach", name), workspace.root, about.python, about.size)
            )
        else:
            sources.append(network_source(name, workspace.teacher(name)))
    plan = Plan(
        footage, workspace.state / "candidates", sources, settings.label.cascade, settings.label.exact
    )
    plan, audits = label(plan, clips, settings.compute)
    for source in sources:
        for clip in clips:
            plan.candidates(source, clip).save(workspace.clip_file(f"candidates/{source.name}", clip))
    write_json(workspace.outputs / "audit.json", audits)
