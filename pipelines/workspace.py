"""Where a workspace keeps things."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from data.catalogue import Clip, load_clips
from data.files import fingerprint, sha256
from data.track import Track


@dataclass(frozen=True)
class Workspace:
    root: Path
    state: Path
    """Caches, checkpoints and MLflow. It outlives the temporary copy in which `dvc exp run --temp` works."""

    @classmethod
    def here(cls) -> Self:
        root = Path.cwd()
        return cls(root, Path(os.environ.get("DVC_ROOT", root)).absolute() / ".balldistill")

    @property
    def outputs(self) -> Path:
        return self.root / "outputs"

    def stamp(self, stage: str, name: str = "") -> Path:
        return self.outputs / "stamps" / f"{stage}{'-' * bool(name)}{name}.json"

    def hash_of(self, *folders: str) -> str:
        files = (file for folder in folders for file in (self.outputs / folder).rglob("*") if file.is_file())
        return sha256(*sorted(files))

    def key(self, stage: str, name: str, *folders: str) -> str:
        """Of a stage's stamp and the outputs that it reads."""
        return fingerprint(name, sha256(self.stamp(stage, name)), self.hash_of(*folders))

    def teacher(self, name: str) -> Path:
        return self.outputs / "teachers" / name / "teacher.safetensors"

    def checkpoint(self, name: str) -> Path:
        return self.outputs / "distilled" / name / "student.safetensors"

    def student(self, name: str) -> Path:
        return self.outputs / "students" / name / "student.onnx"

    def clip_file(self, folder: str, clip: Clip) -> Path:
        return self.outputs / folder / f"{clip.id}.parquet"

    def clips(self) -> list[Clip]:
        return load_clips(self.outputs / "clips.parquet")

    def labelled(self, split: str) -> list[tuple[Clip, Track]]:
        """The clips of one side that have human labels. Each side is its own DVC output."""
        folder = f"human/{split}"
        clips = load_clips(self.outputs / folder / "clips.index")
        return [(clip, Track.load(self.clip_file(folder, clip))) for clip in clips]
