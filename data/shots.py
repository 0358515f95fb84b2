"""Cut clips into fixed segments, and segments into shots. No window or background crosses a scene cut."""

import math
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import cv2
import numpy as np

from data.geometry import Size
from data.video import Video
from data.window import RUNNING_RATE, Background, Colour

SEGMENT_FRAMES = 256
CONTEXT_FRAMES = 16
_MEDIAN_SAMPLES = 15
_CUT_CHANGE = 14.0
_REPEAT_CHANGE = 10


def segments(frames: int) -> list[range]:
    """Equal parts of a clip. They depend on its length alone, so answers do not depend on scheduling."""
    edges = np.linspace(0, frames, math.ceil(frames / SEGMENT_FRAMES) + 1).round().astype(int)
    return [range(start, stop) for start, stop in pairwise(edges.tolist())]


def with_context(segment: range, frames: int) -> range:
    return range(max(segment.start - CONTEXT_FRAMES, 0), min(segment.stop + CONTEXT_FRAMES, frames))


@dataclass
class Shot:
    """Consecutive frames with no cut between them."""

    first: int
    """The number, in its clip, of `frames[0]`."""
    frames: np.ndarray
    """uint8 (N, H, W, C)."""
    owned: range
    """The frames that belong to the segment. The others are context."""
    follows_cut: bool

    @cached_property
    def median(self) -> np.ndarray:
        picks = np.linspace(0, len(self.frames) - 1, _MEDIAN_SAMPLES).round().astype(int)
        return median([self.frames[pick] for pick in picks])

    def background(self, kind: Background) -> np.ndarray | None:
        """(N, H, W, C) for a running mean, else one picture, (1, H, W, C)."""
        if kind == "none":
            return None
        if kind == "median":
            return self.median[None]
        mean, means = np.zeros(self.frames.shape[1:], np.float32), np.empty_like(self.frames)
        for seen, frame in enumerate(self.frames):
            cv2.accumulateWeighted(frame, mean, max(RUNNING_RATE, 1 / (seen + 1)))
            means[seen] = mean + 0.5
        return means

    @cached_property
    def repeats(self) -> np.ndarray:
        """Which owned frames copy the one before, as when 25 fps is padded to 30."""
        same = np.zeros(len(self.frames) + 1, bool)
        for i in range(max(self.owned.start - 1, 1), self.owned.stop):
            change = cv2.absdiff(self.frames[i], self.frames[i - 1])
            same[i + 1] = cv2.blur(change, (2, 2)).max() < _REPEAT_CHANGE
        return (same[1:] & ~same[:-1])[self.owned.start : self.owned.stop]


def median(pictures: list[np.ndarray]) -> np.ndarray:
    """Half a bubble sort, over whole pictures: many times faster than `np.median` on bytes."""
    for _ in range(len(pictures) // 2 + 1):
        highest = pictures.pop()
        for i, picture in enumerate(pictures):
            pictures[i], highest = np.minimum(picture, highest), np.maximum(picture, highest)
    return highest


def find_cuts(frames_NHWC: np.ndarray) -> list[int]:
    """Frames that change most of the picture, far more than their neighbours do."""
    thumbnails = frames_NHWC[:, 4::8, 4::8].astype(np.int16)
    change = np.pad(np.abs(np.diff(thumbnails, axis=0)).mean((1, 2, 3)), (2, 1))
    neighbours = np.maximum(change[:-2], change[2:])
    return np.flatnonzero(change[1:-1] > np.maximum(_CUT_CHANGE, 2.5 * neighbours)).tolist()


def read_shots(video: Video, segment: range, size: Size, colour: Colour) -> list[Shot]:
    first, stop = (span := with_context(segment, len(video))).start, span.stop
    frames = np.empty((stop - first, size[1], size[0], 3 if colour == "rgb" else 1), np.uint8)
    for slot, frame in zip(frames, video.frames(size, colour, first, stop), strict=True):
        slot[:] = frame.pixels
    shots = []
    for start, end in pairwise([0, *find_cuts(frames), len(frames)]):
        owned = range(max(segment.start - first, start) - start, min(segment.stop - first, end) - start)
        if owned:
            shots.append(Shot(first + start, frames[start:end], owned, start > 0 and owned.start == 0))
    return shots
