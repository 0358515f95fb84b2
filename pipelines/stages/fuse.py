"""Fuse the teachers' candidates, retrain the teachers on the result, and keep the round that does best."""

import logging
import shutil
from dataclasses import replace

from tqdm import tqdm

from data.files import fingerprint, write_json
from pipelines.about import About
from pipelines.cluster import connected
from pipelines.fusing import Fusion
from pipelines.settings import Settings
from pipelines.stages import label
from pipelines.taught import mined
from pipelines.teaching import trained, tuned
from pipelines.tracking import open_run
from pipelines.workspace import Workspace
from teachers.weights import Teacher

log = logging.getLogger(__name__)


def _next_round(last: Fusion) -> Fusion:
    before, settings = last.workspace, last.settings
    workspace = before.in_round(before.round + 1)
    shutil.copytree(
        before.outputs / before.of_round("teachers"), workspace.outputs / workspace.of_round("teachers")
    )
    taught = [entry for entry, _ in mined(workspace, settings.mine, last.tracks()) if entry.weight.any()]
    inputs = workspace.key("fuse", "", "candidates", "teachers", "human/train", "human/val")
    for name in settings.retrained:
        schedule, key = settings.teachers[name].train, fingerprint(inputs, name, workspace.round)
        steps = max(round(schedule.steps * settings.rounds.steps_share), 1)
        schedule = replace(schedule, steps=steps, seed=schedule.seed + workspace.round)
        with open_run(workspace, "teacher", workspace.title(name), key) as run:
            run.log_params({"train": vars(schedule), "round": workspace.round})
            teacher = trained(Teacher.load(before.teacher(name)), schedule, taught, workspace, settings, run)
            tuned(teacher, workspace, settings, run)
            run.set_terms((about := About.load(workspace, name)).terms)
        replace(about, key=key).save(workspace)
    label.run(workspace, settings)
    return Fusion.calibrated(workspace, settings)


def run(workspace: Workspace, settings: Settings) -> None:
    rounds = [Fusion.calibrated(workspace, settings)]
    shutil.rmtree(workspace.outputs / "rounds", ignore_errors=True)
    if settings.retrained:
        with connected(workspace.compute):
            for _ in range(settings.rounds.count):
                rounds.append(_next_round(rounds[-1]))
    kept = rounds[-1] if rounds[0].val_f1 is None else max(rounds, key=lambda fusion: fusion.val_f1 or 0)
    summary = {"kept": kept.workspace.round, "val_f1": [fusion.val_f1 for fusion in rounds]}
    if len(rounds) > 1:
        log.info("keeping round %d of 0 to %d", kept.workspace.round, len(rounds) - 1)
    write_json(workspace.outputs / "rounds" / "summary.json", summary)
    write_json(workspace.outputs / "trust.json", kept.summary())
    for clip, track, agreement in tqdm(
        kept.tracks(), "fuse", len(workspace.looked_at()), unit="clip", delay=1
    ):
        track.save(workspace.clip_file("fused", clip), agreement=agreement)
