"""Reading and writing video. Frames are numbered from 0 in display order, counting those that decode."""

import queue
import threading
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import suppress
from fractions import Fraction
from itertools import chain, islice
from pathlib import Path
from typing import TypeVar

import av
import numpy as np
from av.video.reformatter import ColorPrimaries, ColorRange, Colorspace, ColorTrc, VideoReformatter

from data.decoding import Colour, Frame, Scaler, check_size, reading
from data.errors import InputError
from data.files import atomic
from data.geometry import Size
from data.image_folder import ImageFolder
from data.video_file import VideoFile

__all__ = ["Colour", "Frame", "Video", "prefetch", "write_video"]

T = TypeVar("T")
_IDLE_SECONDS = 10


class Video:
    """A video file or a folder of images. It holds no open file, so it can be sent to other processes."""

    def __init__(self, path: Path) -> None:
        self.path = path = Path(path)
        if not path.exists():
            raise InputError(f"{path}: no such file or folder")
        with reading(path):
            self._source = ImageFolder(path) if path.is_dir() else VideoFile(path)
        self.size: Size = self._source.display.size
        """The displayed width and height, after any rotation tag and pixel aspect."""
        self.fps: float = self._source.fps
        """The nominal rate. `times` has the true ones."""
        self.header_frames: int | None = self._source.header_frames
        """What the file claims, which is good enough for a progress bar."""
        self.files: list[Path] = self._source.files
        check_size(path, self.size)

    @property
    def times(self) -> np.ndarray:
        """Each frame's seconds since the first. The first use reads through the file."""
        return self._source.times

    def __len__(self) -> int:
        return len(self.times)

    def frames(
        self,
        size: Size | None = None,
        colour: Colour = "rgb",
        start: int = 0,
        stop: int | None = None,
        threads: int = 1,
    ) -> Iterator[Frame]:
        """Frames `start` to `stop - 1`, stretched to `size`. Grey is full-range luma."""
        if start < 0:
            raise ValueError(f"start={start} is before the first frame")
        scale = Scaler(self._source.display, size, colour)
        count = None if stop is None else max(0, stop - start)
        with reading(self.path):
            for time, picture in islice(self._source.pictures(start, threads), count):
                yield Frame(time, scale(picture))

    def content_key(self) -> str:
        """Equal for copies, also in another container. It reads through the file and decodes nothing."""
        return self._source.content_key()


def prefetch(
    items: Iterable[T], depth: int = 4, idle: Callable[[], object] = lambda: None
) -> Generator[T, None, None]:
    """Compute up to `depth` items ahead in a thread, which ends when this generator does.

    `idle` is called now and then during a long wait, and may raise to end it.
    """
    ready: queue.Queue[tuple[T] | BaseException | None] = queue.Queue(max(1, depth))
    stopped = threading.Event()

    def produce() -> None:
        try:
            for item in items:
                ready.put((item,))
                if stopped.is_set():
                    return
            ready.put(None)
        except BaseException as error:
            ready.put(error)

    def receive() -> tuple[T] | BaseException | None:
        while True:
            with suppress(queue.Empty):
                return ready.get(timeout=_IDLE_SECONDS)
            idle()

    thread = threading.Thread(target=produce, daemon=True)
    thread.start()
    try:
        while (message := receive()) is not None:
            if isinstance(message, BaseException):
                raise message
            yield message[0]
    finally:
        stopped.set()
        while not ready.empty():  # makes room for the producer's last item
            ready.get()
        thread.join(timeout=5)
        if isinstance(items, Generator) and not thread.is_alive():
            items.close()


def write_video(path: Path, frames: Iterable[np.ndarray], fps: float, crf: int = 18) -> None:
    """Write RGB frames as H.264 that browsers play. An odd side gains a pixel at the right or bottom."""
    frames = iter(frames)
    if (first := next(frames, None)) is None:
        raise ValueError(f"no frames to write to {path}")
    height, width = first.shape[:2]
    padding = ((0, height % 2), (0, width % 2), (0, 0))
    reformatter = VideoReformatter()
    with (
        atomic(path) as scratch,
        av.open(str(scratch.absolute()), "w", "mp4", container_options={"movflags": "faststart"}) as file,
    ):
        rate = Fraction(fps).limit_denominator(1001)
        stream = file.add_stream("libx264", rate, {"crf": str(crf), "preset": "veryfast"})
        assert isinstance(stream, av.VideoStream)
        stream.width, stream.height, stream.pix_fmt = width + width % 2, height + height % 2, "yuv420p"
        encoder = stream.codec_context
        encoder.thread_count = 1  # the bytes depend on it
        encoder.colorspace, encoder.color_range = Colorspace.ITU709, ColorRange.MPEG
        encoder.color_primaries, encoder.color_trc = ColorPrimaries.BT709, ColorTrc.BT709
        for number, pixels in enumerate(chain([first], frames)):
            if pixels.shape != first.shape:
                raise ValueError(f"frame {number} has shape {pixels.shape}; the first had {first.shape}")
            even = np.pad(pixels, padding, "edge") if width % 2 or height % 2 else pixels
            picture = reformatter.reformat(
                av.VideoFrame.from_ndarray(even, "rgb24"),
                format="yuv420p",
                dst_colorspace=Colorspace.ITU709,
                dst_color_range=ColorRange.MPEG,
                threads=1,
            )
            picture.pts = number
            file.mux(stream.encode(picture))
        file.mux(stream.encode(None))
