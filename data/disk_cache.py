"""A folder of things that can be made again, kept within a budget. Several processes may share it."""

import shutil
import uuid
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock, Timeout

_UNCHECKED_SHARE = 0.05
"""Looking through the whole cache for each new entry would take quadratic time."""


@dataclass
class DiskCache:
    folder: Path
    budget_bytes: float
    _unchecked_bytes: float = float("inf")

    def _lock(self, name: str) -> FileLock:
        return FileLock(self.folder / "locks" / name, thread_local=False)

    @contextmanager
    def holding(self, keys: Iterable[str]) -> Iterator[None]:
        """Nobody evicts these meanwhile. A holder that is killed lets go."""
        lease = self.folder / "leases" / uuid.uuid4().hex
        lease.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(lease.with_suffix(".lock"), thread_local=False):
            try:
                with self._lock("eviction"):
                    lease.write_text("\n".join(keys))
                yield
            finally:
                lease.unlink(missing_ok=True)
        lease.with_suffix(".lock").unlink(missing_ok=True)

    def entry(self, key: str, fill: Callable[[Path], None]) -> Path:
        """The folder of a key that the caller holds. `fill` is asked to make it if it is not there."""
        folder = self.folder / "entries" / key
        with self._lock(key[:2]):
            if not folder.exists():
                scratch = folder.with_suffix(".partial")
                shutil.rmtree(scratch, ignore_errors=True)
                scratch.mkdir(parents=True)
                try:
                    fill(scratch)
                    scratch.rename(folder)
                finally:
                    shutil.rmtree(scratch, ignore_errors=True)
                self._unchecked_bytes += _size(folder)
        folder.touch()
        if self._unchecked_bytes > _UNCHECKED_SHARE * self.budget_bytes:
            self._evict()
        return folder

    def _held(self) -> set[str]:
        keys = set()
        for lease in self.folder.glob("leases/" + "?" * 32):
            try:
                with FileLock(lease.with_suffix(".lock"), timeout=0):
                    lease.unlink(missing_ok=True)
            except Timeout:
                with suppress(FileNotFoundError):
                    keys.update(lease.read_text().split())
        return keys

    def _evict(self) -> None:
        """Delete the entries used longest ago until the rest fit the budget."""
        self._unchecked_bytes = 0
        with self._lock("eviction"):
            held, left = self._held(), self.budget_bytes
            entries = [path for path in (self.folder / "entries").iterdir() if not path.suffix]
            for entry in sorted(entries, key=lambda path: (path.name not in held, -path.stat().st_mtime)):
                left -= _size(entry)
                if left < 0 and entry.name not in held:
                    shutil.rmtree(entry.rename(entry.with_suffix(f".{uuid.uuid4().hex}")))


def _size(folder: Path) -> int:
    return sum(path.stat().st_size for path in folder.rglob("*"))
