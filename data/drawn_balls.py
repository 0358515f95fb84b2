"""Draw a flying ball into real frames: the only lesson there is when nothing has been labelled."""

import numpy as np

from data.simulator.paint import blend, streak_opacity

_COLOURS = np.array([(255, 255, 255), (255, 255, 255), (235, 250, 120), (255, 170, 60)], float)
_SPEED = (1.0, 25.0)
_RADIUS = (0.6, 2.2)
_REPEAT_SHARE = 0.4
_HIT_SHARE = 0.15


def _flight(rng: np.random.Generator, frames: int, place: int) -> np.ndarray:
    """Offsets from the ball's position in frame `place`, as complex numbers."""
    velocity = np.exp(rng.uniform(*np.log(_SPEED)) + 2j * np.pi * rng.random())
    steps = velocity * np.exp(
        complex(rng.normal(-0.05, 0.08), rng.normal(0, 0.05)) * (np.arange(frames) - place)
    )
    steps = steps + 1j * rng.uniform(0, 0.5) * (np.arange(frames) - place)
    if rng.random() < _HIT_SHARE:
        steps[rng.integers(frames) :] *= np.exp(complex(rng.normal(0, 0.5), rng.uniform(1.5, 4.8)))
    return np.cumsum(steps) - np.cumsum(steps)[place]


def draw_flight(frames_THWC: np.ndarray, place: int, at: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Paint in place, with the ball at `at` in frame `place`. Returns each frame's x and y."""
    count, height, width, channels = frames_THWC.shape
    offsets, moment = _flight(rng, count + 1, place), np.arange(count)
    if rng.random() < _REPEAT_SHARE:
        moment[rng.integers(1, count + 3) :] -= 1
    xy = np.c_[offsets.real, offsets.imag]
    xy, motion = xy[moment] - xy[moment[place]] + at, np.gradient(xy, axis=0)[moment]
    colour = _COLOURS[rng.integers(len(_COLOURS))] * rng.uniform(0.75, 1)
    colour = colour if channels == 3 else colour.mean(keepdims=True)
    radius, shutter, strength = rng.uniform(*_RADIUS), rng.uniform(0.05, 0.5), rng.uniform(0.6, 1)
    for frame, centre, step in zip(frames_THWC, xy, motion, strict=True):
        path = centre + np.linspace(-0.5, 0.5, 9)[:, None] * step * shutter
        left, top = np.maximum(path.min(0) - 3, 0).astype(int)
        right, bottom = np.minimum(path.max(0) + 4, (width, height)).astype(int)
        if left < right and top < bottom:
            around = np.s_[top:bottom, left:right]
            blend(frame[around], streak_opacity(path, radius, around) * strength, colour)
    return xy
