"""Label Studio's JSON export. Reads video boxes and image points or boxes; writes one video task."""

import json
from collections.abc import Iterator
from itertools import groupby
from pathlib import PurePosixPath
from typing import Any, TextIO
from urllib.parse import unquote

import numpy as np

from data.formats.builder import MODEL, TrackBuilder, ball_labels, state_named, written_origins
from data.image_folder import IMAGE_CODECS
from data.track import FILLED, HUMAN, State, Track

Json = dict[str, Any]

_REGIONS = ("videorectangle", "keypointlabels", "rectanglelabels")
_BOX_PX = 12
_FRAME_COUNT_SLACK = 2


def read(tasks: list[Json], builder: TrackBuilder) -> None:
    if videos := [task for task in tasks if not _is_image(address_of(task))]:
        tasks = [_task_of_video(videos, builder)]
    answers = [(task, *answer) for task in tasks if (answer := _answer(task))]
    balls = ball_labels(label_of(region) for _, regions, _ in answers for region in regions)
    builder.set_conventions(absent_includes_hidden=True)
    for task, regions, origin in answers:
        regions = [region for region in regions if label_of(region) in balls]
        (_read_video if videos else _read_image)(task, regions, origin, builder)


def address_of(task: Json) -> str:
    data = task["data"]
    named = (data[key] for key in ("video", "video_url", "image", "img") if key in data)
    address = next(named, None) or next((value for value in data.values() if isinstance(value, str)), "")
    # Local files are served as `/data/local-files/?d=<path>`; other queries hold signatures.
    return unquote(address.split("?d=")[-1].split("?")[0])


def _is_image(address: str) -> bool:
    return PurePosixPath(address).suffix.lower() in IMAGE_CODECS


def _task_of_video(tasks: list[Json], builder: TrackBuilder) -> Json:
    name = builder.video.path.name
    # An upload's name gains a prefix and a dash.
    ours = [
        task for task in tasks if len(tasks) == 1 or f"/{address_of(task)}".endswith((f"/{name}", f"-{name}"))
    ]
    if len(ours) != 1:
        raise ValueError(f"{len(ours)} of its {len(tasks)} tasks are for {name}; exactly one must be")
    return ours[0]


def submitted(task: Json) -> list[Json]:
    """The one annotation that counts, or none."""
    done = [answer for answer in task.get("annotations", []) if not answer.get("was_cancelled")]
    done = [answer for answer in done if answer.get("ground_truth")] or done
    if len(done) > 1:
        raise ValueError(
            f"task {task.get('id')} has {len(done)} annotations; keep one or mark it ground truth"
        )
    return done


def _answer(task: Json) -> tuple[list[Json], str] | None:
    """A task's regions and who drew them, or None if nobody has."""
    done = submitted(task)
    # Some exports list only the predictions' ids.
    answers = done or [answer for answer in task.get("predictions", []) if isinstance(answer, dict)]
    if not answers:
        return None
    return [
        region for region in answers[-1]["result"] if region["type"] in _REGIONS
    ], HUMAN if done else MODEL


def label_of(region: Json) -> str:
    return (region["value"].get("labels") or region["value"].get(region["type"]) or ["ball"])[0]


def _origin(region: Json, default: str) -> str:
    return MODEL if region.get("origin") == "prediction" else default


def centre_of(shape: Json, is_box: bool = True) -> np.ndarray:
    """As fractions of the picture. A box's x and y are its top-left corner."""
    size = (shape["width"], shape["height"]) if is_box else (0, 0)
    return np.array([float(shape["x"]) + size[0] / 2, float(shape["y"]) + size[1] / 2]) / 100


def _read_image(task: Json, regions: list[Json], origin: str, builder: TrackBuilder) -> None:
    builder.where = f"task {task.get('id')}"
    frame = builder.frame_of_image(address_of(task))
    if not regions:
        builder.add(frame, State.ABSENT, origin=origin)
    for region in regions:
        xy = builder.from_fractions(*centre_of(region["value"], region["type"] != "keypointlabels"))
        builder.add(frame, State.VISIBLE, xy, _origin(region, origin))


