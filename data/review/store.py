"""Reviewed labels on disk: one small JSON file a video, named after the video's content."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Self

from data.catalogue import Clip
from data.files import atomic
from data.footage import Footage
from data.formats import explaining
from data.formats.builder import Point
from data.geometry import Size, Streak
from data.video import Video

FORMAT_VERSION = 1
REVIEWS = "reviews"
"""The folder in a workspace."""
_KEY_LENGTH = 24


@dataclass(frozen=True)
class Source:
    """A video, known by what it shows."""

    content: str
    frames: int
    size: Size
    clip: str = field(compare=False)
    """Its id at the time, for messages."""

    @classmethod
    def of(cls, clip: Clip, video: Video) -> Self:
        return cls(video.content_key()[:_KEY_LENGTH], clip.frames, clip.size, clip.id)

    @classmethod
    def from_json(cls, row: dict[str, Any]) -> Self:
        width, height = row["size"]
        return cls(str(row["content"]), int(row["frames"]), (int(width), int(height)), str(row["clip"]))


def locate(sources: set[Source], clips: list[Clip], footage: Footage) -> dict[Source, list[Clip]]:
    """The clips that show each video. Only those of the right length and size are read."""
    shapes = {(source.frames, source.size) for source in sources}
    found: dict[Source, list[Clip]] = {source: [] for source in sources}
    for clip in clips:
        if (clip.frames, clip.size) in shapes:
            found.get(Source.of(clip, footage.video(clip.video)), []).append(clip)
    return found


@dataclass(frozen=True)
class Label:
    state: str
    xy: Point | None
    streak: Streak
    lead: Point
    """From the streak's centre to its leading end, as the models saw it. A lone frame has no motion."""

    @classmethod
    def from_json(cls, row: dict[str, Any]) -> Self:
        if row["streak"] not in ("centre", "leading"):
            raise ValueError(f"the streak convention is {row['streak']!r}; use centre or leading")
        return cls(row["state"].lower(), row["xy"] and _point(row["xy"]), row["streak"], _point(row["lead"]))


def _point(pair: list[float]) -> Point:
    x, y = pair
    return float(x), float(y)


@dataclass
class Review:
    path: Path
    source: Source
    labels: dict[int, Label]

    @classmethod
    def load(cls, path: Path) -> Self:
        with explaining(path):
            saved = read_versioned(path)
            labels = {int(frame): Label.from_json(row) for frame, row in saved["rows"].items()}
            return cls(path, Source.from_json(saved["video"]), labels)

    @classmethod
    def open(cls, folder: Path, source: Source) -> Self:
        """What is stored for a video, which may be nothing yet."""
        path = folder / f"{source.content}-{source.frames}-{source.size[0]}x{source.size[1]}.json"
        return cls.load(path) if path.exists() else cls(path, source, {})

    def save(self) -> None:
        rows = {str(frame): asdict(self.labels[frame]) for frame in sorted(self.labels)}
        write_versioned(self.path, {"video": asdict(self.source)}, rows)


def review_files(folder: Path) -> list[Path]:
    return sorted(folder.glob("[!.]*.json"))


def write_versioned(path: Path, header: dict[str, Any], rows: dict[str, Any]) -> None:
    """One line a row, so that git shows and merges single frames."""
    head = json.dumps({"version": FORMAT_VERSION} | header).removesuffix("}")
    lines = ",\n".join(f"{json.dumps(key)}: {json.dumps(row, allow_nan=False)}" for key, row in rows.items())
    with atomic(path) as scratch:
        scratch.write_text(f'{head}, "rows": {{\n{lines}\n}}}}\n', "utf-8", newline="\n")


def read_versioned(path: Path) -> dict[str, Any]:
    saved = json.loads(path.read_text("utf-8-sig"))
    if saved["version"] > FORMAT_VERSION:
        raise ValueError(f"review format {saved['version']} needs a newer balldistill")
    return saved
