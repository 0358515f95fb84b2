"""Draw a flying ball into real frames: the only lesson there is when nothing has been labelled."""

import numpy as np

from data.simulator.paint import blend, streak_opacity

_COLOURS = np.array([(255, 255, 255), (255, 255, 255), (235, 250, 120), (255, 170, 60)], float)
_SPEED, _RADIUS = (1.5, 45.0), (0.6, 3.0)
"""In a picture 512 pixels long. Table tennis at 25 fps reaches both upper ends."""
_SHUTTER = (0.05, 0.7)
_GAMMA = (0.55, 1.0)
"""A camera's curve makes a streak brighter than its share of the exposure."""
_LEAST_CONTRAST = 25
_REPEAT_SHARE = 0.4
_HIT_SHARE = 0.15


def _log_uniform(rng: np.random.Generator, limits: tuple[float, float]) -> float:
    return float(np.exp(rng.uniform(*np.log(limits))))


def _flight(rng: np.random.Generator, frames: int, place: int) -> np.ndarray:
    """Offsets from the ball's position in frame `place`, as complex numbers."""
    velocity = _log_uniform(rng, _SPEED) * np.exp(2j * np.pi * rng.random())
    steps = velocity * np.exp(
        complex(rng.normal(-0.05, 0.08), rng.normal(0, 0.05)) * (np.arange(frames) - place)
    )
    steps = steps + 1j * rng.uniform(0, 0.5) * (np.arange(frames) - place)
    if rng.random() < _HIT_SHARE:
        steps[rng.integers(frames) :] *= np.exp(complex(rng.normal(0, 0.5), rng.uniform(1.5, 4.8)))
    return np.cumsum(steps) - np.cumsum(steps)[place]


def draw_flight(
    frames_THWC: np.ndarray, place: int, at: np.ndarray, zoom: float, rng: np.random.Generator
) -> np.ndarray:
    """Paint in place, with the ball at `at` in frame `place`. Returns each frame's x and y, or NaN.

    `zoom` multiplies its size and speed.
    """
    count, height, width, channels = frames_THWC.shape
    offsets, moment = _flight(rng, count + 1, place) * zoom, np.arange(count)
    if rng.random() < _REPEAT_SHARE:
        moment[rng.integers(1, count + 3) :] -= 1
    xy = np.c_[offsets.real, offsets.imag]
    xy, motion = xy[moment] - xy[moment[place]] + at, np.gradient(xy, axis=0)[moment]
    colour = _COLOURS[rng.integers(len(_COLOURS))] * rng.uniform(0.75, 1)
    colour = colour if channels == 3 else colour.mean(keepdims=True)
    radius, shutter = _log_uniform(rng, _RADIUS) * zoom, rng.uniform(*_SHUTTER)
    strength, gamma = rng.uniform(0.6, 1), rng.uniform(*_GAMMA)
    painted = frames_THWC.copy()
    for frame, centre, step in zip(painted, xy, motion, strict=True):
        instants = 3 + int(np.hypot(*step) * shutter / radius)
        path = centre + np.linspace(-0.5, 0.5, instants)[:, None] * step * shutter
        left, top = np.maximum(path.min(0) - radius - 1, 0).astype(int)
        right, bottom = np.minimum(path.max(0) + radius + 2, (width, height)).astype(int)
        if left < right and top < bottom:
            around = np.s_[top:bottom, left:right]
            blend(frame[around], streak_opacity(path, radius, around) ** gamma * strength, colour)
    # A ball that cannot be seen would teach the network to find one in noise.
    if (painted[place].astype(int) - frames_THWC[place]).max() < _LEAST_CONTRAST:
        return np.full_like(xy, np.nan)
    frames_THWC[:] = painted
    return xy
