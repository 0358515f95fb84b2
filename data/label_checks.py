"""Checks labels against the pictures that they describe."""

import numpy as np

from data.track import State, Track
from data.video import Video

_STRETCHES = 4
_STRETCH_FRAMES = 60
_REACH = 3
"""Frames on each side whose median is the background at a label."""
_MIN_VOTES = 15
_CLEAR_SHARE = 0.65
_MIN_CONTRAST = 8


def likely_lag(video: Video, track: Track) -> int:
    """+1 if the label of frame t clearly fits frame t + 1 better, -1 if it fits t - 1 better, else 0.

    A lag may last for only part of a clip, so this looks at a few short stretches, those with the most
    labels of a fast ball, and one clear stretch is enough.
    """
    radius = max(1, round(max(video.size) / 640))
    fast = _fast_frames(track, min_step_px=2 * radius)
    stretches = np.split(fast, 1 + np.flatnonzero(np.diff(fast // _STRETCH_FRAMES)))
    for frames in sorted(stretches, key=len, reverse=True)[:_STRETCHES]:
        if len(frames) >= _MIN_VOTES and (lag := _voted_lag(video, track, frames, radius)):
            return lag
    return 0


def _voted_lag(video: Video, track: Track, frames: np.ndarray, radius: int) -> int:
    """Each label votes for the frame in which its spot stands out most."""
    votes = np.zeros(3, int)
    for patches in _patches(video, track, frames, radius):
        change = np.abs(patches - np.median(patches, axis=0)).mean(axis=(1, 2, 3))
        contrast = change[_REACH - 1 : _REACH + 2]
        runner_up, best = np.sort(contrast)[1:]
        if best > max(_MIN_CONTRAST, 1.5 * runner_up):
            votes[contrast.argmax()] += 1
    return int(votes.argmax()) - 1 if votes.max() >= max(_MIN_VOTES, _CLEAR_SHARE * votes.sum()) else 0


def _fast_frames(track: Track, min_step_px: float) -> np.ndarray:
    """Frames whose visible ball is clear of where it is one frame before and after."""
    step = np.linalg.norm(np.diff(track.xy, axis=0), axis=1)
    frames = 1 + np.flatnonzero((step[:-1] >= min_step_px) & (step[1:] >= min_step_px))
    return frames[
        (track.state[frames] == State.VISIBLE) & (frames >= _REACH) & (frames < len(track) - _REACH)
    ]


def _patches(video: Video, track: Track, frames: np.ndarray, radius: int) -> list[np.ndarray]:
    """For each of `frames`, the spot under its label in the frames around it."""
    spots: dict[int, list[np.ndarray]] = {frame: [] for frame in frames}
    start, stop = int(frames[0]) - _REACH, int(frames[-1]) + _REACH + 1
    for now, (_, pixels) in enumerate(video.frames(colour="grey", start=start, stop=stop), start):
        for frame in frames[np.abs(frames - now) <= _REACH]:
            x, y = np.clip(track.xy[frame].round().astype(int), radius, np.subtract(video.size, 1))
            spots[frame].append(pixels[y - radius : y + radius + 1, x - radius : x + radius + 1].copy())
    return [np.stack(patches) for patches in spots.values()]
