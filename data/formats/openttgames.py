"""OpenTTGames' `ball_markup.json`."""

from typing import Any

from data.formats.builder import TrackBuilder
from data.track import State


def read(markup: dict[str, Any], builder: TrackBuilder) -> None:
    builder.set_conventions(absent_includes_hidden=True)
    for frame, ball in markup.items():
        builder.where = f"key {frame!r}"
        if not frame.isdecimal() or not isinstance(ball, dict):
            raise ValueError('expected a frame number with {"x": ..., "y": ...}, as in ball_markup.json')
        xy = float(ball["x"]), float(ball["y"])
        if xy == (-1, -1):
            builder.add(int(frame), State.ABSENT)
        elif -1 not in xy:  # the published files have the odd half-erased label, which stays unknown
            builder.add(int(frame), State.VISIBLE, xy)
