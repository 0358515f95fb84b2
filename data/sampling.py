"""Draw training crops: around the ball, around the model's own false peaks, and at random."""

from collections.abc import Iterable
from typing import NamedTuple

import cv2
import numpy as np

from data.augment import Occlude, Smear, relight, transplant
from data.corpus import Corpus
from data.drawn_balls import draw_flight
from data.geometry import reference_scale

_BALL_SHARE = 0.55
_FALSE_PEAK_SHARE = 0.3
DOUBLE_TEMPO_SHARE = 0.15
_ZOOM = (0.8, 1.3)
_BALL_MARGIN = 6
_MAX_SMEAR = 6.0
_HIDDEN = 2
_FLYING_SPEED = 2.0


class Sample(NamedTuple):
    """One window. After the pictures come the fields of `heatmaps.targets.Balls`."""

    pictures: np.ndarray
    xy: np.ndarray
    streak: np.ndarray
    presence: np.ndarray
    spread: np.ndarray
    hiddenness: np.ndarray
    soft: np.ndarray
    weight: np.ndarray


class _Crop(NamedTuple):
    stack: np.ndarray
    rows: np.ndarray
    xy: np.ndarray
    stretch: np.ndarray
    """What the crop multiplies x and y by; x is negative in a mirrored one."""


