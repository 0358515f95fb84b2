"""The frames that a network is trained on, with their labels in the network's pixels."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from data.frame_cache import CachedShot
from data.geometry import streak_vector
from data.motion import velocity
from data.track import State, Track
from data.window import Window

_OPEN_SHOTS = 512


@dataclass
class LabelledShot:
    clip: str
    shot: CachedShot
    labels: Track
    """One row for each frame of the shot, context included."""
    sampling_weight: np.ndarray


class Corpus:
    """Flat arrays with one row for each cached frame."""

    def __init__(self, shots: list[LabelledShot], window: Window) -> None:
        self.shots, self.window, self.size = shots, window, shots[0].labels.size
        tracks = [part.labels for part in shots]
        lengths = np.array([len(track) for track in tracks])
        self.starts = np.cumsum(lengths) - lengths
        self.shot_of = np.repeat(np.arange(len(shots)), lengths)

        def column(name: str) -> np.ndarray:
            return np.concatenate([getattr(track, name) for track in tracks])

        self.xy, self.known, self.is_truth = column("xy"), column("known"), column("is_truth")
        self.confidence = np.nan_to_num(column("confidence"), nan=1.0)
        self.uncertainty = np.nan_to_num(column("uncertainty"))
        self.streak = streak_vector(column("half_length"), column("angle"))
        self.velocity = np.nan_to_num(np.concatenate([velocity(track) for track in tracks]))
        self.hiddenness = (column("state").astype(int) - State.VISIBLE).clip(0)
        owned = np.concatenate([np.isin(np.arange(part.shot.frames), part.shot.owned) for part in shots])
        self.sampling_weight = np.concatenate([part.sampling_weight for part in shots]) * (owned & self.known)
        self.rows = np.flatnonzero(self.sampling_weight)
        self.ball_rows = self.rows[~np.isnan(self.xy[self.rows, 0])]
        lone = np.concatenate([track.is_lone_label for track in tracks])
        self._survey_odds = np.where(lone, self.sampling_weight, 1)
        self._open = lru_cache(_OPEN_SHOTS)(lambda number: shots[number].shot.open())

    def name(self, row: int) -> tuple[str, int]:
        """The clip and frame number of a row."""
        number = self.shot_of[row]
        return self.shots[number].clip, int(self.shots[number].shot.first + row - self.starts[number])

    def draw(self, rows: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
        """Up to `count` of `rows` to survey, none twice. Only a lone label is favoured, by its weight.

        Other heavy frames are oversampled already, and their labels are the likeliest to be wrong.
        """
        rows = rng.permutation(rows)
        return rows[np.argsort(np.arange(1, len(rows) + 1) / self._survey_odds[rows])[:count]]

    def window_rows(self, row: int, place: int, tempo: int = 1) -> np.ndarray:
        """The window that has `row` at `place`. At a shot's ends the outermost frame repeats."""
        return self.within_shot(row, (np.arange(self.window.frames) - place) * tempo)

    def within_shot(self, row: int, offsets: np.ndarray | int) -> np.ndarray:
        number = self.shot_of[row]
        first = self.starts[number]
        return np.clip(row + offsets, first, first + self.shots[number].shot.frames - 1)

    def pictures(self, rows: np.ndarray, region: tuple[slice, slice] = np.s_[:, :]) -> list[np.ndarray]:
        """The background, if any, then the frames."""
        number = self.shot_of[rows[0]]
        frames, backgrounds = self._open(number)
        local = rows - self.starts[number]
        behind = [backgrounds[min(local[-1], len(backgrounds) - 1)]] if len(backgrounds) else []
        return [picture[region] for picture in (*behind, *(frames[i] for i in local))]
