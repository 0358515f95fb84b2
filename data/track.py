"""`Track`: the one type for human labels, teachers' answers, fused labels and students' answers."""

import json
from dataclasses import dataclass, replace
from enum import IntEnum
from pathlib import Path
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from data.errors import InputError
from data.files import atomic
from data.geometry import Size, Streak, rescale, rescale_streak

FORMAT_VERSION = 1

HUMAN = "human"
SIMULATED = "simulated"
FUSED = "fused"
FILLED = "filled"


class State(IntEnum):
    UNKNOWN = 0
    ABSENT = 1
    VISIBLE = 2
    PARTLY_HIDDEN = 3
    HIDDEN = 4


MEASURES = ("confidence", "uncertainty", "half_length", "angle")
_ARRAYS = ("time", "xy", "state", "origin", *MEASURES)
_STATE_NAMES = [state.name.lower() for state in State]
_UNREADABLE = (OSError, LookupError, ValueError, TypeError, RecursionError, pa.ArrowException)


@dataclass(eq=False)
class Track:
    """One row a decoded frame, in display order. Whatever is not known is NaN."""

    size: Size
    time: np.ndarray
    """Seconds since the first frame."""
    xy: np.ndarray
    """(frames, 2) pixels of the displayed picture. A hidden ball may have a position or none."""
    state: np.ndarray
    origin: np.ndarray
    """`human`, `simulated`, `fused`, `filled`, `teacher:<name>`, `student:<name>`, `model`, or empty."""
    confidence: np.ndarray
    """The probability that the row is right."""
    uncertainty: np.ndarray
    """The standard deviation of the position, in pixels."""
    half_length: np.ndarray
    """Half the length of the blur streak, in pixels."""
    angle: np.ndarray
    """The streak's direction in degrees, from +x towards +y, modulo 180."""
    streak: Streak = "centre"
    """Where on a blur streak `xy` lies."""
    absent_includes_hidden: bool = False
    """Whether the source says "no ball" for a ball that is only hidden."""

    @classmethod
    def unknown(cls, time: np.ndarray, size: Size) -> Self:
        """A track that says nothing yet about any frame."""
        n = len(time)
        return cls(
            size=size,
            time=np.array(time, np.float64),
            xy=np.full((n, 2), np.nan),
            state=np.full(n, State.UNKNOWN, np.uint8),
            origin=np.full(n, "", object),
            **{name: np.full(n, np.nan) for name in MEASURES},  # type: ignore[arg-type]
        )

    def __len__(self) -> int:
        return len(self.time)

    def __getitem__(self, rows: slice | np.ndarray) -> Self:
        """A copy of some rows."""
        return replace(self, **{name: getattr(self, name)[rows].copy() for name in _ARRAYS})

    def __setitem__(self, rows: slice | np.ndarray, other: "Track") -> None:
        for name in _ARRAYS[1:]:
            getattr(self, name)[rows] = getattr(other, name)

    @property
    def has_ball(self) -> np.ndarray:
        """Rows that give a position."""
        return ~np.isnan(self.xy[:, 0])

    @property
    def known(self) -> np.ndarray:
        """Rows that can be taught or scored: a position, or a definite "no ball"."""
        return self.has_ball | (self.state == State.ABSENT)

    @property
    def is_truth(self) -> np.ndarray:
        """Rows that no model made."""
        return (self.origin == HUMAN) | (self.origin == SIMULATED)

    @property
    def is_lone_label(self) -> np.ndarray:
        """Frames that a person labelled without either neighbour, as in a review."""
        return self.is_truth & (np.convolve(self.is_truth, np.ones(3))[1:-1] == 1)

    def overlaid(self, other: "Track", rows: np.ndarray) -> Self:
        """A copy in which `other` replaces the masked rows."""
        merged = self[:]
        merged[rows] = other[rows]
        return merged

    def only(self, rows: np.ndarray) -> Self:
        """A copy in which all but the masked rows are unknown."""
        return self.overlaid(Track.unknown(self.time, self.size), ~rows)

    def resized(self, size: Size) -> Self:
        """The same track in a picture stretched to `size`."""
        track = self[:]
        track.size, track.xy = size, rescale(self.xy, self.size, size)
        track.half_length, track.angle = rescale_streak(self.half_length, self.angle, self.size, size)
        track.uncertainty *= np.sqrt(np.prod(np.divide(size, self.size)))
        return track

    def to_arrow(self) -> pa.Table:
        header = {
            "version": FORMAT_VERSION,
            "size": [int(side) for side in self.size],
            "streak": self.streak,
            "absent_includes_hidden": self.absent_includes_hidden,
        }
        columns = {
            "frame": np.arange(len(self)),
            "time": self.time,
            "x": self.xy[:, 0],
            "y": self.xy[:, 1],
            "state": pa.array(_STATE_NAMES).take(self.state),
            **{name: getattr(self, name) for name in MEASURES},
            "origin": pa.array(self.origin, pa.string()),
        }
        return pa.table(columns, metadata={"balldistill.track": json.dumps(header)})

    def save(self, path: Path, **more_columns: np.ndarray) -> None:
        table = self.to_arrow()
        for name, values in more_columns.items():
            table = table.append_column(name, pa.array(values))
        with atomic(path) as scratch:
            pq.write_table(table, scratch)

    @classmethod
    def load(cls, path: Path) -> Self:
        try:
            table = pq.ParquetFile(path).read()
            header = json.loads((table.schema.metadata or {})[b"balldistill.track"])
            if header["version"] > FORMAT_VERSION:
                raise InputError(f"{path}: track format {header['version']} needs a newer balldistill")
            column = {name: table[name].to_numpy().copy() for name in table.column_names}
            return cls(
                size=(header["size"][0], header["size"][1]),
                time=column["time"],
                xy=np.stack([column["x"], column["y"]], axis=1),
                state=np.array([_STATE_NAMES.index(name) for name in column["state"]], np.uint8),
                origin=column["origin"],
                streak=header["streak"],
                absent_includes_hidden=header["absent_includes_hidden"],
                **{name: column[name] for name in MEASURES},
            )
        except _UNREADABLE as error:
            raise InputError(f"{path}: not a balldistill track ({error})") from error


def load_column(path: Path, name: str) -> np.ndarray:
    """One of the further columns that a track was saved with."""
    return pq.ParquetFile(path).read([name])[0].to_numpy()
