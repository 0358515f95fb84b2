"""What reviewed frames add in a finished few-labels workspace, with the withheld labels as the reviewer."""

import argparse
import os
from collections import defaultdict
from pathlib import Path

import numpy as np

from benchmarks.trials import trained_student
from data.catalogue import build_catalogue
from data.review.ranking import rank
from data.review.signals import Evidence
from data.scoring import compare
from pipelines.settings import open_workspace
from pipelines.sweeping import scored, table, varied
from pipelines.taught import mined
from students.tracker import Tracker


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("footage", type=Path, help="with all its labels")
    parser.add_argument("workspace", type=Path)
    parser.add_argument("--steps", type=int, default=2000)
    parser.add_argument("--seeds", type=int, default=3)
    arguments = parser.parse_args()
    workspace, settings = open_workspace(arguments.workspace)
    truth, fused = build_catalogue(arguments.footage, Path(os.devnull)).labels, list(workspace.fused())
    labelled, tracker = {clip for clip, _ in workspace.labelled("train")}, Tracker(workspace.student("fast"))
    evidence = {
        clip.id: Evidence(
            track,
            [workspace.candidates(name, clip) for name in settings.teachers],
            tracker.track(workspace.site.video(clip), workspace.region(clip)),
        )
        for clip, track, _ in fused
        if clip not in labelled
    }
    every = [(clip, frame) for clip, own in evidence.items() for frame in range(len(own.fused))]
    results, corrected = defaultdict(list), defaultdict(list)
    for seed in range(arguments.seeds):
        shuffled = [every[i] for i in np.random.default_rng(seed).permutation(len(every))]
        ours = [pick[:2] for pick in rank(evidence, 200, settings.tolerance, seed)]
        own = varied(
            settings, "fast", {"train.steps": arguments.steps, "train.epochs": 10, "train.seed": seed}
        )
        for title, picks in {
            "200 random": shuffled[:200],
            "400 random": shuffled[:400],
            "200 ours": ours,
        }.items():
            reviewed, changed = [], 0
            for clip, track, agreement in fused:
                rows = np.isin(np.arange(clip.frames), [frame for name, frame in picks if name == clip.id])
                outcomes = compare(track, truth[clip.id].only(rows), settings.tolerance)
                changed += int(((outcomes.ball | outcomes.predicted) & ~outcomes.hit).sum())
                reviewed.append((clip, track.overlaid(truth[clip.id], rows), agreement))
            taught = [entry for entry, _ in mined(workspace, own.mine, reviewed) if entry.weight.any()]
            results[title].append(
                scored(trained_student(workspace, own, "fast", taught), workspace, own).metrics()
            )
            corrected[title].append(changed)
    print(table(results))
    print(
        "Wrong or missing labels among the frames:",
        {title: np.mean(n).round().item() for title, n in corrected.items()},
    )


if __name__ == "__main__":
    main()
