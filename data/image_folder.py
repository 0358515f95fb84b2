"""A folder of images, read as a video."""

import re
from collections.abc import Iterator
from pathlib import Path

import av
import numpy as np

from data.decoding import ASSUMED_FPS, MAX_SIDE_PX, Display, reading
from data.errors import InputError
from data.files import sha256

IMAGE_CODECS = {".jpg": "mjpeg", ".jpeg": "mjpeg", ".png": "png", ".bmp": "bmp", ".webp": "webp"}


def natural_order(name: str) -> list[str | int]:
    """A sort key that puts `9.png` before `10.png`."""
    return [int(part) if index % 2 else part for index, part in enumerate(re.split(r"(\d+)", name))]


def is_image(path: Path) -> bool:
    return path.suffix.lower() in IMAGE_CODECS and not path.name.startswith(".")


class ImageFolder:
    def __init__(self, path: Path) -> None:
        self.files = sorted(filter(is_image, path.iterdir()), key=lambda f: (natural_order(f.stem), f.name))
        if not self.files:
            raise InputError(f"{path}: the folder holds no images ({', '.join(IMAGE_CODECS)})")
        for file in self.files:
            if file.stat().st_size == 0:
                raise InputError(f"{file}: the file is empty")
        self.display = Display.of(_decode(self.files[0]))
        self.header_frames: int | None = len(self.files)
        self.fps = ASSUMED_FPS
        self.times = np.arange(len(self.files)) / self.fps

    def pictures(self, start: int, threads: int) -> Iterator[tuple[float, av.VideoFrame]]:
        for file, time in zip(self.files[start:], self.times[start:], strict=True):
            picture = _decode(file)
            if (display := Display.of(picture)) != self.display:
                raise InputError(
                    f"{file}: its size {display.size} or orientation differs from that of "
                    f"{self.files[0].name}, {self.display.size}"
                )
            yield float(time), picture

    def content_key(self) -> str:
        return sha256(*self.files)


def _decode(file: Path) -> av.VideoFrame:
    with reading(file):
        decoder = av.CodecContext.create(IMAGE_CODECS[file.suffix.lower()], "r")
        assert isinstance(decoder, av.VideoCodecContext)
        decoder.thread_count = 1
        # By default, the missing part of a cut-off JPEG is painted over.
        decoder.options = {"err_detect": "explode", "max_pixels": str(MAX_SIDE_PX**2)}
        pictures = decoder.decode(av.Packet(file.read_bytes())) or decoder.decode(None)
    if not pictures:
        raise InputError(f"{file}: holds no picture")
    return pictures[0]
