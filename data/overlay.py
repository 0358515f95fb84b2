"""Draws a track on its video."""

from pathlib import Path

import cv2
import numpy as np

from data.errors import InputError
from data.track import FILLED, State, Track
from data.video import Video, prefetch, write_video

SEEN_RGB = (255, 230, 0)
INFERRED_RGB = (255, 60, 255)

_MAX_SIDE_PX = 1920
_TRAIL_SECONDS = 0.3
_SUBPIXEL_BITS = 4


def write_overlay(video: Video, track: Track, path: Path) -> None:
    """A yellow ring marks a seen ball, and a magenta square a filled or hidden one. Each leaves a trail."""
    if len(track) != len(video):
        raise InputError(f"{video.path}: has {len(video)} frames, but the track has {len(track)}")
    if path.resolve() == video.path.resolve():
        raise InputError(f"{path}: the overlay would replace the video; give it another name")
    shrink = min(1, _MAX_SIDE_PX / max(video.size))
    size = round(video.size[0] * shrink), round(video.size[1] * shrink)
    track = track.resized(size)
    frames = enumerate(prefetch(video.frames(size)))
    write_video(path, (draw(pixels, track, frame) for frame, (_, pixels) in frames), video.fps, crf=23)


def draw(pixels: np.ndarray, track: Track, frame: int) -> np.ndarray:
    """Draw on an RGB picture of the track's size, in place. The ball itself stays uncovered."""
    radius = max(6, max(track.size) // 110)
    thickness = max(1, radius // 6)
    start = int(np.searchsorted(track.time, track.time[frame] - _TRAIL_SECONDS))
    for past in range(start, frame + 1):
        xy = track.xy[past]
        if np.isnan(xy[0]):
            continue
        inferred = track.origin[past] == FILLED or track.state[past] == State.HIDDEN
        colour = INFERRED_RGB if inferred else SEEN_RGB
        if past == frame:
            reach, line = radius, thickness
        elif np.linalg.norm(xy - track.xy[frame]) < radius:
            continue
        else:
            reach, line = round(1 + radius / 3 * (past - start) / (frame - start)), cv2.FILLED
        if inferred:
            corners = _fixed(xy - reach), _fixed(xy + reach)
            cv2.rectangle(pixels, *corners, colour, line, cv2.LINE_AA, _SUBPIXEL_BITS)
        else:
            cv2.circle(pixels, _fixed(xy), reach << _SUBPIXEL_BITS, colour, line, cv2.LINE_AA, _SUBPIXEL_BITS)
    return pixels


def _fixed(xy: np.ndarray) -> list[int]:
    return (xy * 2**_SUBPIXEL_BITS).round().astype(int).tolist()
