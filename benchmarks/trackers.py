"""Train every registered tracker, narrow and with its own recipe, for the same short time on one core."""

import argparse
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

from benchmarks.badminton import FEW_LABELS
from benchmarks.hardware import hardware
from data.catalogue import Clip, build_catalogue
from data.corpus import Corpus
from data.scoring import Tolerance, score
from data.shots import segments
from data.simulator import Simulation, write_footage
from data.storage import Place
from data.track import Track
from data.video import Video
from heatmaps.candidates import Candidates
from pipelines.site import Site
from pipelines.training.loop import Training
from pipelines.training.material import as_labelled, choose_pieces, decoded
from pipelines.training.schedule import Schedule
from pipelines.workers import prepare_worker
from teachers.labeller import NetworkLabeller, Segment
from teachers.networks import NETWORKS
from teachers.tracks import teacher_track, tune
from teachers.weights import Card, Teacher

SIZE = (512, 288)
_WIDTHS = {"wasb": 8, "blurball": 8, "totnet": 8}
_STEM_STRIDES = {"wasb": 2, "blurball": 2, "tracknet_v3": 2}
"""The others take 4. At 4, these three do not learn in so short a time."""
_EPOCHS = 5
_PILOT_STEPS = 12

Labelled = list[tuple[Clip, Track]]


def trained(
    name: str, arch: str, taught: Labelled, root: Path, cache: Path, seconds: float, **recipe: object
) -> tuple[Teacher, int]:
    """A pilot finds how many steps fit the time. Surveys for false peaks come on top, equally for all."""
    options = {"width": _WIDTHS.get(arch, 16), "stem_stride": _STEM_STRIDES.get(arch, 4)}
    card = Card(name, arch, options, SIZE, replace(NETWORKS[arch].recipe, **recipe))
    torch.manual_seed(0)
    pilot, teacher = Teacher.untrained(card).network, Teacher.untrained(card)
    site = Site(Place.of(root), cache)
    with decoded([choose_pieces(as_labelled(taught), site, SIZE, pilot.window)], site, pilot.window) as (
        shots,
    ):
        corpus = Corpus(shots, pilot.window)
    schedule = Schedule(2 * _PILOT_STEPS, 2, 16 if pilot.croppable else 2, survey_frames=0)
    epochs = Training(
        pilot, replace(card.recipe, hlsm=False), schedule, corpus, None, torch.device("cpu")
    ).epochs()
    next(epochs)
    began = time.process_time()
    next(epochs)
    steps = round(seconds * _PILOT_STEPS / (time.process_time() - began))
    schedule = replace(schedule, steps=steps, epochs=_EPOCHS, survey_frames=40)
    list(Training(teacher.network, card.recipe, schedule, corpus, None, torch.device("cpu")).epochs())
    return teacher, steps


def candidates(
    teachers: list[Teacher], clips: Labelled, root: Path
) -> tuple[list[list[Candidates]], np.ndarray]:
    """By teacher and clip, and each teacher's milliseconds a frame without decoding."""
    labellers = [NetworkLabeller(teacher, torch.device("cpu")) for teacher in teachers]
    found, seconds = [[] for _ in teachers], np.zeros(len(teachers))
    for clip, _ in clips:
        video, parts = Video(root / clip.video), [[] for _ in teachers]
        for part in segments(clip.frames):
            (segment := Segment(video, part)).blank(SIZE)
            for i, labeller in enumerate(labellers):
                began = time.process_time()
                parts[i].append(labeller.whole(segment))
                seconds[i] += time.process_time() - began
        for kept, own in zip(found, parts, strict=True):
            kept.append(Candidates.join(own).resized(clip.size))
    return found, 1000 * seconds / sum(clip.frames for clip, _ in clips)


