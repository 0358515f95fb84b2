"""The checked list of a footage folder's clips, with their sides and human labels."""

import logging
import os
from collections import defaultdict
from collections.abc import Callable, Hashable
from dataclasses import asdict, dataclass, replace
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from data.errors import InputError
from data.files import atomic, sha256
from data.formats import read_labels
from data.geometry import Size
from data.layouts import Found, find_clips
from data.splits import Assignment, LabelledClips, Split, from_patterns
from data.track import Track
from data.video import Video

__all__ = ["Catalogue", "Clip", "Found", "build_catalogue", "find_clips", "load_clips", "save_clips"]

log = logging.getLogger(__name__)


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


def build_catalogue(root: Path, saved_splits: Path) -> Catalogue:
    """Sides come from `root/splits.yaml`, or else are assigned once and kept in `saved_splits`."""
    clips, labels = _read_clips(root)
    labelled: LabelledClips = {clip.match: [] for clip in clips}
    for clip in clips:
        labelled[clip.match] += [clip.id] if clip.labels else []
    patterns = root / "splits.yaml"
    if patterns.exists():
        assignment = from_patterns(patterns, labelled)
    else:
        assignment = Assignment.load(saved_splits)
        assignment.extend(labelled)
    clips = [replace(clip, split=assignment.split_of(clip.match, clip.id)) for clip in clips]
    _refuse_copies(root, clips)
    if not patterns.exists():
        assignment.save(saved_splits)
    for side in ("train", "val"):
        if labels and not any(clip.labels and clip.split == side for clip in clips):
            log.warning("%s: no labelled clip is on the %s side", root, side)
    if sum(clip.id in labels and clip.match == clip.name for clip in clips) > 1:
        log.warning("%s: each video counts as a match; put clips of one match in one folder", root)
    lone_match = bool(assignment.clips) and sum(map(bool, labelled.values())) == 1
    return Catalogue(clips, labels, lone_match or bool(_on_two_sides(clips, lambda clip: clip.match)))


def _read_clips(root: Path) -> tuple[list[Clip], dict[str, Track]]:
    """Every clip, on the training side for now. One error lists all the files that cannot be used."""
    clips, labels, problems, ballless = [], {}, [], []
    for found in find_clips(root):
        try:
            video = Video(found.video)
            frames = len(video)
            track = read_labels(found.labels, video) if found.labels else None
        except InputError as error:
            problems.append(str(error))
            continue
        path, digest = _relative(found.video, root), sha256(*video.files)
        clip = Clip(found.match, found.name, path, None, digest, frames, video.size, video.fps, "train")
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


def _refuse_copies(root: Path, clips: list[Clip]) -> None:
    suspects = [clip for group in _on_two_sides(clips, lambda c: (c.frames, c.size)) for clip in group]
    if copies := _on_two_sides(suspects, lambda clip: Video(root / clip.video).content_key()):
        listed = (" and ".join(f"{root / clip.video} ({clip.split})" for clip in group) for group in copies)
        raise InputError(
            "\n".join(f"{names} are the same video on different sides; keep one" for names in listed)
        )


def save_clips(clips: list[Clip], path: Path) -> None:
    with atomic(path) as scratch:
        pq.write_table(pa.Table.from_pylist([asdict(clip) for clip in clips]), scratch)


def load_clips(path: Path) -> list[Clip]:
    return [Clip(**row | {"size": tuple(row["size"])}) for row in pq.ParquetFile(path).read().to_pylist()]
