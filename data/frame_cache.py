"""Decode each segment once, and let training read it from disk through a memory map."""

import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from data.files import atomic, fingerprint, sha256, write_json
from data.geometry import Size
from data.shots import read_shots
from data.video import Video
from data.window import Window


@dataclass(frozen=True)
class CachedShot:
    """A `Shot` on disk. It is cheap to send to a worker."""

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


def cache_segment(
    cache: Path, video: Video, video_sha256: str, segment: range, size: Size, window: Window
) -> list[CachedShot]:
    code = sha256(*(Path(__file__).with_name(name) for name in ("shots.py", "video.py", "window.py")))
    key = fingerprint(video_sha256, segment.start, segment.stop, size, window.colour, window.background, code)
    index = cache / f"{key}.json"
    if not index.exists():
        entries = []
        for number, shot in enumerate(read_shots(video, segment, size, window.colour)):
            background = shot.background(window.background)
            with atomic(cache / f"{key}-{number}.npy") as scratch:
                np.save(
                    scratch, shot.frames if background is None else np.concatenate([shot.frames, background])
                )
            entries.append([shot.first, shot.owned.start, shot.owned.stop, len(shot.frames)])
        write_json(index, entries)
    index.touch()
    return [
        CachedShot(cache / f"{key}-{number}.npy", first, range(start, stop), frames)
        for number, (first, start, stop, frames) in enumerate(json.loads(index.read_text()))
    ]


def evict(cache: Path, budget_bytes: float, keep: set[Path]) -> None:
    """Delete the segments used longest ago until the rest fit the budget."""
    files: dict[str, list[Path]] = {}
    for path in cache.glob("*-*.npy"):
        files.setdefault(path.name.split("-")[0], []).append(path)
    for index in sorted(cache.glob("[!.]*.json"), key=lambda path: -path.stat().st_mtime):
        shots = files.get(index.stem, [])
        budget_bytes -= sum(path.stat().st_size for path in shots)
        if budget_bytes < 0 and keep.isdisjoint(shots):
            for path in (index, *shots):
                path.unlink()