def compare(
    root: Path, cache: Path, entries: dict[str, tuple[str, dict]], seconds: float, keep: tuple[str, ...] = ()
) -> dict[str, list[tuple[Track, Track]]]:
    catalogue = build_catalogue(root, cache / "splits.json")
    taught, validation, test = (
        [(clip, catalogue.labels[clip.id]) for clip in catalogue.clips if clip.split == side and clip.labels]
        for side in ("train", "val", "test")
    )
    taught = [entry for entry in taught if not keep or entry[0].id in keep]
    teachers, steps = zip(
        *(
            trained(name, arch, taught, root, cache, seconds, **recipe)
            for name, (arch, recipe) in entries.items()
        ),
        strict=True,
    )
    found, costs = candidates(list(teachers), validation + test, root)
    print("\n| tracker | steps | test F1 | recall | occluded | blurred | still | parameters | ms a frame |")
    print("|---|--:|--:|--:|--:|--:|--:|--:|--:|")
    results = {}
    for teacher, count, own, cost in zip(teachers, steps, found, costs, strict=True):
        pairs = list(zip(own, (truth for _, truth in validation + test), strict=True))
        teacher = tune(teacher, pairs[: len(validation)], Tolerance())
        tracks = [
            (teacher_track(teacher, seen, truth.time), truth) for seen, truth in pairs[len(validation) :]
        ]
        scores, results[teacher.card.name] = score(tracks, Tolerance()), tracks
        keys = ("f1", "recall", "occluded_recall", "blurred_recall", "still_recall")
        cells = " | ".join(f"{scores[key]:.3f}" if key in scores else "-" for key in keys)
        parameters = sum(weight.numel() for weight in teacher.network.parameters())
        print(f"| {teacher.card.name} | {count} | {cells} | {parameters:,} | {cost:.1f} |", flush=True)
    return results


def streak_errors(tracks: list[tuple[Track, Track]]) -> str:
    lengths, angles, truths = [], [], []
    for predicted, truth in tracks:
        hit = Tolerance().distance(predicted.xy, truth.xy, truth.size) <= Tolerance().pixels
        truths.append(truth.half_length[hit])
        lengths.append(np.abs(predicted.half_length - truth.half_length)[hit])
        angles.append(np.abs((predicted.angle - truth.angle + 90) % 180 - 90)[hit & (truth.half_length > 2)])
    length, angle, true = (np.concatenate(parts).mean() for parts in (lengths, angles, truths))
    return (
        f"BlurBall's mean errors: {length:.2f} px in half-length, whose true mean is {true:.2f} px, "
        f"and {angle:.1f} degrees in angle where the half-length is above 2 px."
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "footage", type=Path, nargs="?", help="the badminton folder; without it, only simulated footage"
    )
    parser.add_argument("--seconds", type=float, default=40, help="processor time for each tracker's steps")
    parser.add_argument("--only", nargs="+", choices=list(NETWORKS), default=list(NETWORKS))
    arguments = parser.parse_args()
    prepare_worker(1)
    print(hardware(torch.device("cpu")))
    with tempfile.TemporaryDirectory() as scratch:
        cache = Path(scratch)
        if arguments.footage:
            print("\nReal badminton footage, few labels:")
            compare(
                arguments.footage,
                cache,
                {arch: (arch, {}) for arch in arguments.only},
                arguments.seconds,
                FEW_LABELS,
            )
        print("\nSimulated table tennis, unseen venues:")
        write_footage(
            cache / "simulated", Simulation(train_matches=8, test_matches=3, labelled_train_clips=16)
        )
        without = {"occlusion": 0.0, "target": "gaussian", "visibility_weights": (1, 1, 1)}
        entries = {
            "totnet": ("totnet", {}),
            "totnet without its measures": ("totnet", without),
            "blurball": ("blurball", {}),
        }
        tracks = compare(cache / "simulated", cache, entries, 1.5 * arguments.seconds)
        print(f"\n{streak_errors(tracks['blurball'])}")


if __name__ == "__main__":
    main()
