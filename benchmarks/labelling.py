"""Labelling a finished workspace's held-out clips: the cascade, reduced precision, and Ray's overhead."""

import argparse
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import torch

from benchmarks.hardware import hardware
from data.catalogue import Clip
from data.scoring import score
from data.shots import segments
from data.track import Track
from data.video import Video
from pipelines.labelling import Plan, Worker, label, network_source
from pipelines.settings import Settings, load_settings
from pipelines.workers import prepare_worker
from pipelines.workspace import Workspace
from teachers.cascade import Audit, Cascade, run_cascade
from teachers.fusion import calibrate, fuse, pool
from teachers.labeller import NetworkLabeller, Segment
from teachers.tracks import teacher_track
from teachers.weights import Teacher

_SCORES = ("f1", "occluded_recall", "blurred_recall", "still_recall")


def _timed(work: Callable[[], object]) -> float:
    began = time.process_time()
    work()
    return time.process_time() - began


def _bare_loop(plan: Plan, clips: list[Clip]) -> float:
    worker = Worker(plan, threads=1)
    return _timed(lambda: [worker.label(clip, part) for clip in clips for part in segments(clip.frames)])


def trained_teachers(workspace: Workspace, settings: Settings, plan: Plan) -> None:
    """Whole frames by the heavy teachers against the cascade, with its scout, audit and fall-backs."""
    validation, test = workspace.labelled("val"), workspace.labelled("test")
    clips = [clip for clip, _ in validation + test]
    heavy = [source for source in plan.sources if source != plan.scout]
    whole = replace(plan, sources=heavy, cascade=None)
    seconds = {"whole frames": _bare_loop(whole, clips), "cascade": _bare_loop(plan, clips)}
    audits, plan = plan.audits(clips), plan.with_fallbacks(plan.audits(clips))
    seconds["cascade"] += _bare_loop(plan, clips)
    frames = sum(clip.frames for clip in clips)
    print(f"\n| route | ms a frame | labels | {' | '.join(_SCORES)} |\n|---|--:|---|{'--:|' * len(_SCORES)}")
    for (route, cost), used in zip(seconds.items(), (whole, plan), strict=True):
        tracks = {}
        for source in heavy:
            teacher = Teacher.load(source.path)
            tracks[source.name] = [
                (teacher_track(teacher, used.candidates(source, c), t.time), t) for c, t in test
            ]

        def pooled(clip: Clip, truth: Track, used: Plan = used) -> tuple:
            found = [(used if source in heavy else plan).candidates(source, clip) for source in plan.sources]
            return pool(found, truth.streak == "centre"), truth

        trust = calibrate([pooled(*entry) for entry in validation], settings.tolerance)
        tracks["fused"] = [(fuse(pooled(clip, truth)[0], trust, truth.time), truth) for clip, truth in test]
        for name, pairs in tracks.items():
            scores = score(pairs, settings.tolerance)
            cells = " | ".join(f"{scores[key]:.3f}" if key in scores else "-" for key in _SCORES)
            print(f"| {route} | {1000 * cost / frames:.1f} | {name} | {cells} |")
    audit = Audit.total(audits.values())
    print(f"\nThe cascade is {seconds['whole frames'] / seconds['cascade']:.1f}x as fast.")
    print(
        f"Of {audit.audited.total()} audited frames, {audit.disagreed.total()} disagreed: {plan.fallbacks=}",
        flush=True,
    )


class _Counting(NetworkLabeller):
    crop_count = window_count = 0

    def __init__(self, teacher: Teacher, device: torch.device) -> None:
        super().__init__(teacher, device)
        windows = self.runner.windows

        def counted(pictures: np.ndarray) -> torch.Tensor:
            if pictures.shape[3] == self.card.size[0]:
                self.window_count += len(pictures)
            else:
                self.crop_count += len(pictures)
            return windows(pictures)

        self.runner.windows = counted


def _seconds_each(labeller: _Counting, segment: Segment, count: int, side: int | None) -> float:
    """For one window, of which a crop may take several."""
    rows, centres = np.arange(count), np.zeros((count, 2))
    labeller.crops(segment, rows, centres, side)  # the first run picks kernels and faults memory in
    labeller.crop_count = labeller.window_count = 0
    seconds = _timed(lambda: labeller.crops(segment, rows, centres, side))
    return seconds / (labeller.crop_count + labeller.window_count)


