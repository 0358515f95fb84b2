"""Where a workspace keeps things."""

import json
import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Self

import numpy as np

from data.catalogue import Clip, load_clips
from data.files import fingerprint, sha256
from data.region import Region, region_of
from data.storage import Place
from data.track import Track, load_column
from heatmaps.candidates import Candidates
from pipelines.cluster import Compute
from pipelines.site import Site


@dataclass(frozen=True)
class Workspace:
    root: Path
    state: Path
    """Caches, checkpoints and MLflow. It outlives the temporary copy in which `dvc exp run --temp` works."""
    footage: str = "footage"
    compute: Compute = Compute()  # noqa: RUF009
    skip_unreadable: bool = False
    regions: Mapping[str, Region] = field(default_factory=dict)
    round: int = 0
    """Whose teachers and candidates are meant."""

    @classmethod
    def at(cls, root: Path) -> Self:
        return cls(root.absolute(), Path(os.environ.get("DVC_ROOT", root)).absolute() / ".balldistill")

    @cached_property
    def site(self) -> Site:
        return Site(Place.of(self.footage, self.root), self.state, self.compute, self.skip_unreadable)

    def in_round(self, number: int) -> Self:
        return replace(self, round=number)

    def in_kept_round(self) -> Self:
        return self.in_round(json.loads((self.outputs / "rounds" / "summary.json").read_text())["kept"])

    @property
    def outputs(self) -> Path:
        return self.root / "outputs"

    def of_round(self, name: str) -> str:
        """Where this round keeps its `teachers` or `candidates`, among the outputs."""
        return f"rounds/{self.round}/{name}" if self.round else name

    def title(self, teacher: str) -> str:
        return f"{teacher}-round{self.round}" if self.round else teacher

    def stamp(self, stage: str, name: str = "") -> Path:
        return self.outputs / "stamps" / f"{stage}{'-' * bool(name)}{name}.json"

    def hash_of(self, *folders: str) -> str:
        files = (file for folder in folders for file in (self.outputs / folder).rglob("*") if file.is_file())
        return sha256(*sorted(files))

    def key(self, stage: str, name: str, *folders: str) -> str:
        """Of a stage's stamp and the outputs that it reads."""
        return fingerprint(name, sha256(self.stamp(stage, name)), self.hash_of(*folders))

    def teacher(self, name: str) -> Path:
        return self.outputs / self.of_round("teachers") / name / "teacher.safetensors"

    def candidates_file(self, teacher: str, clip: Clip) -> Path:
        return self.clip_file(self.of_round(f"candidates/{teacher}"), clip)

    @property
    def parts_file(self) -> Path:
        return self.outputs / self.of_round("candidates") / "parts.json"

    def checkpoint(self, name: str) -> Path:
        return self.outputs / "distilled" / name / "student.safetensors"

    def student(self, name: str) -> Path:
        return self.outputs / "students" / name / "student.onnx"

    def clip_file(self, folder: str, clip: Clip) -> Path:
        return self.outputs / folder / f"{clip.id}.parquet"

    def clips(self) -> list[Clip]:
        return load_clips(self.outputs / "clips.parquet")

    def looked_at(self) -> dict[Clip, list[range]]:
        """The stretches that the teachers labelled: whole clips, unless there was a budget."""
        parts = json.loads(self.parts_file.read_text())
        return {clip: [range(*part) for part in parts[clip.id]] for clip in self.clips() if clip.id in parts}

    def region(self, clip: Clip) -> Region | None:
        return region_of(self.regions, clip.id)

    def candidates(self, teacher: str, clip: Clip) -> Candidates:
        """Those that may be in play."""
        return Candidates.load(self.candidates_file(teacher, clip)).within(self.region(clip))

    def fused(self) -> Iterator[tuple[Clip, Track, np.ndarray]]:
        """The training side's labels, with the teachers' agreement on each frame."""
        for clip in self.looked_at():
            if clip.split == "train":
                file = self.clip_file("fused", clip)
                yield clip, Track.load(file), load_column(file, "agreement")

    def scenery(self) -> list[Clip]:
        """The clips to draw balls into, if there are too few labels to start a teacher from."""
        return load_clips(self.outputs / "human" / "train" / "scenery.index")

    def labelled(self, split: str) -> list[tuple[Clip, Track]]:
        """The clips of one side that have human labels. Each side is its own DVC output."""
        folder = f"human/{split}"
        clips = load_clips(self.outputs / folder / "clips.index")
        return [(clip, Track.load(self.clip_file(folder, clip))) for clip in clips]
