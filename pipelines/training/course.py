"""One network's training, as a worker gets it. Whoever takes it up goes on from its last epoch."""

import hashlib
import io
import json
from collections.abc import Callable
from dataclasses import asdict, dataclass
from typing import Any, Self

import torch

from data.corpus import Corpus
from data.errors import InputError
from data.files import fingerprint
from data.geometry import Size
from data.storage import Place
from heatmaps.network import HeatmapNetwork, weights_hash
from heatmaps.recipe import Recipe
from pipelines.code import source_hashes
from pipelines.site import Site
from pipelines.training.loop import Training
from pipelines.training.material import Piece, TaughtClip, choose_pieces, decoded
from pipelines.training.schedule import Schedule

_TRAINING_CODE = ("pipelines.training.loop", "pipelines.training.material")
_VALIDATION_SHARE = 0.1


@dataclass(frozen=True)
class Job:
    name: str
    network: HeatmapNetwork
    options: dict[str, Any]
    """What the network was built with."""
    recipe: Recipe
    schedule: Schedule
    size: Size
    drawn_balls: bool = False
    """Whether to go ahead with no ball in the labels, on balls drawn into the frames."""
    finish: Callable[[HeatmapNetwork, Recipe, Schedule, Corpus], None] | None = None
    """What one worker teaches after the last epoch."""

    def key(self, taught: list[Piece]) -> str:
        """Of all that the trained weights depend on, and no more: a new tolerance retrains nothing."""
        digest = hashlib.sha256(weights_hash(self.network).encode())
        for piece in taught:
            digest.update(piece.key.encode() + piece.weight.tobytes())
            for name in ("xy", "state", "confidence", "uncertainty", "half_length", "angle", "is_truth"):
                digest.update(getattr(piece.labels, name).tobytes())
        own = [part.__module__ for part in (type(self.network), self.finish) if part]
        code = [source_hashes(module) for module in (*_TRAINING_CODE, *own)]
        settings = self.options, asdict(self.recipe), asdict(self.schedule), self.size
        return fingerprint(digest.hexdigest(), type(self.network).__name__, settings, code)


@dataclass(frozen=True)
class Course:
    job: Job
    taught: list[Piece]
    validation: list[Piece]
    site: Site
    folder: Place

    @classmethod
    def plan(cls, job: Job, taught: list[TaughtClip], validation: list[TaughtClip], site: Site) -> Self:
        if leaked := [entry.clip.id for entry in taught if entry.clip.split != "train"]:
            raise ValueError(f"held-out clips must not be trained on: {leaked}")
        if not taught or not (
            job.drawn_balls or any((c.labels.has_ball & (c.weight > 0)).any() for c in taught)
        ):
            raise InputError(f"{job.name}: no training frame has a ball label to learn from")
        pieces, held_out = (
            choose_pieces(clips, site, job.size, job.network.window, share)
            for clips, share in ((taught, 1 - _VALIDATION_SHARE), (validation, _VALIDATION_SHARE))
        )
        return cls(job, pieces, held_out, site, site.storage / "training" / job.key(pieces))

    @property
    def finished(self) -> bool:
        return (self.folder / "result.pt").exists()

    def figures(self, after_step: int = 0) -> list[dict[str, float]]:
        """One entry for each finished epoch. Each is a file that never changes, so it is safe to read."""
        steps = sorted(int(name) for name in (self.folder / "figures").files() if name.isdigit())
        return [json.loads((self.folder / f"figures/{step}").read()) for step in steps if step > after_step]

    def passes(self) -> int:
        """Into how many parts each worker cuts its batch, since the whole did not fit in memory."""
        file = self.folder / "passes"
        return int(file.read()) if file.exists() else 1

    def progress(self) -> int:
        return len((self.folder / "figures").files()) + self.passes()

    def collect(self) -> list[tuple[str, int]]:
        """Put the trained weights in the job's network. Returns the frames that HLSM gave soft targets."""
        result = _load(self.folder / "result.pt")
        self.job.network.eval().load_state_dict(result["network"])
        return result["soft"]

    def learn(self, device: torch.device, rank: int = 0, workers: int = 1) -> None:
        job, checkpoint, passes = self.job, self.folder / "checkpoint.pt", self.passes()
        with decoded([self.taught, self.validation], self.site, job.network.window, rank / workers) as sides:
            corpus, held_out = (Corpus(shots, job.network.window) if shots else None for shots in sides)
            if corpus is None:
                raise InputError(f"{job.name}: none of its training videos can be read")
            held_out = held_out if held_out and len(held_out.ball_rows) else None
            training = Training(job.network, job.recipe, job.schedule, corpus, held_out, device, passes)
            if checkpoint.exists():
                training.restore(_load(checkpoint))
            try:
                for figures in training.epochs():
                    if rank == 0:
                        if not (file := self.folder / f"figures/{figures['step']}").exists():
                            file.write(json.dumps(figures).encode())
                        _save(training.state(), checkpoint)
            except torch.OutOfMemoryError:
                if 2 * passes <= job.schedule.batch // workers:
                    (self.folder / "passes").write(str(2 * passes).encode())
                raise
            if rank == 0 and job.finish:
                job.finish(job.network, job.recipe, job.schedule, corpus)
        if rank == 0:
            soft = [corpus.name(row) for row in training.sampler.soft.nonzero()[0].tolist()]
            _save({"network": job.network.state_dict(), "soft": soft}, self.folder / "result.pt")
            checkpoint.delete()


def _save(state: dict[str, Any], place: Place) -> None:
    torch.save(state, file := io.BytesIO())
    place.write(file.getvalue())


def _load(place: Place) -> dict[str, Any]:
    return torch.load(io.BytesIO(place.read()), "cpu", weights_only=True)
