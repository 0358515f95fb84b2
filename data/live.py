"""Follows a camera or a stream, always from its newest frame."""

import re
import sys
import threading
from collections.abc import Generator, Iterator
from contextlib import suppress
from pathlib import Path

import av

from data.decoding import (
    Clock,
    Colour,
    Display,
    Frame,
    Scaler,
    from_first_key,
    nominal_fps,
    reading,
    video_stream,
)
from data.errors import InputError
from data.geometry import Size


def is_live(address: str) -> bool:
    """Whether this names a stream, a pipe or a camera rather than a recording."""
    path = Path(address)
    if path.exists():
        return path.is_fifo() or path.is_char_device()
    return "://" in address or address.isdecimal() or address.startswith("video=")


class LiveSource:
    """A stream's URL, a named pipe, or a camera: `0`, `/dev/video0`, or on Windows `video=<name>`."""

    def __init__(self, address: str, timeout_s: float = 10) -> None:
        self.name = re.sub(r"(?<=://)[^/]*@|\?.*", "", address)
        """The address without passwords and tokens, for messages."""
        self.dropped = 0
        """How many frames before the last one yielded were passed over."""
        self._changed = threading.Condition()
        self._waiting = 0
        self._ended = self._stopped = False
        self._error: Exception | None = None
        self._pictures = self._decode(address, timeout_s)
        if (first := next(self._pictures, None)) is None:
            raise InputError(f"{self.name}: ended before its first frame")
        self._newest = first
        self._display = Display.of(first[1], self._sample_aspect)
        self.size: Size = self._display.size

    def frames(self, size: Size | None = None, colour: Colour = "rgb") -> Iterator[Frame]:
        """The first frame, then the newest at each request, until the source ends. It can be used once."""
        scale = Scaler(self._display, size, colour)
        time, picture = self._newest
        receiver = threading.Thread(target=self._receive, daemon=True)
        receiver.start()
        try:
            while True:
                yield Frame(time, scale(picture))
                with self._changed:
                    self._changed.wait_for(lambda: self._waiting or self._ended)
                    if not self._waiting:
                        break
                    time, picture = self._newest
                    self.dropped, self._waiting = self.dropped + self._waiting - 1, 0
        finally:
            self._stopped = True
            receiver.join(timeout=1)
        if self._error:
            raise self._error

    def _receive(self) -> None:
        """Decodes every frame, since later ones build on it. Only those that are asked for get scaled."""
        try:
            for newest in self._pictures:
                if self._stopped:
                    break
                with self._changed:
                    self._newest, self._waiting = newest, self._waiting + 1
                    self._changed.notify()
        except Exception as error:
            self._error = error
        finally:
            self._pictures.close()
            with self._changed:
                self._ended = True
                self._changed.notify()

    def _decode(self, address: str, timeout_s: float) -> Generator[tuple[float, av.VideoFrame], None, None]:
        address, demuxer = _camera(address)
        # By default FFmpeg studies five seconds of a stream before it gives the first frame.
        options = {"analyzeduration": "500000"}
        with (
            reading(self.name),
            av.open(address, "r", demuxer, options, timeout=timeout_s, metadata_errors="ignore") as source,
        ):
            stream = video_stream(source, self.name)
            self.fps = nominal_fps(stream)
            self._sample_aspect = float(stream.sample_aspect_ratio or 1)
            clock = Clock(float(stream.time_base or 1), self.fps)
            try:
                for packet in from_first_key(source.demux(stream)):
                    with suppress(av.InvalidDataError):  # a network loses packets, and the stream recovers
                        for picture in stream.decode(packet):
                            yield clock(picture.pts), picture
            except av.ExitError as error:
                raise InputError(f"{self.name}: sent nothing for {timeout_s:g} s") from error


def _camera(address: str) -> tuple[str, str | None]:
    """The address as FFmpeg wants it, and the system's camera interface if it names a camera."""
    if address.startswith("video="):
        return address, "dshow"
    if address.isdecimal():
        return (address, "avfoundation") if sys.platform == "darwin" else (f"/dev/video{address}", "v4l2")
    return address, "v4l2" if Path(address).is_char_device() else None
