"""Choose the segments that a network trains on, within the disk budget, and have them decoded."""

import logging
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from os import cpu_count
from pathlib import Path

import numpy as np
from tqdm import tqdm

from data.catalogue import Clip
from data.corpus import LabelledShot
from data.frame_cache import bytes_per_frame, cache_segment
from data.geometry import Size
from data.motion import one_convention
from data.shots import CONTEXT_FRAMES, segments
from data.track import State, Track
from data.video import Video
from data.window import Window

log = logging.getLogger(__name__)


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


def cached_shots(
    clips: list[TaughtClip], footage: Path, cache: Path, size: Size, window: Window, budget_bytes: float
) -> list[LabelledShot]:
    wanted = [
        (c, part) for c in clips for part in segments(c.clip.frames) if c.weight[part.start : part.stop].any()
    ]
    # Segments with human labels come first, the others in a fixed shuffle that spreads over all clips.
    shuffled = [wanted[i] for i in np.random.default_rng(0).permutation(len(wanted))]
    shuffled.sort(key=lambda entry: not entry[0].labels.is_truth[entry[1].start : entry[1].stop].any())
    sizes = np.cumsum([len(part) + 2 * CONTEXT_FRAMES for _, part in shuffled]) * bytes_per_frame(
        size, window
    )
    chosen = shuffled[: max(int((sizes <= budget_bytes).sum()), 1)]
    if len(chosen) < len(wanted):
        log.warning(
            "training on %d of %d segments; compute.frame_cache_gb limits it", len(chosen), len(wanted)
        )
    videos = {taught.clip.id: Video(footage / taught.clip.video) for taught, _ in chosen}
    labels = {taught.clip.id: taught.labels.resized(size) for taught in clips}

    def decode(entry: tuple[TaughtClip, range]) -> list[LabelledShot]:
        (taught, part), clip = entry, entry[0].clip
        shots = cache_segment(cache, videos[clip.id], clip.sha256, part, size, window)
        spans = [slice(shot.first, shot.first + shot.frames) for shot in shots]
        return [
            LabelledShot(clip.id, shot, labels[clip.id][span], taught.weight[span])
            for shot, span in zip(shots, spans, strict=True)
        ]

    with ThreadPoolExecutor(min(cpu_count() or 1, 8)) as pool:
        decoded = tqdm(pool.map(decode, chosen), "decode", len(chosen), leave=False, unit="segment", delay=1)
        return [shot for shots in decoded for shot in shots]