def papers_sizes(plan: Plan, clip: Clip, cascade: Cascade) -> None:
    """Replays the trained run's crops, doubtful frames and audit on networks of the papers' sizes.

    Their weights are random, which changes no timing. Each route is timed on a few of its frames.
    """
    assert plan.scout is not None
    device, video = torch.device("cpu"), Video(plan.footage / clip.video)
    scout = NetworkLabeller(Teacher.load(plan.scout.path), device)
    parts = segments(clip.frames)
    pieces = [Segment(video, part) for part in parts]
    decoding = _timed(lambda: [piece.shots(scout.card.size, "rgb") for piece in pieces])
    scouted = []
    whole, cascaded = decoding, decoding + _timed(lambda: scouted.extend(map(scout.whole, pieces)))
    for source in filter(plan.cascades, plan.sources):
        small = _Counting(Teacher.load(source.path), device)
        for seed, (piece, found) in enumerate(zip(pieces, scouted, strict=True)):
            run_cascade(small, piece, found, cascade, seed)
        full = _Counting(Teacher.untrained(replace(small.card, options={}, inpaint_width=0)), device)
        crop, window = (
            _seconds_each(full, pieces[0], 12, cascade.crop),
            _seconds_each(full, pieces[0], 1, None),
        )
        whole += window * clip.frames
        cascaded += crop * small.crop_count + window * small.window_count
        print(
            f"{small.card.arch}: {small.crop_count} crops of {1000 * crop:.0f} ms and {small.window_count} "
            f"whole windows of {1000 * window:.0f} ms for {clip.frames} frames"
        )
    print(f"At the papers' sizes the cascade is {whole / cascaded:.1f}x as fast.", flush=True)


def reduced_precision(plan: Plan, clips: list[Clip]) -> None:
    reduced, exact = (replace(plan, cascade=None, exact=value) for value in (False, True))
    for used in (reduced, exact):
        _bare_loop(used, clips)
    for source in plan.sources:
        teacher, same = Teacher.load(source.path), []
        for clip in clips:
            a, b = (
                teacher_track(teacher, used.candidates(source, clip), np.arange(clip.frames)).resized(
                    source.size
                )
                for used in (reduced, exact)
            )
            same.extend((np.linalg.norm(a.xy - b.xy, axis=1) <= 0.5) | ~(a.has_ball | b.has_ball))
        print(
            f"{source.name}: reduced precision is within 0.5 px on {np.mean(same):.2%} of {len(same)} frames"
        )


def through_ray(plan: Plan, clips: list[Clip], settings: Settings) -> None:
    """From the first finished segment to the last, against the same workers as plain processes."""

    def rate(used: Plan) -> float:
        done = sorted(
            (used.file(used.sources[-1], clip, part).stat().st_mtime, len(part))
            for clip in clips
            for part in segments(clip.frames)
        )
        return sum(frames for _, frames in done[2:]) / (done[-1][0] - (done[0][0] + done[1][0]) / 2)

    bare, on_ray = (
        replace(plan, cache=plan.cache / name, sources=[plan.scout], cascade=None) for name in "ab"
    )
    units = [(clip, part) for clip in clips for part in segments(clip.frames)]
    with ProcessPoolExecutor(
        mp_context=get_context("spawn"), initializer=_start_worker, initargs=(bare,)
    ) as pool_:
        list(pool_.map(_label_unit, units))
    label(on_ray, clips, settings.compute)
    print(f"Ray: {rate(on_ray):.0f} frames a second, {rate(on_ray) / rate(bare):.0%} of the bare loops' rate")


_workers: list[Worker] = []


def _start_worker(plan: Plan) -> None:
    _workers.append(Worker(plan, threads=1))


def _label_unit(unit: tuple[Clip, range]) -> None:
    _workers[0].label(*unit)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workspace", type=Path)
    parts = ("cascade", "papers", "precision", "ray")
    parser.add_argument("--only", nargs="+", choices=parts, default=parts)
    arguments = parser.parse_args()
    workspace = Workspace(arguments.workspace.absolute(), arguments.workspace)
    settings = load_settings(workspace.root / "params.yaml")
    cascade = settings.label.cascade or Cascade()
    sources = [network_source(name, workspace.teacher(name)) for name in settings.teachers]
    prepare_worker(1)
    print(hardware(torch.device("cpu")))
    with tempfile.TemporaryDirectory() as cache:
        plan = Plan(workspace.root / settings.footage.path, Path(cache), sources, cascade)
        if "cascade" in arguments.only:
            trained_teachers(workspace, settings, plan)
        if "papers" in arguments.only:
            papers_sizes(plan, max(workspace.clips(), key=lambda clip: clip.frames), cascade)
        if "precision" in arguments.only:
            reduced_precision(plan, [clip for clip, _ in workspace.labelled("val")])
        if "ray" in arguments.only:
            through_ray(plan, workspace.clips(), settings)


if __name__ == "__main__":
    main()
