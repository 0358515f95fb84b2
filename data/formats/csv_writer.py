"""Writes CSV that starts with TrackNet's or BlurBall's columns. Ours follow, so that nothing is lost."""

import csv
import math
from collections.abc import Iterator
from typing import TextIO

from data.formats.builder import written_origins
from data.track import State, Track

_TRACKNET = ("Frame", "Visibility", "X", "Y")
_OURS = ("State", "Origin", "Confidence", "Time", "Uncertainty")
_CONVENTIONS = ("Streak", "AbsentIncludesHidden")
_COLUMNS = (*_TRACKNET, *_OURS, "HalfLength", "Angle", *_CONVENTIONS)
_ROWS_AT_ONCE = 4096

Row = dict[str, object]


def write_csv(track: Track, file: TextIO, video_name: str) -> None:
    """One row a frame. Visibility, X and Y are empty where the frame is unknown."""
    _write(file, _COLUMNS, _rows(track))


def write_tracknet(track: Track, file: TextIO, video_name: str) -> None:
    """Leaves unknown frames out, because TrackNet's own loader reads empty cells as "no ball"."""
    _write(file, _COLUMNS, _labelled_rows(track))


def write_blurball(track: Track, file: TextIO, video_name: str) -> None:
    def with_streak(row: Row) -> Row:
        streak = (row["Angle"], row["HalfLength"]) if row["Visibility"] else (0, 0)
        return row | dict(zip(("theta", "l"), streak, strict=True))

    _write(file, (*_TRACKNET, "theta", "l", *_OURS, *_CONVENTIONS), map(with_streak, _labelled_rows(track)))


def _write(file: TextIO, columns: tuple[str, ...], rows: Iterator[Row]) -> None:
    writer = csv.writer(file, lineterminator="\n")
    writer.writerow(columns)
    writer.writerows([row[column] for column in columns] for row in rows)


def _labelled_rows(track: Track) -> Iterator[Row]:
    return (row for row in _rows(track) if row["Visibility"] != "")


def _rows(track: Track) -> Iterator[Row]:
    state_names = [state.name.lower() for state in State]
    conventions = track.streak, int(track.absent_includes_hidden)
    for start in range(0, len(track), _ROWS_AT_ONCE):
        part = track[start : start + _ROWS_AT_ONCE]
        measures = part.confidence, part.time, part.uncertainty, part.half_length, part.angle
        columns = (column.tolist() for column in (part.state, written_origins(part), *part.xy.T, *measures))
        for frame, (state, origin, x, y, *values) in enumerate(zip(*columns, strict=True), start):
            ball: tuple[object, ...] = (1, round(x, 4), round(y, 4))
            if math.isnan(x):
                ball = ("", "", "") if state == State.UNKNOWN else (0, 0, 0)
            numbers = ("" if math.isnan(value) else round(value, 6) for value in values)
            cells = frame, *ball, state_names[state], as_text(origin), *numbers, *conventions
            yield dict(zip(_COLUMNS, cells, strict=True))


def as_text(cell: str) -> str:
    """A leading apostrophe keeps spreadsheets from running a cell as a formula."""
    return f"'{cell}" if cell.startswith(("=", "+", "-", "@", "\t", "\r", "'")) else cell
