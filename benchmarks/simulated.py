"""On simulated table tennis: what mining does for hard balls, and false tracks in dead time."""

import argparse
from collections import Counter, defaultdict
from importlib.resources import files
from pathlib import Path

import cv2
import numpy as np
import yaml

from benchmarks.trials import trained_student
from data.mining import OVERSAMPLED
from data.scoring import Tolerance, compare, score, summarise
from data.simulator import simulate_clip
from data.track import State, Track
from data.video import write_video
from pipelines.settings import Settings, open_workspace
from pipelines.stages import ingest, simulate
from pipelines.student_tracks import tracked
from pipelines.sweeping import table, varied
from pipelines.taught import mined
from pipelines.workspace import Workspace
from students.tracker import Tracker

_UNMINED = {f"mine.{case}": 1 for case in OVERSAMPLED} | {
    "recipe": {"missed_boost": 1, "hlsm": False, "occlusion": 0, "blur": 0},
    "train.survey_frames": 0,
}
_SIZE, _FPS, _IDLE_SHARE = (512, 288), 60, 0.6
_TRACK_FRAMES, _ASTRAY = 5, 12
"""A false track is this many answers in a row that lie this many pixels from the ball in play."""


def _workspace(folder: Path, steps: int, **changes: object) -> tuple[Workspace, Settings]:
    params = yaml.safe_load((files("pipelines") / "presets" / "cpu.yaml").read_text()) | changes
    student = params["students"]["baseline"]
    params["students"] = {
        "student": student | {"size": _SIZE, "train": student["train"] | {"steps": steps, "crop": 40}}
    }
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "params.yaml").write_text(yaml.safe_dump(params))
    return open_workspace(folder)


def _student(workspace: Workspace, settings: Settings) -> Tracker:
    return trained_student(
        workspace, settings, "student", [entry for entry, _ in mined(workspace, settings.mine)]
    )


def _misses(tracker: Tracker, workspace: Workspace, settings: Settings) -> dict[str, float]:
    """Test F1, and each kind of hard ball's misses: all, and those of which some part is in sight."""
    outcomes, counts = [], Counter[str]()
    for track, truth in tracked(tracker, workspace, workspace.labelled("test")):
        outcomes.append(found := compare(track, truth, settings.tolerance))
        in_sight = truth.state[truth.known] != State.HIDDEN
        unforeseeable = _unforeseeable(truth, settings.tolerance)[truth.known]
        for kind, rows in found.slices.items():
            counts[f"{kind} unforeseeable"] += int((rows & unforeseeable).sum())
            counts[f"{kind} balls"] += int(rows.sum())
            counts[f"{kind} misses"] += int((rows & ~found.hit).sum())
            counts[f"{kind} misses in sight"] += int((rows & ~found.hit & in_sight).sum())
    return {"test_f1": summarise(outcomes)["f1"], **counts}


def _unforeseeable(truth: Track, tolerance: Tolerance) -> np.ndarray:
    """Hidden balls, but for those on a parabola through the last three exact positions in sight."""
    foreseen, sightings = np.full_like(truth.xy, np.nan), []
    for frame, state in enumerate(truth.state):
        if state == State.ABSENT:
            sightings.clear()
        elif state != State.HIDDEN:
            sightings.append(frame)
        elif len(last := np.array(sightings[-3:])) == 3:
            foreseen[frame] = np.polyfit(last - frame, truth.xy[last], 2)[-1]
    return (truth.state == State.HIDDEN) & ~(
        tolerance.distance(foreseen, truth.xy, truth.size) <= tolerance.pixels
    )


def hard_balls(folder: Path, steps: int, seeds: int, venues: int) -> None:
    sides = {"train_matches": venues, "val_matches": 16, "test_matches": 24, "labelled_train_clips": venues}
    simulation = sides | {"clips_per_match": 1, "frames": 400}
    workspace, settings = _workspace(
        folder, steps, simulate=simulation, footage={"path": "outputs/simulated"}
    )
    if not (workspace.outputs / "clips.parquet").exists():
        simulate.run(workspace, settings), ingest.run(workspace, settings)
    results = defaultdict(list)
    for seed in range(seeds):
        for title, changes in {"no mining": _UNMINED, "mining and oversampling": {}}.items():
            own = varied(settings, "student", changes | {"train.seed": seed})
            results[title].append(found := _misses(_student(workspace, own), workspace, own))
    print(table(results, list(found)))


def false_tracks(track: Track, truth: Track) -> int:
    astray = track.has_ball & ~(np.linalg.norm(track.xy - truth.xy, axis=1) <= _ASTRAY)
    starts, stops = np.flatnonzero(np.diff(astray, prepend=False, append=False)).reshape(-1, 2).T
    return int((stops - starts >= _TRACK_FRAMES).sum())


def uncut(folder: Path, steps: int, minutes: float, venue: int) -> None:
    """One hall with floor balls and a second table: a student learns there, and then watches other play."""
    workspace, settings = _workspace(folder, steps)
    for rally, (match, frames) in enumerate({"train": 4000, "val": 1000}.items()):
        if not (video := folder / "footage" / match / "1.mp4").exists():
            pictures, truth = simulate_clip(venue, rally, frames, _SIZE, _FPS, _IDLE_SHARE, clutter=True)
            write_video(video, pictures, _FPS), truth.save(video.with_suffix(".parquet"))
    (folder / "footage" / "splits.yaml").write_text("train: [train]\nval: [val]\n")
    ingest.run(workspace, settings)
    tracker, seen = _student(workspace, settings), workspace.labelled("train")[0][1]
    # What a user would draw: a margin around where the ball has been.
    around = (seen.xy[seen.has_ball, None] + 15 * np.array([(1, 1), (1, -1), (-1, 1), (-1, -1)])).reshape(
        -1, 2
    )
    hull = (cv2.convexHull(around.astype(np.float32))[:, 0] / _SIZE).clip(0, 1).tolist()
    if not (video := folder / f"{minutes}.mp4").exists():
        pictures, truth = simulate_clip(
            venue, 9, round(minutes * 60 * _FPS), _SIZE, _FPS, _IDLE_SHARE, clutter=True
        )
        write_video(video, pictures, _FPS), truth.save(video.with_suffix(".parquet"))
    truth = Track.load(video.with_suffix(".parquet"))
    for title, region in {"no region": None, "with a play region": hull}.items():
        track = tracker.track(video, region)
        f1 = score([(track, truth)], settings.tolerance)["f1"]
        print(f"{title}: F1 {f1:.3f}, {false_tracks(track, truth) / minutes:.2f} false tracks a minute")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=("hard", "uncut"))
    parser.add_argument("folder", type=Path, help="for the footage and the students")
    parser.add_argument("--steps", type=int, default=2000)
    parser.add_argument("--seeds", type=int, default=2)
    parser.add_argument("--venues", type=int, default=64, help="to train on")
    parser.add_argument("--minutes", type=float, default=4)
    parser.add_argument("--venue", type=int, default=0)
    arguments = parser.parse_args()
    if arguments.part == "hard":
        hard_balls(arguments.folder, arguments.steps, arguments.seeds, arguments.venues)
    else:
        uncut(arguments.folder, arguments.steps, arguments.minutes, arguments.venue)


if __name__ == "__main__":
    main()
