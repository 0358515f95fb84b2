"""Place a tracked ball again on a small crop at the source's resolution."""

from collections import deque
from collections.abc import Iterable

import cv2
import numpy as np

from data.geometry import reference_scale
from data.shots import median
from data.track import State, Track
from data.video import Frame

_PAST_FRAMES = 7
_REACH = 12
_TRUSTED_SHIFT = 2.0
"""Both in a picture 512 pixels long."""
_LEAST_CONTRAST = 12


def _centroid(change: np.ndarray, at: np.ndarray, near: float) -> np.ndarray | None:
    """Of the changed patch at `at`. None if it is faint, or runs into something larger such as a player."""
    y, x = np.indices(change.shape)
    close = change * (np.hypot(x - at[0], y - at[1]) <= near)
    if (peak := close.max()) < _LEAST_CONTRAST:
        return None
    patches = cv2.connectedComponents((change > 0.3 * peak).astype(np.uint8))[1]
    patch = patches == patches.flat[close.argmax()]
    if patch[[0, -1]].any() or patch[:, [0, -1]].any():
        return None
    # A ball is lit from one side, so its brighter half must not count for more.
    weight = (change - 0.3 * peak).clip(0, 0.2 * peak) * patch
    return np.array([(weight * x).sum(), (weight * y).sum()]) / weight.sum()


def refined(track: Track, frames: Iterable[Frame]) -> Track:
    """`frames` are grey, at the track's size. Only earlier frames are used, and a doubtful ball stays put."""
    better, scale = track[:], 1 / reference_scale(track.size)
    past: deque[np.ndarray] = deque(maxlen=_PAST_FRAMES)
    for xy, state, frame in zip(better.xy, better.state, frames, strict=True):
        if len(past) > 2 and state in (State.VISIBLE, State.PARTLY_HIDDEN):
            (left, top), (right, bottom) = (
                (xy + side * _REACH * scale).clip(0).astype(int) for side in (-1, 1)
            )
            now, *before = (picture[top:bottom, left:right, 0] for picture in (frame.pixels, *past))
            change = cv2.GaussianBlur(cv2.absdiff(now, median(before)).astype(np.float32), (3, 3), 0)
            centre = _centroid(change, at := xy - (left, top), _TRUSTED_SHIFT * scale)
            if centre is not None and np.linalg.norm(centre - at) <= _TRUSTED_SHIFT * scale:
                xy += centre - at
        past.append(frame.pixels)
    return better