def _read_video(task: Json, regions: list[Json], origin: str, builder: TrackBuilder) -> None:
    frames = len(builder.track)
    for region in regions:
        counted = region["value"].get("framesCount", frames)
        if abs(counted - frames) > _FRAME_COUNT_SLACK:
            raise ValueError(
                f"it counts {counted} frames, but {builder.video.path} has {frames}; "
                f"the labelling setup's frameRate must be the video's {builder.video.fps:g}"
            )
        for frame, centre, is_key in _boxes(region["value"]["sequence"], builder):
            xy = builder.from_fractions(*centre)
            builder.add(frame, State.VISIBLE, xy, _origin(region, origin) if is_key else FILLED)
    empty = ~builder.track.has_ball
    builder.track.state[empty], builder.track.origin[empty] = State.ABSENT, origin
    if notes := task["data"].get("balldistill"):
        _restore(notes, builder)


def _boxes(sequence: list[Json], builder: TrackBuilder) -> Iterator[tuple[int, np.ndarray, bool]]:
    """Each frame that a region covers, its centre, and whether that is a keyframe."""
    keys = sorted(sequence, key=lambda key: key["frame"])
    for key, following in zip(keys, [*keys[1:], None], strict=False):
        builder.where = f"keyframe {key['frame']}"
        start, centre = int(key["frame"]) - 1, centre_of(key)
        yield start, centre, True
        if key.get("enabled", True):
            stop = int(following["frame"]) - 1 if following else len(builder.track)
            travel = centre_of(following or key) - centre
            for frame in range(start + 1, stop):
                yield frame, centre + travel * (frame - start) / (stop - start), False


def _restore(notes: Json, builder: TrackBuilder) -> None:
    """Take back what `write` noted, except where a box has since been added or removed."""
    builder.where = "data.balldistill"
    builder.set_conventions(notes["streak"], notes["absent_includes_hidden"])
    track, has_box = builder.track, builder.track.has_ball
    for start, stop, had_box, state, origin in notes["runs"]:
        builder.check_frame(start)
        builder.check_frame(stop - 1)
        if state_named(state) != State.HIDDEN and (state_named(state) > State.ABSENT) != bool(had_box):
            raise ValueError(
                f"frames {start} to {stop - 1} are {state}, but {'have a' if had_box else 'have no'} box"
            )
        same = start + np.flatnonzero(has_box[start:stop] == had_box)
        track.state[same], track.origin[same] = state_named(state), str(origin)


def write(track: Track, file: TextIO, video_name: str) -> None:
    """The format cannot tell unknown from absent, nor a model from a person, so the task's data does."""
    has_ball = track.has_ball
    runs, start = [], 0
    rows = zip(has_ball.tolist(), track.state.tolist(), written_origins(track), strict=True)
    for (had_box, state, origin), run in groupby(rows):
        stop = start + len(list(run))
        runs.append([start, stop, had_box, State(state).name.lower(), origin])
        start = stop
    box = 100 * _BOX_PX / np.array(track.size)
    corners = 100 * track.xy / track.size - box / 2
    continues = np.r_[has_ball[1:], False]
    sequence = [
        {
            "frame": frame + 1,
            "time": float(track.time[frame]),
            "enabled": bool(continues[frame]),
            "rotation": 0,
            **dict(zip(("x", "y", "width", "height"), (*corners[frame], *box), strict=True)),
        }
        for frame in np.flatnonzero(has_ball).tolist()
    ]
    value = {"labels": ["ball"], "framesCount": len(track), "sequence": sequence}
    region = {"id": "ball", "type": "videorectangle", "from_name": "box", "to_name": "video", "value": value}
    notes = {"streak": track.streak, "absent_includes_hidden": track.absent_includes_hidden, "runs": runs}
    by_people = track.is_truth[track.state != State.UNKNOWN].all()
    task = {
        "data": {"video": video_name, "balldistill": notes},
        "annotations" if by_people else "predictions": [{"result": [region] if sequence else []}],
    }
    json.dump([task], file)
    file.write("\n")
