"""Choose the segments that a network trains on, within the disk budget, and have them decoded."""

import logging
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache, partial
from os import cpu_count

import numpy as np

from data.catalogue import Clip
from data.corpus import LabelledShot
from data.errors import InputError
from data.footage import calling_it, open_video
from data.frame_cache import bytes_per_frame, cache_segment, segment_key
from data.geometry import Size
from data.motion import one_convention
from data.shots import Shot, read_shots, segments, with_context
from data.storage import Place
from data.track import State, Track
from data.window import Window
from pipelines.site import Site

log = logging.getLogger(__name__)
_DECODERS = min(cpu_count() or 1, 8)


@dataclass(frozen=True)
class TaughtClip:
    clip: Clip
    labels: Track
    weight: np.ndarray
    """How often each frame is drawn; 0 for never."""


def as_labelled(labelled: list[tuple[Clip, Track]]) -> list[TaughtClip]:
    """Every labelled frame, equally often."""
    tracks = one_convention([labels for _, labels in labelled])
    return [
        TaughtClip(clip, track, track.known * 1.0) for (clip, _), track in zip(labelled, tracks, strict=True)
    ]


def as_scenery(clips: list[Clip]) -> list[TaughtClip]:
    """Unlabelled clips to draw balls into. The real ball is too rare in a crop to matter."""
    taught = []
    for clip in clips:
        empty = Track.unknown(np.zeros(clip.frames), clip.size)
        empty.state[:] = State.ABSENT
        parts = segments(clip.frames)
        weight = np.zeros(clip.frames)
        for part in parts[len(parts) // 8 :: len(parts) // 4 + 1]:
            weight[part] = 1
        taught.append(TaughtClip(clip, empty, weight))
    return taught


@dataclass(frozen=True)
class Piece:
    """A segment to train on, with the labels of its frames and of their context in the network's pixels."""

    key: str
    clip: Clip
    video: Place
    part: range
    labels: Track
    weight: np.ndarray


def choose_pieces(
    clips: list[TaughtClip], site: Site, size: Size, window: Window, share: float = 1
) -> list[Piece]:
    """As many as fit that share of the frame cache."""
    wanted = [
        (c, part) for c in clips for part in segments(c.clip.frames) if c.weight[part.start : part.stop].any()
    ]
    # Segments with human labels come first, the others in a fixed shuffle that spreads over all clips.
    shuffled = [wanted[i] for i in np.random.default_rng(0).permutation(len(wanted))]
    shuffled.sort(key=lambda entry: not entry[0].labels[entry[1].start : entry[1].stop].is_truth.any())
    sizes = np.cumsum([len(with_context(part, c.clip.frames)) for c, part in shuffled]) * bytes_per_frame(
        size, window
    )
    chosen = shuffled[: max(int((sizes <= site.frames.budget_bytes * share).sum()), 1)]
    if len(chosen) < len(wanted):
        log.warning("using %d of %d segments; compute.frame_cache_gb limits it", len(chosen), len(wanted))
    videos, pieces = site.shared_videos({taught.clip for taught, _ in chosen}), []
    for taught, part in chosen:
        clip, rows = taught.clip, np.array(with_context(part, taught.clip.frames))
        key = segment_key(clip.sha256, part, size, window)
        pieces.append(
            Piece(key, clip, videos[clip], part, taught.labels[rows].resized(size), taught.weight[rows])
        )
    return pieces


@contextmanager
def decoded(
    sides: list[list[Piece]], site: Site, window: Window, start: float = 0
) -> Iterator[list[list[LabelledShot]]]:
    """The frames stay on this machine's disk meanwhile. Workers that share it `start` at different places."""
    video = lru_cache(_DECODERS)(lambda place: open_video(place, site.downloads))

    def read(piece: Piece) -> list[Shot]:
        source = video(piece.video)
        with calling_it(source.path, site.footage_root / piece.clip.video):
            return read_shots(source, piece.part, piece.labels.size, window.colour)

    def decode(piece: Piece) -> list[LabelledShot]:
        try:
            shots = cache_segment(site.frames, piece.key, partial(read, piece), window)
        except InputError as error:
            if not site.skip_unreadable:
                raise
            log.warning("skipped: %s", error)
            return []
        first = with_context(piece.part, piece.clip.frames).start
        spans = [slice(shot.first - first, shot.first - first + shot.frames) for shot in shots]
        return [
            LabelledShot(piece.clip.id, shot, piece.labels[span], piece.weight[span])
            for shot, span in zip(shots, spans, strict=True)
        ]

    # Video by video, since opening one reads through it.
    pieces = sorted((piece for side in sides for piece in side), key=lambda piece: piece.video)
    pieces = pieces[int(start * len(pieces)) :] + pieces[: int(start * len(pieces))]
    with site.frames.holding(piece.key for piece in pieces):
        with ThreadPoolExecutor(_DECODERS) as pool:
            shots = dict(zip(map(id, pieces), pool.map(decode, pieces), strict=True))
        video.cache_clear()
        yield [[shot for piece in side for shot in shots[id(piece)]] for side in sides]
