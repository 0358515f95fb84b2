"""Decode a segment once, show it to each teacher, and store each answer as soon as it is there."""

import json
import pickle
from contextlib import ExitStack
from functools import lru_cache
from pathlib import Path
from typing import Any

from data.errors import InputError
from data.footage import calling_it, fetched, open_video
from data.storage import Place
from pipelines.labelling.plan import Plan, Source, Unit
from pipelines.workers import prepare_worker
from teachers.cascade import run_cascade
from teachers.external import load_class
from teachers.labeller import FunctionLabeller, Labeller, NetworkLabeller, Segment
from teachers.weights import Teacher

Row = dict[str, Any]
"""For Ray Data: `work`, a pickled unit with its video's place or its decoded segment, and any `problem`."""


class Decoder:
    def __init__(self, plan: Plan, threads: int = 1) -> None:
        self.plan, self.device = plan, prepare_worker(threads)
        self._video = lru_cache(2)(lambda place: open_video(place, plan.site.downloads))

    def decode(self, unit: Unit, place: Place) -> Segment:
        video = self._video(place)
        sizes = {source.size for source in self.plan.sources if not self.plan.file(source, unit).exists()}
        with calling_it(video.path, self.plan.site.footage_root / unit.clip.video):
            return Segment(video, unit.part).decoded(sizes)

    def __call__(self, row: Row) -> Row:
        unit, material = pickle.loads(row["work"])
        try:
            return row | {"work": pickle.dumps((unit, self.decode(unit, material)), protocol=5)}
        except InputError as error:
            return row | {"problem": str(error)}


class Worker(Decoder):
    """Holds the teachers. It decodes for itself unless a `Decoder` has."""

    def __init__(self, plan: Plan, threads: int) -> None:
        super().__init__(plan, threads)
        self._labeller = lru_cache(None)(self._load)

    def _load(self, source: Source) -> Labeller:
        if source.python:
            return FunctionLabeller(load_class(source.python, Path(source.place.path))(), source.size)
        with ExitStack() as holder:
            teacher = Teacher.load(fetched(source.place, self.plan.site.downloads, holder))
        return NetworkLabeller(teacher, self.device, self.plan.exact)

    def label(self, unit: Unit, segment: Segment) -> None:
        plan, clip = self.plan, unit.clip
        for source in sorted(plan.sources, key=plan.cascades):
            if (file := plan.file(source, unit)).exists():
                continue
            labeller = self._labeller(source)
            if plan.cascade and plan.scout and plan.cascades(source):
                assert isinstance(labeller, NetworkLabeller)
                seed = int(clip.sha256[:8], 16) + unit.part.start
                whole = plan.fallbacks.get((clip.match, source.name), [])
                found, audit = run_cascade(
                    labeller, segment, plan.found(plan.scout, unit), plan.cascade, seed, whole
                )
                plan.file(source, unit, "json").write(json.dumps(vars(audit)).encode())
            else:
                found = labeller.whole(segment)
            file.write(found.resized(clip.size).to_bytes())

    def __call__(self, row: Row) -> Row:
        (unit, material), problem = pickle.loads(row["work"]), row["problem"]
        if not problem and isinstance(material, Place):
            try:
                material = self.decode(unit, material)
            except InputError as error:
                problem = str(error)
        if not problem:
            self.label(unit, material)
        return {"clip": unit.clip.id, "frames": len(unit.part), "problem": problem}
