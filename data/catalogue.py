"""The checked list of a footage folder's clips, with their sides and human labels."""

import logging
import os
from collections import defaultdict, deque
from collections.abc import Callable, Hashable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass, replace
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from data.errors import InputError
from data.files import atomic
from data.footage import Footage, calling_it
from data.formats import read_labels
from data.geometry import Size
from data.layouts import Found, find_clips
from data.splits import Assignment, LabelledClips, Split, from_patterns
from data.track import Track

__all__ = ["Catalogue", "Clip", "Found", "build_catalogue", "find_clips", "load_clips", "save_clips"]

log = logging.getLogger(__name__)
_READERS = 8


@dataclass(frozen=True)
class Clip:
    match: str
    name: str
    video: str
    """Relative to the footage root, as is `labels`."""
    labels: str | None
    """None unless the file holds labels that no model made."""
    sha256: str
    frames: int
    size: Size
    fps: float
    split: Split

    @property
    def id(self) -> str:
        return f"{self.match}/{self.name}"


@dataclass(frozen=True)
class Catalogue:
    clips: list[Clip]
    labels: dict[str, Track]
    """By clip id. Rows that a model or a tool made are unknown."""
    same_match: bool
    """Whether held-out clips share a match with training clips, which flatters their scores."""


def build_catalogue(footage: Footage | Path, saved_splits: Path, skip_unreadable: bool = False) -> Catalogue:
    """Sides come from the footage's `splits.yaml`, or else are assigned once and kept in `saved_splits`."""
    footage = footage if isinstance(footage, Footage) else Footage.at(footage)
    with footage.outline() as outline:
        return _build(footage, outline, saved_splits, skip_unreadable)


def _build(footage: Footage, outline: Path, saved_splits: Path, skip_unreadable: bool) -> Catalogue:
    root, (clips, labels) = footage.root, _read_clips(footage, outline, skip_unreadable)
    labelled: LabelledClips = {clip.match: [] for clip in clips}
    for clip in clips:
        labelled[clip.match] += [clip.id] if clip.labels else []
    patterns = outline / "splits.yaml"
    if patterns.exists():
        assignment = from_patterns(patterns, labelled)
    else:
        assignment = Assignment.load(saved_splits)
        assignment.extend(labelled)
    clips = [replace(clip, split=assignment.split_of(clip.match, clip.id)) for clip in clips]
    _refuse_copies(footage, clips)
    if not patterns.exists():
        assignment.save(saved_splits)
    for side in ("train", "val"):
        if labels and not any(clip.labels and clip.split == side for clip in clips):
            log.warning("%s: no labelled clip is on the %s side", root, side)
    if sum(clip.id in labels and clip.match == clip.name for clip in clips) > 1:
        log.warning("%s: each video counts as a match; put clips of one match in one folder", root)
    lone_match = bool(assignment.clips) and sum(map(bool, labelled.values())) == 1
    return Catalogue(clips, labels, lone_match or bool(_on_two_sides(clips, lambda clip: clip.match)))


def _read_clip(
    footage: Footage, outline: Path, found: Found, check_frames: bool
) -> tuple[Clip, Track | None] | InputError:
    path = _relative(found.video, outline)
    try:
        clip = Clip(found.match, found.name, path, None, *footage.facts(path), "train")
        if not found.labels:
            return clip, None
        video = footage.video(path)
        with calling_it(video.path, footage.root / path):
            if check_frames:
                deque(video.frames((16, 16), "grey"), 0)
    except InputError as error:
        return error
    try:
        with calling_it(video.path, footage.root / path):
            return clip, read_labels(found.labels, video)
    except InputError as error:
        return _BadLabels(error)


class _BadLabels(InputError):
    """These are never skipped: a person's work would be lost."""


def _read_clips(footage: Footage, root: Path, skip_unreadable: bool) -> tuple[list[Clip], dict[str, Track]]:
    """Every clip, on the training side for now. One error lists all the files that cannot be used."""
    clips, labels, problems, ballless, listed = [], {}, [], [], find_clips(root)
    with ThreadPoolExecutor(min(os.cpu_count() or 1, _READERS)) as pool:
        outcomes = list(pool.map(lambda found: _read_clip(footage, root, found, skip_unreadable), listed))
    for found, outcome in zip(listed, outcomes, strict=True):
        if isinstance(outcome, InputError):
            if skip_unreadable and not isinstance(outcome, _BadLabels):
                log.warning("skipped: %s", outcome)
            else:
                problems.append(str(outcome))
            continue
        clip, track = outcome
        if found.labels and track is not None:
            truth = track.only(track.is_truth)
            if truth.known.any():
                clip, labels[clip.id] = replace(clip, labels=_relative(found.labels, root)), truth
            if track.known.any() and not truth.known.any():
                log.warning("%s: holds only a model's output, so its clip counts as unlabelled", found.labels)
            elif not truth.has_ball.any():
                ballless.append(str(found.labels))
        clips.append(clip)
    if problems:
        raise InputError("\n".join(problems))
    if ballless and not any(track.has_ball.any() for track in labels.values()):
        raise InputError(f"no ball is marked in any label file: {', '.join(ballless)}")
    return clips, labels


def _relative(path: Path, root: Path) -> str:
    return Path(os.path.relpath(path, root)).as_posix()


def _on_two_sides(clips: list[Clip], key: Callable[[Clip], Hashable]) -> list[list[Clip]]:
    groups = defaultdict(list)
    for clip in clips:
        groups[key(clip)].append(clip)
    return [group for group in groups.values() if len({clip.split for clip in group}) > 1]


def _refuse_copies(footage: Footage, clips: list[Clip]) -> None:
    root = footage.root
    suspects = [clip for group in _on_two_sides(clips, lambda c: (c.frames, c.size)) for clip in group]
    if copies := _on_two_sides(suspects, lambda clip: footage.content_key(clip.video, clip.sha256)):
        listed = (" and ".join(f"{root / clip.video} ({clip.split})" for clip in group) for group in copies)
        raise InputError(
            "\n".join(f"{names} are the same video on different sides; keep one" for names in listed)
        )


def save_clips(clips: list[Clip], path: Path) -> None:
    with atomic(path) as scratch:
        pq.write_table(pa.Table.from_pylist([asdict(clip) for clip in clips]), scratch)


def load_clips(path: Path) -> list[Clip]:
    return [Clip(**row | {"size": tuple(row["size"])}) for row in pq.ParquetFile(path).read().to_pylist()]
