"""A tracker's few best guesses for each frame, before any of them is chosen."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from data.files import atomic
from data.geometry import Size, Streak, reference_scale, rescale, streak_polar, streak_vector
from data.region import Region, inside
from data.track import State, Track

SAME_BALL = 4.0
"""Candidates this near to each other are one ball."""
_ARRAYS = ("xy", "score", "streak", "cut", "repeat")
_FLOOR = 1e-3


def log_odds(probability: np.ndarray | float) -> np.ndarray:
    clipped = np.clip(probability, _FLOOR, 1 - _FLOOR)
    return np.log(clipped / (1 - clipped))


@dataclass(eq=False)
class Candidates:
    """N frames with K slots each, strongest first. An unused slot scores 0."""

    size: Size
    xy: np.ndarray
    score: np.ndarray
    streak: np.ndarray
    """(N, K, 2), from the streak's centre to one end, or NaN."""
    cut: np.ndarray
    """Frames that open a new shot."""
    repeat: np.ndarray
    """Frames that copy the one before."""
    point: Streak = "centre"
    """Where on a streak `xy` lies."""

    @classmethod
    def empty(cls, frames: int, slots: int, size: Size) -> Self:
        pairs, flags = np.zeros((frames, slots, 2), np.float32), np.zeros(frames, bool)
        score = np.zeros((frames, slots), np.float32)
        return cls(size, pairs, score, pairs + np.nan, flags, flags.copy())

    @classmethod
    def from_track(cls, track: Track) -> Self:
        found = replace(cls.empty(len(track), 1, track.size), point=track.streak)
        found.xy[:, 0] = np.nan_to_num(track.xy)
        found.score[:, 0] = np.nan_to_num(track.confidence, nan=0.9) * track.has_ball
        found.streak[:, 0] = streak_vector(track.half_length, track.angle)
        return found

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        arrays: dict[str, Any] = {name: np.concatenate([getattr(p, name) for p in parts]) for name in _ARRAYS}
        return replace(parts[0], **arrays)

    def __len__(self) -> int:
        return len(self.score)

    def __getitem__(self, rows: slice | np.ndarray) -> Self:
        return replace(self, **{name: getattr(self, name)[rows].copy() for name in _ARRAYS})

    def __setitem__(self, rows: slice | np.ndarray, other: Self) -> None:
        for name in _ARRAYS:
            getattr(self, name)[rows] = getattr(other, name)

    @property
    def reference_xy(self) -> np.ndarray:
        return self.xy * reference_scale(self.size)

    def resized(self, size: Size) -> Self:
        xy, streak = rescale(self.xy, self.size, size), self.streak * np.divide(size, self.size)
        return replace(self, size=size, xy=xy.astype(np.float32), streak=streak.astype(np.float32))

    def within(self, region: Region | None) -> Self:
        return replace(self, score=self.score * inside(region, self.xy, self.size)) if region else self

    def to_track(self, probability: np.ndarray, time: np.ndarray, origin: str) -> Track:
        """Take each frame's likeliest outcome. `probability` is (N, K + 1), with "no ball" last."""
        track = replace(Track.unknown(time, self.size), streak=self.point, absent_includes_hidden=True)
        choice = probability.argmax(1)
        rows = np.flatnonzero(choice < self.score.shape[1])
        track.state[:], track.origin[:], track.confidence[:] = State.ABSENT, origin, probability.max(1)
        track.state[rows] = State.VISIBLE
        track.xy[rows] = self.xy[rows, choice[rows]].clip(0, np.subtract(self.size, 1))
        track.half_length[rows], track.angle[rows] = streak_polar(self.streak[rows, choice[rows]])
        return track

    def to_bytes(self) -> bytes:
        flat = {name: getattr(self, name).reshape(len(self), -1) for name in _ARRAYS}
        columns = {name: pa.FixedSizeListArray.from_arrays(a.ravel(), a.shape[1]) for name, a in flat.items()}
        header = {"balldistill.candidates": json.dumps({"size": self.size, "point": self.point})}
        pq.write_table(pa.table(columns, metadata=header), file := pa.BufferOutputStream())
        return file.getvalue().to_pybytes()

    def save(self, path: Path) -> None:
        with atomic(path) as scratch:
            scratch.write_bytes(self.to_bytes())

    @classmethod
    def load(cls, path: Path) -> Self:
        return cls.from_bytes(path.read_bytes())

    @classmethod
    def from_bytes(cls, content: bytes) -> Self:
        table = pq.ParquetFile(pa.BufferReader(content)).read()
        header = json.loads(table.schema.metadata[b"balldistill.candidates"])
        found = cls.empty(len(table), table.schema.field("score").type.list_size, tuple(header["size"]))
        for name in _ARRAYS:
            array = getattr(found, name)
            array[:] = table[name].combine_chunks().flatten().to_numpy(False).reshape(array.shape)
        return replace(found, point=header["point"])
