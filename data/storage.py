"""Files in a folder or on S3, behind one small interface."""

import os
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Self

from pyarrow import fs

from data.files import atomic

_S3 = "s3://"
_S3_ATTEMPTS = 5


@cache
def _s3() -> fs.S3FileSystem:
    """Keys come from the environment or the machine's role, so they are never in a setting or a message."""
    return fs.S3FileSystem(
        endpoint_override=os.environ.get("AWS_ENDPOINT_URL"),
        retry_strategy=fs.AwsStandardS3RetryStrategy(_S3_ATTEMPTS),
        allow_delayed_open=True,  # a small file then takes one request, not three
        connect_timeout=10,
        request_timeout=30,
    )


@dataclass(frozen=True, order=True)
class Place:
    """A file or folder, by its path or its `s3://` address. A file appears whole or not at all."""

    address: str

    @classmethod
    def of(cls, given: str | Path, base: Path = Path()) -> Self:
        remote = str(given).startswith(_S3)
        return cls(str(given).rstrip("/") if remote else str((base / given).absolute()))

    def __truediv__(self, inside: str) -> "Place":
        return Place(
            f"{self.address}/{inside}".rstrip("/") if self.is_remote else str(Path(self.address, inside))
        )

    def __str__(self) -> str:
        return self.address

    @property
    def is_remote(self) -> bool:
        return self.address.startswith(_S3)

    @property
    def name(self) -> str:
        return Path(self.address).name

    @property
    def filesystem(self) -> fs.FileSystem:
        return _s3() if self.is_remote else fs.LocalFileSystem()

    @property
    def path(self) -> str:
        """As `filesystem` knows it."""
        return self.address.removeprefix(_S3)

    def exists(self) -> bool:
        return self.filesystem.get_file_info(self.path).type != fs.FileType.NotFound

    def files(self) -> dict[str, tuple[int, int]]:
        """The size and time of each file below a folder, by relative path. A file lists itself, as ''."""
        found = [self.filesystem.get_file_info(self.path)]
        if found[0].type == fs.FileType.Directory:
            found = self.filesystem.get_file_info(fs.FileSelector(self.path, recursive=True))
        return {
            entry.path[len(self.path) + 1 :]: (entry.size, entry.mtime_ns) for entry in found if entry.is_file
        }

    def read(self) -> bytes:
        with self.filesystem.open_input_stream(self.path, compression=None) as file:
            return file.read()

    def write(self, content: bytes) -> None:
        if self.is_remote:
            with self.filesystem.open_output_stream(self.path, compression=None) as file:
                file.write(content)
        else:
            with atomic(Path(self.path)) as scratch:
                scratch.write_bytes(content)

    def copy_to(self, target: "Place") -> None:
        """One file, of any size."""
        fs.copy_files(
            self.path,
            target.path,
            source_filesystem=self.filesystem,
            destination_filesystem=target.filesystem,
        )

    def delete(self) -> None:
        kind = self.filesystem.get_file_info(self.path).type
        if kind != fs.FileType.NotFound:
            (self.filesystem.delete_file if kind == fs.FileType.File else self.filesystem.delete_dir)(
                self.path
            )
