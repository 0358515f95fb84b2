"""Collects one file's labels into a `Track`, with the checks that every format shares."""

import math
import re
from collections import Counter
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path, PureWindowsPath

import numpy as np

from data.errors import InputError
from data.geometry import Size, rescale
from data.track import HUMAN, SIMULATED, State, Track
from data.video import Video

MODEL = "model"
"""The origin of a model's output that does not say which model made it."""

Point = tuple[float, float]

_POSITIONLESS = (State.UNKNOWN, State.ABSENT, State.HIDDEN)


class TrackBuilder:
    """Readers keep `where` up to date and raise ValueError, so that each message names its place."""

    def __init__(self, path: Path, video: Video) -> None:
        self.path, self.video = path, video
        self.track = Track.unknown(video.times, video.size)
        self.where = ""
        self._labelled_size = video.size

    def error(self, cause: str) -> InputError:
        return InputError(f"{self.path}{', ' if self.where else ''}{self.where}: {cause}")

    def add(
        self, frame: int, state: State, xy: Point | None = None, origin: str = HUMAN, **measures: float
    ) -> None:
        track = self.track
        self.check_frame(frame)
        if xy is None and state not in _POSITIONLESS:
            raise ValueError("a ball is marked but has no position")
        if xy is not None:
            xy = self._placed(xy, origin)
        if track.state[frame] != State.UNKNOWN and (
            track.state[frame] != state or (xy is not None and tuple(track.xy[frame]) != xy)
        ):
            raise ValueError(f"frame {frame} has two different labels; keep only the ball in play")
        track.state[frame], track.xy[frame], track.origin[frame] = state, xy or math.nan, origin
        for name, value in measures.items():
            getattr(track, name)[frame] = value if math.isfinite(value) else math.nan

    def add_track(self, track: Track) -> None:
        if len(track) != len(self.track):
            raise ValueError(f"it has {len(track)} frames, but {self.video.path} has {len(self.track)}")
        numbers = track.xy, track.confidence, track.uncertainty, track.half_length, track.angle
        if any(column.dtype.kind != "f" for column in numbers) or set(map(type, track.origin)) != {str}:
            raise ValueError("its positions and measures must be floats, and its origins text")
        if np.isinf(track.xy).any() or (track.has_ball & (track.state <= State.ABSENT)).any():
            raise ValueError("it has positions that are infinite, or in frames marked absent or unknown")
        self.set_labelled_size(track.size)
        for frame in np.flatnonzero(track.has_ball & track.is_truth):
            self.where = f"frame {frame}"
            self._placed(tuple(track.xy[frame]), HUMAN)
        time, size = self.track.time, self.track.size
        self.track = track if track.size == size else track.resized(size)
        self.track.time = time

    def check_frame(self, frame: int) -> None:
        if not 0 <= frame < len(self.track):
            raise ValueError(
                f"frame {frame} is {'before the first' if frame < 0 else 'past the last'} frame: "
                f"{self.video.path} has frames 0 to {len(self.track) - 1}"
            )

    def set_labelled_size(self, size: Size) -> None:
        """Positions from now on are in a picture of this size, which must be a scaled copy of the video's."""
        width, height = self.video.size
        if min(size) <= 0 or not math.isclose(size[0] / size[1], width / height, rel_tol=0.01):
            raise ValueError(
                f"it labels a {size[0]}x{size[1]} picture, but {self.video.path} is {width}x{height}"
            )
        self._labelled_size = size

    def set_conventions(self, streak: object = None, absent_includes_hidden: object = None) -> None:
        """Take the conventions that a file states, where it states them."""
        if streak:
            if (name := str(streak).lower()) not in ("centre", "leading"):
                raise ValueError(f"the streak convention is {streak!r}; use centre or leading")
            self.track.streak = "centre" if name == "centre" else "leading"
        if absent_includes_hidden not in (None, ""):
            self.track.absent_includes_hidden = str(absent_includes_hidden).lower() in ("1", "1.0", "true")

    def from_fractions(self, x: float, y: float) -> Point:
        return x * self._labelled_size[0], y * self._labelled_size[1]

    def frame_of_image(self, name: str) -> int:
        """The frame that an image's name or address stands for: its place in a folder, else its number."""
        stem = PureWindowsPath(name).stem
        number = _last_number(stem)
        if self.video.path.is_dir():
            frame = self._images.get(stem, self._images.get(number))
            if frame is None:
                raise ValueError(f"{self.video.path} has no image {name!r}")
            return frame
        if number is None:
            raise ValueError(f"the image name {name!r} holds no frame number")
        return number

    @cached_property
    def _images(self) -> dict[str | int | None, int]:
        numbers = [_last_number(file.stem) for file in self.video.files]
        uses = Counter(numbers)
        by_number = {n: frame for frame, n in enumerate(numbers) if n is not None and uses[n] == 1}
        return {**by_number, **{file.stem: frame for frame, file in enumerate(self.video.files)}}  # type: ignore[dict-item]

    def _placed(self, xy: Point, origin: str) -> Point:
        (x, y), (width, height) = xy, self._labelled_size
        inside = -1 < x <= width and -1 < y <= height
        # A model may follow the ball a little way out of the picture.
        if not inside and (origin in (HUMAN, SIMULATED) or not math.isfinite(x + y)):
            raise ValueError(f"({x:g}, {y:g}) is outside the {width}x{height} picture")
        if self._labelled_size != self.video.size:
            x, y = rescale(np.array(xy), self._labelled_size, self.video.size)
        return x, y


def _last_number(stem: str) -> int | None:
    numbers = re.findall(r"\d+", stem)
    return int(numbers[-1]) if numbers else None


def state_named(name: str) -> State:
    try:
        return State[name.upper()]
    except KeyError:
        raise ValueError(f"{name!r} is no state; use {', '.join(s.name.lower() for s in State)}") from None


def ball_labels(labels: Iterable[str]) -> set[str]:
    """Which of a labelling tool's class names mean the ball. A lone class does, whatever its name."""
    names = set(labels)
    balls = {name for name in names if name.lower() == "ball"} or {
        name for name in names if re.search(r"ball(?!.?(boy|girl|kid))|shuttle", name.lower())
    }
    if len(names) > 1 and not balls:
        raise ValueError(f"none of the labels {sorted(names)} is named ball or shuttle")
    return balls or names


def written_origins(track: Track) -> np.ndarray:
    """No origin in a file means a person, so a label of unstated origin is written as a model's."""
    return np.where((track.origin == "") & (track.state != State.UNKNOWN), MODEL, track.origin)
