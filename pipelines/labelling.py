"""Have teachers label clips on Ray Data. Each segment is cached by video, weights, settings and code."""

import json
import logging
import warnings
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field, replace
from functools import lru_cache
from pathlib import Path
from typing import Any

from tqdm import tqdm

from data.catalogue import Clip
from data.errors import InputError
from data.files import fingerprint, write_json
from data.geometry import Size
from data.shots import segments
from data.video import Video
from heatmaps.candidates import Candidates
from pipelines.cluster import Compute, connected
from pipelines.code import source_hashes
from pipelines.workers import prepare_worker
from teachers.cascade import Audit, Cascade, run_cascade
from teachers.external import load_class
from teachers.labeller import FunctionLabeller, Labeller, NetworkLabeller, Segment
from teachers.weights import Teacher

log = logging.getLogger(__name__)
_RETRIES = 2


@dataclass(frozen=True)
class Source:
    """What a worker needs to load a teacher."""

    name: str
    key: str
    """Changes whenever the teacher's answers may."""
    path: Path
    """Its weights, or the folder in which to find `python`."""
    python: str | None = None
    size: Size = (512, 288)
    on_crops: bool = False
    """Whether the cascade may show it crops."""
    threshold: float = 0.5

    def load(self, threads: int, exact: bool) -> Labeller:
        device = prepare_worker(threads)
        if self.python:
            return FunctionLabeller(load_class(self.python, self.path)(), self.size)
        return NetworkLabeller(Teacher.load(self.path), device, exact)


@dataclass(frozen=True)
class Plan:
    footage: Path
    cache: Path
    sources: list[Source]
    cascade: Cascade | None = None
    exact: bool = False
    fallbacks: dict[tuple[str, str], list[str]] = field(default_factory=dict)
    """By match and teacher, the cases that the cascade leaves to the full teacher."""
    code: str = field(default_factory=lambda: fingerprint(source_hashes(__name__)))

    @property
    def scout(self) -> Source | None:
        return next((s for s in self.sources if self.cascade and s.name == self.cascade.scout), None)

    def cascades(self, source: Source) -> bool:
        return source.on_crops and self.scout not in (None, source)

    def file(self, source: Source, clip: Clip, part: range) -> Path:
        route = None
        if self.cascade and self.scout and self.cascades(source):
            route = (
                asdict(self.cascade),
                self.scout.key,
                source.threshold,
                self.fallbacks.get((clip.match, source.name)),
            )
        key = fingerprint(clip.sha256, part.start, part.stop, source.key, self.exact, route, self.code)
        return self.cache / key[:2] / f"{key}.candidates"

    def candidates(self, source: Source, clip: Clip) -> Candidates:
        return Candidates.join(
            [Candidates.load(self.file(source, clip, part)) for part in segments(clip.frames)]
        )

    def audits(self, clips: list[Clip]) -> dict[tuple[str, str], Audit]:
        """By match and teacher."""
        parts = defaultdict(list)
        for source in filter(self.cascades, self.sources):
            for clip, part in _units(clips):
                counts = json.loads(self.file(source, clip, part).with_suffix(".json").read_text())
                parts[clip.match, source.name].append(Audit(**{k: Counter(v) for k, v in counts.items()}))
        return {key: Audit.total(audits) for key, audits in parts.items()}

    def with_fallbacks(self, audits: dict[tuple[str, str], Audit]) -> "Plan":
        assert self.cascade is not None
        failed = {key: audit.failed(self.cascade.max_disagreement) for key, audit in audits.items()}
        return replace(self, fallbacks={key: cases for key, cases in failed.items() if cases})


def _units(clips: list[Clip]) -> Iterator[tuple[Clip, range]]:
    return ((clip, part) for clip in clips for part in segments(clip.frames))


