"""Open a footage folder's videos, whether it lies on this machine or on S3."""

import json
import tempfile
import weakref
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import NamedTuple

import numpy as np

from data.disk_cache import DiskCache
from data.errors import InputError
from data.files import atomic, fingerprint, sha256, write_json
from data.geometry import Size
from data.image_folder import is_image
from data.layouts import VIDEO_SUFFIXES
from data.storage import Place
from data.video import Video


class Facts(NamedTuple):
    """What only reading a whole video tells."""

    sha256: str
    frames: int
    size: Size
    fps: float


@contextmanager
def calling_it(path: Path, place: Place) -> Iterator[None]:
    """Errors name the user's own file, and not our copy of it."""
    try:
        yield
    except InputError as error:
        raise InputError(str(error).replace(str(path), str(place))) from error


def fetched(place: Place, downloads: DiskCache, holder: ExitStack) -> Path:
    """A file or folder on this machine. A downloaded one stays until `holder` is closed."""
    if not place.is_remote:
        return Path(place.path)
    if not (files := place.files()):
        raise InputError(f"{place}: no such file or folder")

    def download(folder: Path) -> None:
        for name in files:
            target = _inside(folder / place.name, name, place)
            (place / name).copy_to(Place.of(target))

    key = fingerprint(place.address, files)
    holder.enter_context(downloads.holding([key]))
    return downloads.entry(key, download) / place.name


def _inside(folder: Path, name: str, place: Place) -> Path:
    if ".." in PurePosixPath(name).parts or name.startswith("/"):
        raise InputError(f"{place / name}: this name cannot be a file's; rename it")
    (folder / name).parent.mkdir(parents=True, exist_ok=True)
    return folder / name


def open_video(place: Place, downloads: DiskCache) -> Video:
    with ExitStack() as holder:
        with calling_it(path := fetched(place, downloads, holder), place):
            video = Video(path)
        weakref.finalize(video, holder.pop_all().close)
        return video


@dataclass(frozen=True)
class Footage:
    root: Place
    downloads: DiskCache
    notes: Path | None = None
    """Where to remember facts, so that an unchanged video is read once."""

    @classmethod
    def at(cls, root: Path) -> "Footage":
        """A local folder, of which nothing is remembered."""
        return cls(Place.of(root), DiskCache(root, 0))

    def video(self, name: str) -> Video:
        return open_video(self.root / name, self.downloads)

    @contextmanager
    def outline(self) -> Iterator[Path]:
        """A local folder with the same names and label files, in which the videos may be empty."""
        if not self.root.is_remote:
            yield Path(self.root.path)
            return
        if not (files := self.root.files()) or "" in files:
            raise InputError(f"{self.root}: no such folder")
        with tempfile.TemporaryDirectory() as scratch:
            for name in files:
                path = _inside(Path(scratch, self.root.name), name, self.root)
                if is_image(path) or path.suffix.lower() in VIDEO_SUFFIXES:
                    path.touch()
                else:
                    (self.root / name).copy_to(Place.of(path))
            with calling_it(Path(scratch, self.root.name), self.root):
                yield Path(scratch, self.root.name)

    def facts(self, name: str) -> Facts:
        place = self.root / name
        note = (
            self.notes and self.notes / f"{fingerprint(place.address, place.files(), _changed(place))}.json"
        )
        if note and note.exists():
            digest, frames, (width, height), fps = json.loads(note.read_text())
            return Facts(digest, frames, (width, height), fps)
        video = self.video(name)
        with calling_it(video.path, place):
            facts = Facts(sha256(*video.files), len(video), video.size, video.fps)
        if note:
            with atomic(note.with_name(f"{facts.sha256}.npy")) as scratch:
                np.save(scratch, video.times)
            write_json(note, facts)
        return facts

    def content_key(self, name: str, digest: str) -> str:
        """Equal for copies of a video, also in another container."""
        if not self.notes:
            return self.video(name).content_key()
        if not (note := self.notes / f"{digest}.key").exists():
            Place.of(note).write(self.video(name).content_key().encode())
        return note.read_text()

    def times(self, name: str, digest: str) -> np.ndarray:
        """Each frame's seconds since the first, for the video with this SHA-256."""
        if self.notes and (note := self.notes / f"{digest}.npy").exists():
            return np.load(note)
        return self.video(name).times


def _changed(place: Place) -> list[int]:
    """A copy can keep a file's size and time, but not these."""
    if place.is_remote or not (path := Path(place.path)).exists():
        return []
    return [file.stat().st_ctime_ns for file in (path, *sorted(path.glob("*"))) if file.exists()]
