"""Export the frames most worth a person's time, and import the corrections."""

import logging
from collections import defaultdict
from dataclasses import replace
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np
from tqdm import tqdm

from data.catalogue import Clip
from data.errors import InputError
from data.files import sha256
from data.motion import half_streak
from data.region import Region
from data.review.exporting import doubt_rows, write_export
from data.review.importing import import_answers
from data.review.merging import with_reviews
from data.review.questions import Question, name_pictures, save_questions
from data.review.ranking import Pick, rank
from data.review.signals import Evidence
from data.review.store import REVIEWS, Source
from data.track import Track
from data.video import Video, prefetch
from pipelines.settings import Settings, open_workspace
from pipelines.workspace import Workspace
from students.tracker import Tracker

log = logging.getLogger(__name__)
_STRETCH_FRAMES = 600
_WARM_UP_FRAMES = 30


def run(action: str, **options: Any) -> None:
    workspace, settings = open_workspace()
    if not (workspace.outputs / "clips.parquet").exists():
        raise InputError(f"{workspace.outputs}: holds no finished run; run `dvc repro` first")
    (_export if action == "export" else _import)(workspace, settings, **options)


def _import(workspace: Workspace, settings: Settings, file: Path) -> None:
    footage = workspace.site.footage
    counts = import_answers(file, workspace.clips(), footage, workspace.root / REVIEWS)
    print("Frames: " + ", ".join(f"{n} {kind}" for kind, n in ({"new": 0} | counts).items()) + ".")
    if counts["new"] or counts["replaced"]:
        print("Commit reviews/ to git. The next `dvc repro` uses these labels.")


def _export(
    workspace: Workspace,
    settings: Settings,
    budget: int,
    format: str,
    out: Path | None,
    student: str | None,
    max_frames: int,
    seed: int,
) -> None:
    for name, value, least in (("budget", budget, 1), ("max-frames", max_frames, 1), ("seed", seed, 0)):
        if value < least:
            raise InputError(f"--{name} is {value}, but must be at least {least}")
    numbered = (workspace.root / "to-review" / f"{number:03}" for number in count(1))
    out = (out or next(folder for folder in numbered if not folder.exists())).resolve()
    if out.exists() and (out.is_file() or any(out.iterdir())):
        raise InputError(f"{out}: exists already, and an export overwrites nothing; give another --out")
    footage = workspace.site.footage
    # Copies of a video would be asked about twice.
    clips = list({clip.sha256: clip for clip in workspace.clips() if clip.split == "train"}.values())
    if not all(
        path.exists()
        for path in (workspace.outputs / "fused", workspace.outputs / "rounds", workspace.parts_file)
    ):
        raise InputError(f"{workspace.outputs}: has no fused labels; run `dvc repro` first")
    looked_at = workspace.looked_at()
    clips = [clip for clip in clips if clip in looked_at]
    if missing := [clip.id for clip in clips if not workspace.clip_file("fused", clip).exists()]:
        raise InputError(f"{workspace.outputs}: has no fused labels for {missing[0]}; run `dvc repro` first")
    # Reviews imported since the last run count too.
    ingested = {clip.id: track for clip, track in workspace.labelled("train")}
    human = with_reviews(ingested, workspace.clips(), footage, workspace.root / REVIEWS)
    tracker, kept = _tracker(workspace, settings, student), workspace.in_kept_round()

    evidence, videos, sources = {}, {}, {}
    for clip, stretches in tqdm(
        _stretches({clip: looked_at[clip] for clip in clips}, human, max_frames, seed).items(),
        unit="clip",
        delay=1,
    ):
        video = videos[clip.id] = footage.video(clip.video)
        if sha256(*video.files) != clip.sha256:
            raise InputError(f"{video.path}: has changed since the last run; run `dvc repro` first")
        sources[clip.id] = Source.of(clip, video)
        evidence[clip.id] = Evidence(
            Track.load(workspace.clip_file("fused", clip)),
            [kept.candidates(name, clip) for name in settings.teachers],
            _follow(tracker, video, stretches, workspace.region(clip)) if tracker else None,
            human.get(clip.id),
            np.isin(np.arange(clip.frames), np.concatenate(stretches)),
        )
    picks = rank(evidence, budget, settings.tolerance, seed)
    pictures = name_pictures([_question(p, sources[p.clip], evidence[p.clip].guess) for p in picks])
    doubted = [
        row
        for clip in clips
        if clip.id in human
        for row in doubt_rows(
            f"{settings.footage.path}/{clip.video}",
            human[clip.id],
            Track.load(workspace.clip_file("fused", clip)),
            settings.tolerance,
        )
    ]
    if pictures:
        save_questions(workspace.root / REVIEWS, pictures)
    write_export(out, format, pictures, videos, doubted)
    if len(picks) < budget:
        log.warning("only %d frames have no human label and lie far enough apart", len(picks))
    print(f"Wrote {len(picks)} frames for {format} and {len(doubted)} doubted human labels to {out}")


def _tracker(workspace: Workspace, settings: Settings, name: str | None) -> Tracker | None:
    exported = [student for student in settings.students if workspace.student(student).exists()]
    if name and name not in exported:
        raise InputError(f"--student {name}: the exported students are: {', '.join(exported) or 'none'}")
    if not exported:
        log.warning("no student has been exported, so only the teachers rank the frames")
        return None
    name = name or min(exported, key=lambda student: settings.students[student].labels != "all")
    return Tracker(workspace.student(name))


def _stretches(
    looked_at: dict[Clip, list[range]], human: dict[str, Track], limit: int, seed: int
) -> dict[Clip, list[range]]:
    """A random choice of stretches with unlabelled frames, `limit` frames in all."""
    starts = [
        (clip, start, part.stop)
        for clip, parts in looked_at.items()
        for part in parts
        for start in part[::_STRETCH_FRAMES]
        if clip.id not in human or not human[clip.id][start : start + _STRETCH_FRAMES].known.all()
    ]
    chosen = defaultdict(list)
    for index in np.random.default_rng(seed).permutation(len(starts)):
        clip, start, stop = starts[index]
        if stretch := range(start, min(start + min(_STRETCH_FRAMES, limit), stop)):
            chosen[clip].append(stretch)
            limit -= len(stretch)
    return chosen


def _follow(tracker: Tracker, video: Video, stretches: list[range], region: Region | None) -> Track:
    """The student's track, unknown outside the stretches."""
    track = replace(Track.unknown(video.times, video.size), streak=tracker.card["streak"])
    for stretch in stretches:
        start = max(0, stretch.start - _WARM_UP_FRAMES)
        frames = prefetch(video.frames(tracker.size, "grey", start, stretch.stop))
        part = tracker.track_frames(frames, video.size, video.fps, region)[stretch.start - start :]
        for name in ("xy", "state", "confidence", "half_length", "angle"):
            getattr(track, name)[stretch] = getattr(part, name)
    return track


def _question(pick: Pick, source: Source, guess: Track) -> Question:
    start = max(0, pick.frame - 1)
    lead = half_streak(guess[start : pick.frame + 2])[pick.frame - start]
    xy = tuple(guess.xy[pick.frame].round(2).tolist()) if guess.has_ball[pick.frame] else None
    reasons = ", ".join(pick.reasons).replace("_", " ")
    return Question(source, pick.frame, reasons, xy, guess.streak, tuple(lead.round(2).tolist()))