class Worker:
    """Holds the teachers, and decodes each segment once for all of them."""

    def __init__(self, plan: Plan, threads: int) -> None:
        self.plan = plan
        self._labeller = lru_cache(None)(lambda source: source.load(threads, plan.exact))
        self._video = lru_cache(2)(Video)

    def label(self, clip: Clip, part: range) -> None:
        plan = self.plan
        segment = Segment(self._video(plan.footage / clip.video), part)
        for source in sorted(plan.sources, key=plan.cascades):
            if (file := plan.file(source, clip, part)).exists():
                continue
            labeller = self._labeller(source)
            if plan.cascade and plan.scout and plan.cascades(source):
                assert isinstance(labeller, NetworkLabeller)
                scouted = Candidates.load(plan.file(plan.scout, clip, part))
                seed, whole = (
                    int(clip.sha256[:8], 16) + part.start,
                    plan.fallbacks.get((clip.match, source.name), []),
                )
                found, audit = run_cascade(labeller, segment, scouted, plan.cascade, seed, whole)
                write_json(file.with_suffix(".json"), vars(audit))
            else:
                found = labeller.whole(segment)
            found.resized(clip.size).save(file)

    def __call__(self, row: dict[str, Any]) -> dict[str, Any]:
        fields = json.loads(row["clip"])
        part = range(row["start"], row["stop"])
        try:
            self.label(Clip(**fields | {"size": tuple(fields["size"])}), part)
        except InputError as error:
            return {"frames": len(part), "problem": str(error)}
        return {"frames": len(part), "problem": ""}


def _run(plan: Plan, clips: list[Clip], compute: Compute) -> None:
    """A video that cannot be read fails the call, but only after all the others are done and kept."""
    rows: list[dict[str, Any]] = [
        {"clip": json.dumps(asdict(clip)), "start": part.start, "stop": part.stop}
        for clip, part in _units(clips)
        if not all(plan.file(source, clip, part).exists() for source in plan.sources)
    ]
    if not rows:
        return
    log.info("labelling %d segments of %d clips", len(rows), len({row["clip"] for row in rows}))
    problems: set[str] = set()
    with connected(compute) as supply:
        import ray.data

        logging.getLogger("ray.data").setLevel(logging.ERROR)
        # There is no named parameter yet for bounding the retries, which are otherwise endless.
        warnings.filterwarnings("ignore", "`ray_remote_args` is deprecated")
        slots = int(supply.gpus * int(1 / compute.gpus_per_labeller)) or supply.cpus
        workers = min(slots, supply.cpus, len(rows))
        threads = min(supply.cpus // workers, supply.largest_node_cpus, 8)
        done = ray.data.from_items(rows, override_num_blocks=min(len(rows), 256 * workers)).map(
            Worker,
            fn_constructor_args=(plan, threads),
            compute=ray.data.ActorPoolStrategy(size=workers, max_tasks_in_flight_per_actor=2),
            num_cpus=1,
            num_gpus=compute.gpus_per_labeller if supply.gpus else 0,
            max_restarts=_RETRIES,
            max_task_retries=_RETRIES,
        )
        with tqdm(desc="label", total=sum(row["stop"] - row["start"] for row in rows), unit="frame") as bar:
            for result in done.iter_rows():
                problems.add(result["problem"])
                bar.update(result["frames"])
    problems.discard("")
    if problems:
        raise InputError("\n".join(sorted(problems)))


def label(plan: Plan, clips: list[Clip], compute: Compute) -> tuple[Plan, list[dict[str, Any]]]:
    """Returns the plan from which to read the candidates, and the cascade's audit of each match."""
    _run(plan, clips, compute)
    if plan.cascade is None:
        return plan, []
    audits = plan.audits(clips)
    plan = plan.with_fallbacks(audits)
    _run(plan, clips, compute)
    return plan, [
        {
            "match": match,
            "teacher": teacher,
            "fell_back": plan.fallbacks.get((match, teacher), []),
            **vars(audit),
        }
        for (match, teacher), audit in audits.items()
    ]


def network_source(name: str, path: Path) -> Source:
    teacher = Teacher.load(path)
    network, card = teacher.network, teacher.card
    on_crops = network.croppable and network.local
    return Source(name, teacher.answers_key(), path.absolute(), None, card.size, on_crops, card.threshold)
