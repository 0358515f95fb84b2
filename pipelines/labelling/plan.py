"""Which teachers label what, and where each segment's answer is cached: by video, weights, settings, code."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

from data.catalogue import Clip
from data.files import fingerprint
from data.geometry import Size
from data.shots import segments
from data.storage import Place
from heatmaps.candidates import Candidates
from pipelines.code import source_hashes
from pipelines.site import Site
from teachers.cascade import Audit, Cascade
from teachers.labeller import SLOTS
from teachers.weights import Teacher

_READERS = 8


class Unit(NamedTuple):
    """What is finished and written at once."""

    clip: Clip
    part: range


def units_of(clips: Iterable[Clip]) -> list[Unit]:
    return [Unit(clip, part) for clip in clips for part in segments(clip.frames)]


def within_budget(clips: Iterable[Clip], max_frames: int) -> list[Unit]:
    """The matches take turns. Each has its own fixed order, so more footage or budget reuses earlier work."""
    by_match = defaultdict(list)
    for unit in units_of(clips):
        by_match[unit.clip.match].append((fingerprint(unit.clip.sha256, unit.part.start), unit))
    turns = []
    for drawn in by_match.values():
        before = 0
        for order, unit in sorted(drawn, key=lambda entry: entry[0]):
            turns.append((before, order, unit))
            before += len(unit.part)
    chosen = []
    for *_, unit in sorted(turns, key=lambda turn: turn[:2]):
        if len(unit.part) <= max_frames:
            chosen.append(unit)
            max_frames -= len(unit.part)
    return sorted(chosen, key=lambda unit: (unit.clip.id, unit.part.start))


@dataclass(frozen=True)
class Source:
    """What a worker needs to load a teacher."""

    name: str
    key: str
    """Changes whenever the teacher's answers may."""
    place: Place
    """Its weights, or the folder in which to find `python`."""
    python: str | None = None
    size: Size = (512, 288)
    on_crops: bool = False
    """Whether the cascade may show it crops."""
    threshold: float = 0.5


def network_source(name: str, path: Path, site: Site) -> Source:
    teacher = Teacher.load(path)
    card, on_crops = teacher.card, teacher.takes_crops
    return Source(
        name, teacher.answers_key(), site.shared_file(path), None, card.size, on_crops, card.threshold
    )


@dataclass(frozen=True)
class Plan:
    site: Site
    sources: list[Source]
    cascade: Cascade | None = None
    exact: bool = False
    fallbacks: dict[tuple[str, str], list[str]] = field(default_factory=dict)
    """By match and teacher, the cases that the cascade leaves to the full teacher."""
    code: str = field(default_factory=lambda: fingerprint(source_hashes("pipelines.labelling.worker")))

    @property
    def scout(self) -> Source | None:
        return next((s for s in self.sources if self.cascade and s.name == self.cascade.scout), None)

    def cascades(self, source: Source) -> bool:
        return source.on_crops and self.scout not in (None, source)

    def _folder(self, source: Source, match: str) -> Place:
        route = None
        if self.cascade and self.scout and self.cascades(source):
            fallen = self.fallbacks.get((match, source.name))
            route = asdict(self.cascade), self.scout.key, source.threshold, fallen
        return self.site.storage / "candidates" / fingerprint(source.key, self.exact, route, self.code)

    def file(self, source: Source, unit: Unit, suffix: str = "candidates") -> Place:
        digest = unit.clip.sha256
        return (
            self._folder(source, unit.clip.match) / f"{digest[:2]}/{digest[2:24]}-{unit.part.start}.{suffix}"
        )

    def unfinished(self, units: list[Unit]) -> list[Unit]:
        matches = {unit.clip.match for unit in units}
        folders = {self._folder(source, match) for source in self.sources for match in matches}
        done = {folder / name for folder in folders for name in folder.files()}
        return [unit for unit in units if not all(self.file(source, unit) in done for source in self.sources)]

    def found(self, source: Source, unit: Unit) -> Candidates:
        return Candidates.from_bytes(self.file(source, unit).read())

    def candidates(self, source: Source, clip: Clip, parts: list[range] | None = None) -> Candidates:
        """For the whole clip. Outside `parts`, if those are given, there are none."""
        parts, found = parts or segments(clip.frames), Candidates.empty(clip.frames, SLOTS, clip.size)
        with ThreadPoolExecutor(_READERS) as pool:
            for part, piece in zip(
                parts, pool.map(lambda p: self.found(source, Unit(clip, p)), parts), strict=True
            ):
                found[part.start : part.stop], found.point = piece, piece.point
        return found

    def audits(self, units: list[Unit]) -> dict[tuple[str, str], Audit]:
        """By match and teacher."""
        parts = defaultdict(list)
        with ThreadPoolExecutor(_READERS) as pool:
            for source in filter(self.cascades, self.sources):
                texts = pool.map(Place.read, [self.file(source, unit, "json") for unit in units])
                for unit, counts in zip(units, map(json.loads, texts), strict=True):
                    parts[unit.clip.match, source.name].append(
                        Audit(**{k: Counter(v) for k, v in counts.items()})
                    )
        return {key: Audit.total(audits) for key, audits in parts.items()}

    def with_fallbacks(self, audits: dict[tuple[str, str], Audit]) -> "Plan":
        assert self.cascade is not None
        failed = {key: audit.failed(self.cascade.max_disagreement) for key, audit in audits.items()}
        return replace(self, fallbacks={key: cases for key, cases in failed.items() if cases})
