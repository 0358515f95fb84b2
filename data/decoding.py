"""From compressed pictures to upright, scaled arrays: what files, image folders and live sources share."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import dropwhile
from typing import NamedTuple, Self

import av
import numpy as np
from av.video.reformatter import ColorRange, Interpolation, VideoReformatter

from data.errors import InputError
from data.geometry import Size
from data.window import Colour

MAX_SIDE_PX = 8192
ASSUMED_FPS = 30.0
"""For images, and for streams that state no rate."""


class Frame(NamedTuple):
    time: float
    """Seconds since the first frame."""
    pixels: np.ndarray
    """Contiguous uint8: (height, width, 3) in colour, (height, width, 1) in grey."""


@contextmanager
def reading(source: object) -> Iterator[None]:
    """Turn FFmpeg's and the system's errors into one that names the source."""
    try:
        yield
    except (av.InvalidDataError, av.ArgumentError, av.EOFError) as error:
        raise InputError(f"{source}: damaged, cut off or not a video ({error.strerror})") from error
    except (av.FFmpegError, OSError) as error:
        raise InputError(f"{source}: cannot be read ({error.strerror})") from error


def check_size(source: object, size: Size) -> None:
    if max(size) > MAX_SIDE_PX:
        raise InputError(f"{source}: {size[0]}x{size[1]} is past the limit of {MAX_SIDE_PX} pixels a side")


def video_stream(container: av.container.InputContainer, source: object, threads: int = 1) -> av.VideoStream:
    """The first moving picture, which skips cover art."""
    for stream in container.streams.video:
        if stream.codec_context is not None and not stream.disposition & av.stream.Disposition.attached_pic:
            check_size(source, (stream.width, stream.height))
            stream.codec_context.thread_count = threads
            stream.codec_context.thread_type = "AUTO"
            return stream
    raise InputError(f"{source}: holds no video that can be decoded")


def from_first_key(packets: Iterable[av.Packet]) -> Iterator[av.Packet]:
    """Packets before the first key frame refer to pictures that are not there."""
    return dropwhile(lambda packet: not packet.is_keyframe, packets)


def nominal_fps(stream: av.VideoStream) -> float:
    return float(stream.average_rate or stream.guessed_rate or ASSUMED_FPS)


@dataclass(frozen=True)
class Display:
    """How a stored picture is shown: stretched to square pixels, then turned and mirrored."""

    size: Size
    transposed: bool
    step_x: int
    step_y: int

    @classmethod
    def of(cls, picture: av.VideoFrame, sample_aspect: float = 1) -> Self:
        matrix = picture.side_data.get("DISPLAYMATRIX")
        # Shown x is a * x + c * y, and shown y is b * x + d * y.
        a, b, _, c, d = np.frombuffer(bytes(matrix), np.int32)[:5].tolist() if matrix else (1, 0, 0, 0, 1)
        width, height = max(1, round(picture.width * sample_aspect)), picture.height
        if abs(b) > abs(a):
            return cls((height, width), True, -1 if c < 0 else 1, -1 if b < 0 else 1)
        return cls((width, height), False, -1 if a < 0 else 1, -1 if d < 0 else 1)


class Scaler:
    """Converts and scales in one pass of swscale, whose filters are built once."""

    def __init__(self, display: Display, size: Size | None, colour: Colour) -> None:
        width, height = size or display.size
        self._stored_size = (height, width) if display.transposed else (width, height)
        self._display = display
        # For "gray", swscale reads the luma plane alone.
        self._format = {"rgb": "rgb24", "grey": "gray"}[colour]
        # Without full chroma, pairs of pixels share a colour and a coloured ball moves sideways.
        # In grey, asking for it only turns off the fast scaler.
        self._filter = Interpolation.BILINEAR | (Interpolation.FULL_CHR_H_INT if colour == "rgb" else 0)
        self._reformatter = VideoReformatter()

    def __call__(self, picture: av.VideoFrame) -> np.ndarray:
        scaled = self._reformatter.reformat(
            picture,
            *self._stored_size,
            self._format,
            interpolation=self._filter,
            dst_color_range=ColorRange.JPEG,
            threads=1,
        )
        pixels = np.atleast_3d(scaled.to_ndarray())
        if self._display.transposed:
            pixels = pixels.swapaxes(0, 1)
        pixels = pixels[:: self._display.step_y, :: self._display.step_x]
        # An unconverted picture is still the decoder's reference for later frames.
        return pixels.copy() if scaled is picture else np.ascontiguousarray(pixels)


class Clock:
    """Turns timestamps into times that start at zero and always rise, even where stamps lack or restart."""

    def __init__(self, tick: float, fps: float) -> None:
        self._tick, self._period = tick, 1 / fps
        self._anchor: tuple[int, float] | None = None
        self._time = -self._period

    def __call__(self, stamp: int | None) -> float:
        if stamp is not None and self._anchor:
            time = self._anchor[1] + (stamp - self._anchor[0]) * self._tick
            if time > self._time:
                self._time = time
                return time
        self._time += self._period
        if stamp is not None:
            self._anchor = stamp, self._time
        return self._time
