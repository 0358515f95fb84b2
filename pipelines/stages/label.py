"""Collect each teacher's candidates for every frame, or for as many as the budget allows."""

from collections import defaultdict

from data.catalogue import Clip, load_clips
from data.errors import InputError
from data.files import write_json
from data.formats import read_labels
from data.storage import Place
from heatmaps.candidates import Candidates
from pipelines.about import About
from pipelines.labelling.job import label
from pipelines.labelling.plan import Plan, Source, Unit, network_source, units_of, within_budget
from pipelines.settings import Settings
from pipelines.workspace import Workspace
from teachers.external import prediction_file


def chosen_units(workspace: Workspace, max_frames: int | None) -> list[Unit]:
    """Held-out clips with human labels are always labelled, since the teachers are scored on them."""
    clips = workspace.clips()
    if max_frames is None:
        return units_of(clips)
    held_out = [
        clip
        for side in ("val", "test")
        for clip in load_clips(workspace.outputs / "human" / side / "clips.index")
    ]
    if not (training := within_budget((clip for clip in clips if clip.split == "train"), max_frames)):
        raise InputError(
            f"params.yaml: label.max_frames={max_frames} is less than any segment of the footage"
        )
    return units_of(held_out) + training


def _joined(parts: list[range]) -> list[list[int]]:
    stretches: list[list[int]] = []
    for part in parts:
        start = stretches.pop()[0] if stretches and stretches[-1][1] == part.start else part.start
        stretches.append([start, part.stop])
    return stretches


def run(workspace: Workspace, settings: Settings) -> None:
    site, sources = workspace.site, []
    abouts = [About.load(workspace, name) for name in settings.teachers]
    for about in abouts:
        if about.python:
            key = workspace.key("teach", about.name)
            sources.append(Source(about.name, key, Place.of(workspace.root), about.python, about.size))
        elif about.is_network:
            sources.append(network_source(about.name, workspace.teacher(about.name), site))
    plan = Plan(site, sources, settings.label.cascade, settings.label.exact)
    plan, units, audits = label(plan, chosen_units(workspace, settings.label.max_frames))
    parts: dict[Clip, list[range]] = defaultdict(list)
    for clip, part in units:
        parts[clip].append(part)
    for clip, own in parts.items():
        for source in sources:
            plan.candidates(source, clip, own).save(workspace.candidates_file(source.name, clip))
        for about in abouts:
            if about.predictions:
                file = prediction_file(workspace.root / about.predictions, clip.id)
                Candidates.from_track(read_labels(file, site.video(clip))).save(
                    workspace.candidates_file(about.name, clip)
                )
    write_json(workspace.parts_file, {clip.id: _joined(own) for clip, own in parts.items()})
    write_json(workspace.outputs / workspace.of_round("audit.json"), audits)
