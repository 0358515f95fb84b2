"""TTA's `train.json` and `test.json`, each of which labels several videos."""

from pathlib import PureWindowsPath
from typing import Any

from data.formats.builder import TrackBuilder
from data.track import State

_HIDDEN_STATES = {"V2": State.PARTLY_HIDDEN, "V3": State.HIDDEN}


def video_stem(entry: dict[str, Any]) -> str:
    return PureWindowsPath(entry["video"]).stem


def read(entries: list[dict[str, Any]], builder: TrackBuilder) -> None:
    path = builder.video.path
    ours = [entry for entry in entries if video_stem(entry) in (path.stem, path.name)]
    if not ours:
        raise ValueError(f"it labels {sorted(set(map(video_stem, entries)))[:5]}, but not {path.name}")
    for entry in ours:
        builder.set_labelled_size((int(entry["width"]), int(entry["height"])))
        for ball in entry["ball_pos"]:
            builder.where = f"frame {ball['frame']}"
            frame = builder.frame_of_image(f"{int(ball['frame'])}")
            state = _HIDDEN_STATES.get(ball.get("visibility"), State.VISIBLE)
            if ball["ball_x"] is not None:
                builder.add(frame, state, (float(ball["ball_x"]), float(ball["ball_y"])))
