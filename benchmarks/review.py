"""What reviewed frames add in a finished workspace, with the withheld labels as the reviewer."""

import argparse
import os
import shutil
from collections import defaultdict
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from benchmarks.trials import trained_student
from data.catalogue import Clip, build_catalogue, save_clips
from data.files import fingerprint
from data.review.ranking import rank
from data.review.signals import Evidence
from data.scoring import score
from data.track import Track
from pipelines.code import source_hashes
from pipelines.settings import Settings, open_workspace
from pipelines.stages import fuse
from pipelines.student_tracks import track_clip, tracked
from pipelines.sweeping import table, varied
from pipelines.taught import mined
from pipelines.workspace import Workspace
from students.tracker import Tracker

Frames = list[tuple[str, int]]
_REVIEWS = ("200-random", "400-random", "200-ours")


def _give_labels(workspace: Workspace, side: str, labels: dict[Clip, Track]) -> None:
    for clip, track in labels.items():
        track.save(workspace.clip_file(f"human/{side}", clip))
    save_clips(list(labels), workspace.outputs / "human" / side / "clips.index")


@dataclass
class Experiment:
    workspace: Workspace
    settings: Settings
    truth: dict[Clip, Track]
    student: str
    steps: int

    @cached_property
    def _evidence(self) -> dict[str, Evidence]:
        workspace, tracker = self.workspace, Tracker(self.workspace.student(self.student))
        teachers = workspace.in_kept_round()
        return {
            clip.id: Evidence(
                fused,
                [teachers.candidates(name, clip) for name in self.settings.teachers],
                track_clip(tracker, workspace, clip),
            )
            for clip, fused in self._unlabelled.items()
        }

    @cached_property
    def _unlabelled(self) -> dict[Clip, Track]:
        labelled = dict(self.workspace.labelled("train"))
        return {clip: fused for clip, fused, _ in self.workspace.fused() if clip not in labelled}

    def chosen(self, review: str, seed: int) -> Frames:
        budget, way = review.split("-")
        if way == "ours":
            return [pick[:2] for pick in rank(self._evidence, int(budget), self.settings.tolerance, seed)]
        every = [(clip.id, frame) for clip in self._unlabelled for frame in range(clip.frames)]
        return [every[i] for i in np.random.default_rng(seed).permutation(len(every))[: int(budget)]]

    def reviewed(self, frames: Frames) -> Workspace:
        """A copy of the workspace that has been through its rounds with those labels too."""
        workspace = self.workspace
        key = fingerprint(workspace.hash_of("fused"), frames, source_hashes(fuse.__name__))
        root = workspace.state / "reviewed" / key
        copy = replace(workspace, root=root, footage=str(workspace.root / workspace.footage))
        if (done := copy.root / "done").exists():
            return copy
        shutil.copytree(workspace.outputs, copy.outputs, dirs_exist_ok=True)
        answers = {
            clip: truth.only(np.isin(np.arange(clip.frames), own))
            for clip, truth in self.truth.items()
            if (own := [frame for name, frame in frames if name == clip.id])
        }
        _give_labels(copy, "train", dict(workspace.labelled("train")) | answers)
        fuse.run(copy, self.settings)
        # Given after the rounds, these serve only to choose the student's threshold.
        _give_labels(copy, "val", {clip: truth for clip, truth in self.truth.items() if clip.split == "val"})
        done.touch()
        return copy

    def trained(self, copy: Workspace, seed: int) -> Tracker:
        changes = {"train.steps": self.steps, "train.epochs": 10, "train.seed": seed}
        taught = [entry for entry, _ in mined(copy, self.settings.mine, copy.fused()) if entry.weight.any()]
        return trained_student(copy, varied(self.settings, self.student, changes), self.student, taught)

    def scores(self, tracker: Tracker, truth: dict[Clip, Track]) -> dict[str, float]:
        metrics = {}
        for side in ("train", "val", "test"):
            pairs = tracked(
                tracker, self.workspace, (pair for pair in truth.items() if pair[0].split == side)
            )
            metrics |= {
                f"{side}_{key}": value for key, value in score(pairs, self.settings.tolerance).items()
            }
        return metrics


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("footage", type=Path, help="with all its labels")
    parser.add_argument("workspace", type=Path)
    parser.add_argument("--student", default="accurate")
    parser.add_argument("--steps", type=int, default=2000)
    parser.add_argument("--seeds", type=int, default=3, help="each has its own draw of frames")
    parser.add_argument("--reviews", nargs="+", default=_REVIEWS, metavar="N-random|N-ours")
    arguments = parser.parse_args()
    workspace, settings = open_workspace(arguments.workspace)
    labels = build_catalogue(arguments.footage, Path(os.devnull)).labels
    truth = {clip: labels[clip.id] for clip in workspace.clips()}
    experiment = Experiment(workspace, settings, truth, arguments.student, arguments.steps)
    copies = {
        (review, seed): experiment.reviewed(experiment.chosen(review, seed))
        for review in arguments.reviews
        for seed in range(arguments.seeds)
    }
    unreviewed, results = dict(truth), defaultdict(list)
    for clip, given in (entry for copy in copies.values() for entry in copy.labelled("train")):
        unreviewed[clip] = unreviewed[clip].only(~given.known)
    for (review, seed), copy in copies.items():
        results[review].append(experiment.scores(experiment.trained(copy, seed), unreviewed))
    print(table(results, ("train_f1", "val_f1", "test_f1", "test_precision", "test_recall")))


if __name__ == "__main__":
    main()