class Sampler:
    def __init__(
        self,
        corpus: Corpus,
        crop: int | None,
        occlusion: float = 0.0,
        blur: float = 0.0,
        paste: float = 0.0,
        lighting: bool = False,
    ) -> None:
        """`crop` is the side of a sample, or None for whole frames. A corpus with no ball gets drawn ones."""
        self.corpus, self.occlusion, self.blur, self.paste = corpus, occlusion, blur, paste
        self.lighting = lighting
        self.sides = np.array((crop, crop) if crop else corpus.size)
        self.false_peaks = np.empty((0, 3))
        """Row, x and y of places where the model sees a ball that is not there."""
        self.soft = np.zeros(len(corpus.xy), bool)
        self._occlude, self._smear = Occlude(p=1), Smear(p=1)
        flying = (np.linalg.norm(corpus.velocity, axis=1) > _FLYING_SPEED) & (corpus.hiddenness == 0)
        self._flying_rows = corpus.ball_rows[flying[corpus.ball_rows]]
        self.emphasise(np.zeros(len(corpus.xy)))

    def emphasise(self, missed: np.ndarray, boost: float = 1) -> None:
        """Draw balls more often the more the model misses them, from 0 to 1 for each row."""
        weight = self.corpus.sampling_weight * (1 + (boost - 1) * missed * self.corpus.confidence)
        self._ball_odds = np.cumsum(weight[self.corpus.ball_rows])

    def batch(self, seed: int, step: int, slots: Iterable[int]) -> Sample:
        """Each slot has its own random stream, so workers can share a batch in any way."""
        samples = [self.sample(np.random.default_rng([seed, step, slot])) for slot in slots]
        return Sample(*(np.stack(field) for field in zip(*samples, strict=True)))

    def _subject(self, rng: np.random.Generator) -> tuple[int, np.ndarray]:
        corpus, kind = self.corpus, rng.random()
        if not len(corpus.ball_rows):
            kind = _BALL_SHARE + kind * (1 - _BALL_SHARE)
        if kind < _BALL_SHARE:
            row = corpus.ball_rows[np.searchsorted(self._ball_odds, rng.random() * self._ball_odds[-1])]
            return row, corpus.xy[row]
        if kind < _BALL_SHARE + _FALSE_PEAK_SHARE and len(self.false_peaks):
            peak = self.false_peaks[rng.integers(len(self.false_peaks))]
            return int(peak[0]), peak[1:]
        return corpus.rows[rng.integers(len(corpus.rows))], rng.random(2) * corpus.size

    def _cut(self, rng: np.random.Generator, row: int, subject: np.ndarray, place: int) -> _Crop:
        corpus = self.corpus
        rows = corpus.window_rows(row, place, tempo=1 + (rng.random() < DOUBLE_TEMPO_SHARE))
        cut = np.minimum((self.sides / np.exp(rng.uniform(*np.log(_ZOOM)))).round().astype(int), corpus.size)
        corner = subject - _BALL_MARGIN - rng.random(2) * (cut - 2 * _BALL_MARGIN)
        left, top = corner = corner.round().astype(int).clip(0, corpus.size - cut)
        flip = -1 if rng.random() < 0.5 else 1
        pictures = corpus.pictures(rows, np.s_[top : top + cut[1], left : left + cut[0]])
        scaled = [cv2.resize(picture, self.sides.tolist()) for picture in pictures]
        stack = np.stack([cv2.flip(picture, 1) for picture in scaled] if flip < 0 else scaled)
        stretch = self.sides / cut * (flip, 1)
        xy = (corpus.xy[rows] - corner - (cut - 1) / 2) * stretch + (self.sides - 1) / 2
        return _Crop(stack.reshape(*stack.shape[:3], corpus.window.channels), rows, xy, stretch)

    def _with_ball(self, rng: np.random.Generator, scene: _Crop, place: int) -> _Crop:
        """Lift a flying ball from another crop into this one, if it has no ball of its own."""
        if (np.abs(scene.xy - self.sides / 2) < self.sides / 2 + _BALL_MARGIN).all(1).any():
            return scene
        row = self._flying_rows[rng.integers(len(self._flying_rows))]
        donor = self._cut(rng, row, self.corpus.xy[row], place)
        if np.isnan(donor.xy).any():
            return scene
        stack = transplant(donor.stack, donor.xy, scene.stack)
        return scene if stack is None else donor._replace(stack=stack)

    def sample(self, rng: np.random.Generator) -> Sample:
        corpus, window = self.corpus, self.corpus.window
        place = window.answered[rng.integers(len(window.answered))]
        crop = self._cut(rng, *self._subject(rng), place)
        if rng.random() < self.paste and len(self._flying_rows):
            crop = self._with_ball(rng, crop, place)
        stack, rows, xy, stretch = crop
        if not len(corpus.ball_rows) and rng.random() < _BALL_SHARE:
            at = _BALL_MARGIN + rng.random(2) * (self.sides - 2 * _BALL_MARGIN)
            zoom = max(1 / reference_scale(corpus.size), 1)
            xy = draw_flight(stack[-window.frames :], place, at, zoom, rng)
        streak, hiddenness = corpus.streak[rows] * stretch, corpus.hiddenness[rows]
        if rng.random() < self.blur:
            smears = corpus.velocity[rows] * stretch * rng.uniform(0.1, 0.3)
            smears *= _MAX_SMEAR / np.linalg.norm(smears, axis=1, keepdims=True).clip(_MAX_SMEAR)
            stack = self._transform(self._smear, stack, rng, balls=xy, smears=smears)
            streak = np.full_like(streak, np.nan)
        if rng.random() < self.occlusion:
            hide = [] if np.isnan(xy[place, 0]) else np.flatnonzero(rows == rows[place]).tolist()
            stack = self._transform(self._occlude, stack, rng, balls=xy, hide=hide)
            hiddenness[hide] = _HIDDEN

        asked = list(window.answered)
        rows = rows[asked]
        return Sample(
            relight(stack, rng) if self.lighting else stack,
            xy[asked].astype(np.float32),
            streak[asked].astype(np.float32),
            corpus.confidence[rows].astype(np.float32),
            (corpus.uncertainty[rows] * stretch[1]).astype(np.float32),
            hiddenness[asked],
            self.soft[rows],
            corpus.known[rows].astype(np.float32),
        )

    def _transform(
        self, transform: Occlude | Smear, stack: np.ndarray, rng: np.random.Generator, **targets: object
    ) -> np.ndarray:
        pictures, height, width, channels = stack.shape
        first = pictures - self.corpus.window.frames
        frames = [slice(i * channels, (i + 1) * channels) for i in range(first, pictures)]
        transform.random_generator = rng
        image = transform(image=np.concatenate(stack, axis=2), frames=frames, **targets)["image"]
        return image.reshape(height, width, pictures, channels).transpose(2, 0, 1, 3)
