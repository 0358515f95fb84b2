"""Labelling a finished workspace's held-out clips: the cascade and reduced precision."""

import argparse
import tempfile
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

from benchmarks.hardware import hardware
from data.catalogue import Clip
from data.scoring import score
from data.shots import segments
from data.track import Track
from pipelines.labelling.plan import Plan, network_source, units_of
from pipelines.labelling.worker import Worker
from pipelines.settings import Settings, open_workspace
from pipelines.site import Site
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
    units, root = plan.unfinished(units_of(clips)), plan.site.footage_root
    return _timed(lambda: [worker.label(unit, worker.decode(unit, root / unit.clip.video)) for unit in units])


def trained_teachers(workspace: Workspace, settings: Settings, plan: Plan) -> None:
    """Whole frames by the heavy teachers against the cascade, with its scout, audit and fall-backs."""
    validation, test = workspace.labelled("val"), workspace.labelled("test")
    clips = [clip for clip, _ in validation + test]
    heavy = [source for source in plan.sources if source != plan.scout]
    whole = replace(plan, sources=heavy, cascade=None)
    seconds = {"whole frames": _bare_loop(whole, clips), "cascade": _bare_loop(plan, clips)}
    plan = plan.with_fallbacks(audits := plan.audits(units_of(clips)))
    seconds["cascade"] += _bare_loop(plan, clips)
    frames = sum(clip.frames for clip in clips)
    print(f"\n| route | ms a frame | labels | {' | '.join(_SCORES)} |\n|---|--:|---|{'--:|' * len(_SCORES)}")
    for (route, cost), used in zip(seconds.items(), (whole, plan), strict=True):
        tracks = {}
        for source in heavy:
            teacher = Teacher.load(Path(source.place.path))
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
    device, video = torch.device("cpu"), plan.site.video(clip)
    scout = NetworkLabeller(Teacher.load(Path(plan.scout.place.path)), device)
    parts = segments(clip.frames)
    pieces = [Segment(video, part) for part in parts]
    decoding = _timed(lambda: [piece.shots(scout.card.size, "rgb") for piece in pieces])
    scouted = []
    whole, cascaded = decoding, decoding + _timed(lambda: scouted.extend(map(scout.whole, pieces)))
    for source in filter(plan.cascades, plan.sources):
        small = _Counting(Teacher.load(Path(source.place.path)), device)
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
        teacher, same = Teacher.load(Path(source.place.path)), []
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


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workspace", type=Path)
    parts = ("cascade", "papers", "precision")
    parser.add_argument("--only", nargs="+", choices=parts, default=parts)
    arguments = parser.parse_args()
    workspace, settings = open_workspace(arguments.workspace)
    cascade = settings.label.cascade or Cascade()
    sources = [network_source(name, workspace.teacher(name), workspace.site) for name in settings.teachers]
    prepare_worker(1)
    print(hardware(torch.device("cpu")))
    with tempfile.TemporaryDirectory() as cache:
        plan = Plan(Site(workspace.site.footage_root, Path(cache)), sources, cascade)
        if "cascade" in arguments.only:
            trained_teachers(workspace, settings, plan)
        if "papers" in arguments.only:
            papers_sizes(plan, max(workspace.clips(), key=lambda clip: clip.frames), cascade)
        if "precision" in arguments.only:
            reduced_precision(plan, [clip for clip, _ in workspace.labelled("val")])


if __name__ == "__main__":
    main()
