"""Reads every CSV form: ours, TrackNet's two, RacketVision's, BlurBall's and TTA's older one."""

import json
import math
from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from data.formats.builder import MODEL, TrackBuilder, state_named
from data.formats.table import Row, Table, column_key
from data.geometry import Streak
from data.track import FILLED, FUSED, HUMAN, SIMULATED, State

_BALL_OR_NONE = {0: State.ABSENT, 1: State.VISIBLE}
_MEASURE_OF_COLUMN = {
    "confidence": "confidence",
    "uncertainty": "uncertainty",
    "halflength": "half_length",
    "angle": "angle",
    "l": "half_length",
    "theta": "angle",
}


@dataclass(frozen=True)
class _Form:
    headings: str
    """The columns that mark the form: the frame, the visibility code, then the position."""
    streak: Streak
    absent_includes_hidden: bool = True
    fractions: bool = False
    states: Mapping[int, State] = field(default_factory=lambda: _BALL_OR_NONE)

    @property
    def columns(self) -> list[str]:
        return [column_key(heading) for heading in self.headings.split(",")]


_BLURBALL = _Form("Frame,Visibility,X,Y,theta,l", "centre")
_SHUTTLECOCK = _Form("Frame,Visibility,X,Y", "leading")
_TENNIS = _Form(
    "file name,visibility,x-coordinate,y-coordinate",
    "leading",
    absent_includes_hidden=False,
    # Code 2 is hard to see, with nothing in the way.
    states={**_BALL_OR_NONE, 2: State.VISIBLE, 3: State.HIDDEN},
)
_TTA = _Form(
    "img,visibility,kp-1",
    "centre",
    absent_includes_hidden=False,
    states={**_BALL_OR_NONE, 2: State.PARTLY_HIDDEN, 3: State.HIDDEN},
)
_FORMS = (
    _BLURBALL,
    _SHUTTLECOCK,
    _Form("Frame,Ball,x,y", "centre", fractions=True),
    _Form("frame_num,visible,x,y", "leading", fractions=True),
    _TENNIS,
    _TTA,
)


def read(text: str, builder: TrackBuilder) -> None:
    try:
        table = Table(text, lambda columns: _form_of(columns) is not None)
    except LookupError:
        known = "; ".join(form.headings for form in _FORMS)
        raise ValueError(f"no line is a known header. These are: {known}") from None
    form = _form_of(set(table.columns))
    assert form
    builder.set_conventions(form.streak, form.absent_includes_hidden)
    columns, origin = form.columns, _default_origin(text, table, form, builder)
    try:
        for row in table.rows(columns):
            if form is _TTA:
                _read_tta_row(row, builder)
            else:
                _read_row(row, columns, origin, table, form, builder)
    except Exception:
        builder.where = f"line {table.line}"
        raise
    xy = builder.track.xy[builder.track.has_ball]
    if not form.fractions and "state" not in table.columns and np.any(xy % 1) and xy.max() <= 1:
        raise ValueError("all positions lie between 0 and 1; for fractions, use the header Frame,Ball,x,y")


def _form_of(columns: set[str]) -> _Form | None:
    return next((form for form in _FORMS if columns.issuperset(form.columns)), None)


def _default_origin(text: str, table: Table, form: _Form, builder: TrackBuilder) -> str:
    """Who made the rows that do not say."""
    if "origin" in table.columns:
        return HUMAN
    folders = builder.path.absolute().parts[-4:-1]
    if "interp_ball" in folders:
        return FILLED
    is_blurball_output = form is _BLURBALL and (
        table.headings == ["Frame", "X", "Y", "Visibility", "L", "Theta"]
        or builder.path.stem.lower() == "traj"
        or "-inf" in text.lower()
    )
    return MODEL if is_blurball_output or "pred_ball" in folders or "confidence" in table.columns else HUMAN


def _read_row(
    row: Row, columns: list[str], origin: str, table: Table, form: _Form, builder: TrackBuilder
) -> None:
    frame_cell, code, x_cell, y_cell = (row[column] for column in columns[:4])
    frame = builder.frame_of_image(frame_cell) if form is _TENNIS else table.integer(frame_cell, "frame")
    x, y = table.number(x_cell), table.number(y_cell)
    if code:
        code = {"true": "1", "false": "0"}.get(code.lower(), code)
        state = _state_of(table.integer(code, "visibility"), form)
    elif x_cell or y_cell:
        raise ValueError("a position is given but the visibility is empty")
    else:
        state = State.UNKNOWN
    xy = None if state in (State.UNKNOWN, State.ABSENT) or math.isnan(x + y) else (x, y)
    if xy and form.fractions:
        if max(xy) > 1:
            raise ValueError(
                f"({x:g}, {y:g}) is outside the picture: under this header, x and y are fractions"
            )
        xy = builder.from_fractions(x, y)
    if row.get("state"):
        state = _refined(state, state_named(row["state"]), xy is not None)
    if stated := row.get("origin", "").removeprefix("'"):
        origin = stated.lower() if stated.lower() in (HUMAN, SIMULATED, FUSED, FILLED) else stated
    elif state == State.UNKNOWN:
        origin = ""
    measures = {name: table.number(row[key]) for key, name in _MEASURE_OF_COLUMN.items() if row.get(key)}
    if form is _BLURBALL and xy is None:  # zeros stand in for the streak of no ball
        measures.update(half_length=math.nan, angle=math.nan)
    if "angle" in measures:
        measures["angle"] %= 180
    builder.set_conventions(row.get("streak"), row.get("absentincludeshidden"))
    builder.add(frame, state, xy, origin, **measures)


def _state_of(code: int, form: _Form) -> State:
    if code not in form.states:
        raise ValueError(f"the visibility is {code}; under this header it is one of {list(form.states)}")
    return form.states[code]


def _refined(coded: State, stated: State, has_position: bool) -> State:
    """Our State column says more than Visibility, but an edit to only one of them must not be lost."""
    if has_position:
        agrees = stated not in (State.UNKNOWN, State.ABSENT)
    else:
        agrees = stated == coded or (stated, coded) == (State.HIDDEN, State.ABSENT)
    if not agrees:
        raise ValueError(
            f"Visibility contradicts the State {stated.name.lower()!r}; change or empty the State"
        )
    return stated


def _read_tta_row(row: Row, builder: TrackBuilder) -> None:
    frame = builder.frame_of_image(row["img"])
    point = json.loads(row["kp1"])[0] if row["kp1"] else None
    state = _state_of(int(row["visibility"][0]), _TTA) if row["visibility"] else State.VISIBLE
    if point is None or state == State.ABSENT:
        builder.add(frame, State.HIDDEN if state == State.HIDDEN else State.ABSENT)
    else:
        builder.add(frame, state, builder.from_fractions(point["x"] / 100, point["y"] / 100))
