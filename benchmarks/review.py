"""What reviewed frames add in a finished workspace, with the withheld labels as the reviewer."""

import argparse
import os
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np

from benchmarks.trials import trained_student
from data.catalogue import build_catalogue, save_clips
from data.review.ranking import rank
from data.review.signals import Evidence
from data.scoring import score
from data.track import Track
from pipelines.settings import Settings, open_workspace
from pipelines.stages import fuse
from pipelines.sweeping import table, varied
from pipelines.taught import mined
from pipelines.workspace import Workspace
from students.tracker import Tracker

Frames = list[tuple[str, int]]
_REVIEWS = ("200-random", "400-random", "200-ours")


def _chosen(workspace: Workspace, settings: Settings, student: str, review: str) -> Frames:
    budget, way = review.split("-")
    labelled = {clip for clip, _ in workspace.labelled("train")}
    unlabelled = {clip: track for clip, track, _ in workspace.fused() if clip not in labelled}
    if way == "random":
        every = [(clip.id, frame) for clip in unlabelled for frame in range(clip.frames)]
        return [every[i] for i in np.random.default_rng(0).permutation(len(every))[: int(budget)]]
    tracker = Tracker(workspace.student(student))
    evidence = {
        clip.id: Evidence(
            track,
            [workspace.in_kept_round().candidates(name, clip) for name in settings.teachers],
            tracker.track(workspace.site.video(clip), workspace.region(clip)),
        )
        for clip, track in unlabelled.items()
    }
    return [pick[:2] for pick in rank(evidence, int(budget), settings.tolerance)]


def _reviewed(
    workspace: Workspace, settings: Settings, student: str, review: str, truth: dict[str, Track]
) -> Workspace:
    """A copy of the workspace that has those labels too, and has been through its rounds with them."""
    root = workspace.state / "reviewed" / workspace.hash_of("fused", "students")[:12] / review
    copy = replace(workspace, root=root, footage=str(workspace.root / workspace.footage))
    if (done := copy.root / "done").exists():
        return copy
    shutil.copytree(workspace.outputs, copy.outputs, dirs_exist_ok=True)
    frames, labelled = _chosen(workspace, settings, student, review), dict(workspace.labelled("train"))
    for clip in workspace.clips():
        if own := [frame for name, frame in frames if name == clip.id]:
            labelled[clip] = truth[clip.id].only(np.isin(np.arange(clip.frames), own))
            labelled[clip].save(copy.clip_file("human/train", clip))
    save_clips(list(labelled), copy.outputs / "human" / "train" / "clips.index")
    fuse.run(copy, settings)
    done.touch()
    return copy


def _scores(
    tracker: Tracker, workspace: Workspace, settings: Settings, truth: dict[str, Track]
) -> dict[str, float]:
    """The workspace may lack even validation labels."""
    metrics = {}
    for side in ("train", "val", "test"):
        clips = [clip for clip in workspace.clips() if clip.split == side]
        pairs = ((tracker.track(workspace.site.video(clip)), truth[clip.id]) for clip in clips)
        metrics |= {f"{side}_{key}": value for key, value in score(pairs, settings.tolerance).items()}
    return metrics


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("footage", type=Path, help="with all its labels")
    parser.add_argument("workspace", type=Path)
    parser.add_argument("--student", default="accurate")
    parser.add_argument("--steps", type=int, default=2000)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--reviews", nargs="+", default=_REVIEWS, metavar="N-random|N-ours")
    arguments = parser.parse_args()
    workspace, settings = open_workspace(arguments.workspace)
    truth, student = build_catalogue(arguments.footage, Path(os.devnull)).labels, arguments.student
    copies = {review: _reviewed(workspace, settings, student, review, truth) for review in arguments.reviews}
    unreviewed = dict(truth)
    for clip, labels in (entry for copy in copies.values() for entry in copy.labelled("train")):
        unreviewed[clip.id] = unreviewed[clip.id].only(~labels.known)
    results = {"no review": [_scores(Tracker(workspace.student(student)), workspace, settings, unreviewed)]}
    for review, copy in copies.items():
        taught = [entry for entry, _ in mined(copy, settings.mine, copy.fused()) if entry.weight.any()]
        schedule, results[review] = {"train.steps": arguments.steps, "train.epochs": 10}, []
        for seed in range(arguments.seeds):
            own = varied(settings, student, schedule | {"train.seed": seed})
            results[review].append(
                _scores(trained_student(copy, own, student, taught), copy, own, unreviewed)
            )
    print(table(results, ("train_f1", "val_f1", "test_f1", "test_precision", "test_recall")))


if __name__ == "__main__":
    main()
