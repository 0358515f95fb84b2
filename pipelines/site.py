"""What the driver and the workers of a run share: footage, storage, and each machine's scratch disk."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, fields
from functools import cached_property
from pathlib import Path

from data.catalogue import Clip
from data.disk_cache import DiskCache
from data.files import sha256
from data.footage import Footage
from data.storage import Place
from data.video import Video
from pipelines.cluster import Compute

_TRANSFERS = 8


@dataclass(frozen=True)
class Site:
    footage_root: Place
    state: Path
    """The driver's own folder, which is also the storage unless another is named."""
    compute: Compute = Compute()  # noqa: RUF009
    skip_unreadable: bool = False

    def __getstate__(self) -> dict[str, object]:
        """Without the caches, whose folders each machine works out for itself."""
        return {field.name: getattr(self, field.name) for field in fields(self)}

    @property
    def storage(self) -> Place:
        return Place.of(self.compute.storage or self.state, self.state.parent)

    @property
    def _scratch(self) -> Path:
        usual = "~/.cache/balldistill" if self.storage.is_remote else self.storage.path
        return self.state.parent / Path(self.compute.scratch or usual).expanduser()

    @cached_property
    def frames(self) -> DiskCache:
        return DiskCache(self._scratch / "frames", self.compute.frame_cache_gb * 1e9)

    @cached_property
    def downloads(self) -> DiskCache:
        return DiskCache(self._scratch / "downloads", self.compute.download_cache_gb * 1e9)

    @property
    def footage(self) -> Footage:
        return Footage(self.footage_root, self.downloads, self.state / "videos")

    def _shared(self, place: Place, digest: str) -> Place:
        """With storage on S3, workers need not see the driver's disk, so its files are uploaded once."""
        if place.is_remote or not self.storage.is_remote:
            return place
        copy = self.storage / "uploads" / digest / place.name
        there = copy.files()
        for name in place.files().keys() - there.keys():
            (place / name).copy_to(copy / name)
        return copy

    def shared_file(self, path: Path) -> Place:
        return self._shared(Place.of(path), sha256(path))

    def shared_videos(self, clips: set[Clip]) -> dict[Clip, Place]:
        with ThreadPoolExecutor(_TRANSFERS) as pool:
            places = pool.map(lambda clip: self._shared(self.footage_root / clip.video, clip.sha256), clips)
            return dict(zip(clips, places, strict=True))

    def video(self, clip: Clip) -> Video:
        return self.footage.video(clip.video)
