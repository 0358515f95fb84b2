"""Decode each segment once, and let training read it from disk through a memory map."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np

from data.disk_cache import DiskCache
from data.files import fingerprint, sha256
from data.geometry import Size
from data.shots import Shot
from data.window import Window


@dataclass(frozen=True)
class CachedShot:
    """A `Shot` on disk."""

    path: Path
    first: int
    owned: range
    frames: int

    def open(self) -> tuple[np.ndarray, np.ndarray]:
        """The frames, and the background pictures (none, one, or one a frame)."""
        pictures = np.asarray(np.load(self.path, mmap_mode="r"))
        return pictures[: self.frames], pictures[self.frames :]


def bytes_per_frame(size: Size, window: Window) -> int:
    return size[0] * size[1] * window.channels * (2 if window.background == "running" else 1)


@cache
def _code() -> str:
    return sha256(
        *(Path(__file__).with_name(name) for name in ("decoding.py", "shots.py", "video.py", "window.py"))
    )


def segment_key(video_sha256: str, segment: range, size: Size, window: Window) -> str:
    return fingerprint(
        video_sha256, segment.start, segment.stop, size, window.colour, window.background, _code()
    )


def cache_segment(
    frames: DiskCache, key: str, decode: Callable[[], list[Shot]], window: Window
) -> list[CachedShot]:
    def fill(folder: Path) -> None:
        entries = []
        for number, shot in enumerate(decode()):
            behind = shot.background(window.background)
            np.save(
                folder / f"{number}.npy",
                shot.frames if behind is None else np.concatenate([shot.frames, behind]),
            )
            entries.append([shot.first, shot.owned.start, shot.owned.stop, len(shot.frames)])
        (folder / "shots.json").write_text(json.dumps(entries))

    folder = frames.entry(key, fill)
    return [
        CachedShot(folder / f"{number}.npy", first, range(start, stop), count)
        for number, (first, start, stop, count) in enumerate(json.loads((folder / "shots.json").read_text()))
    ]
