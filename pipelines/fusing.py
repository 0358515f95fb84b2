"""Make one label a frame out of one round's candidates. No human label is copied into them."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass, replace
from typing import Any, Self

import numpy as np
from scipy.special import expit

from data.catalogue import Clip
from data.motion import flying
from data.scoring import score
from data.track import Track
from heatmaps.candidates import Candidates, log_odds
from pipelines.settings import Settings
from pipelines.workspace import Workspace
from teachers.fusion import Trust, calibrate, fuse, pool
from teachers.networks.inpaintnet import InpaintNet
from teachers.weights import Teacher

_DRAWN_TIMIDITY = 1.5
"""The log-odds by which a teacher that has seen only drawn balls underrates a real one."""


def _drawn_only(workspace: Workspace, settings: Settings) -> set[str]:
    """The teachers that have seen no real ball, unless validation labels can show what they are worth."""
    if not workspace.scenery() or workspace.labelled("val"):
        return set()
    from_scratch = {name for name in settings.trained_teachers if not settings.teachers[name].weights}
    return from_scratch - set(settings.retrained if workspace.round else ())


def _emboldened(found: Candidates) -> Candidates:
    return replace(found, score=expit(log_odds(found.score) + _DRAWN_TIMIDITY) * (found.score > 0))


@dataclass(frozen=True)
class Fusion:
    workspace: Workspace
    settings: Settings
    centre: bool
    inpaint: InpaintNet | None
    voters: list[str]
    timid: bool
    """Whether the voters have seen only drawn balls. They vote only while no teacher knows better."""
    trust: Trust
    val_f1: float | None = None
    """None with no validation labels, when the trust is not calibrated either."""

    @classmethod
    def calibrated(cls, workspace: Workspace, settings: Settings) -> Self:
        networks = (
            Teacher.load(workspace.teacher(name)) for name, own in settings.teachers.items() if own.is_network
        )
        inpaint = next((t.inpaint for t in networks if t.inpaint and t.card.inpaint_residual), None)
        labelled = workspace.labelled("val")
        centre = any(truth.streak == "centre" for _, truth in labelled + workspace.labelled("train"))
        drawn = _drawn_only(workspace, settings)
        experienced = [name for name in settings.teachers if name not in drawn]
        voters = experienced or list(settings.teachers)
        fusion = cls(workspace, settings, centre, inpaint, voters, not experienced, Trust.equal(len(voters)))
        if not labelled:
            return fusion
        validation = [(pool(fusion._answers(clip), centre), truth) for clip, truth in labelled]
        trust = calibrate(validation, settings.tolerance, inpaint)
        pairs = ((fuse(found, trust, truth.time, inpaint), truth) for found, truth in validation)
        return replace(fusion, trust=trust, val_f1=score(pairs, settings.tolerance)["f1"])

    def _answers(self, clip: Clip) -> list[Candidates]:
        answers = [self.workspace.candidates(name, clip) for name in self.voters]
        return list(map(_emboldened, answers)) if self.timid else answers

    def tracks(self) -> Iterator[tuple[Clip, Track, np.ndarray]]:
        """Each labelled clip, with the teachers' agreement on each frame's ball."""
        for clip, parts in self.workspace.looked_at().items():
            answers, times = self._answers(clip), self.workspace.site.footage.times(clip.video, clip.sha256)
            track, agreement = Track.unknown(times, clip.size), np.zeros(clip.frames)
            for rows in (slice(part.start, part.stop) for part in parts):
                pooled = pool([found[rows] for found in answers], self.centre)
                piece = fuse(pooled, self.trust, times[rows], self.inpaint)
                # With no validation labels, only flying like a ball vouches for a track.
                track[rows] = piece.only(flying(piece)) if self.val_f1 is None else piece
                track.streak, track.absent_includes_hidden = piece.streak, piece.absent_includes_hidden
                agreement[rows] = pooled.agreement(piece)
            yield clip, track, agreement

    def summary(self) -> dict[str, Any]:
        weights = dict.fromkeys(self.settings.teachers, 0.0)
        weights.update(zip(self.voters, self.trust.weights, strict=True))
        return asdict(self.trust) | {"weights": weights, "calibrated": self.val_f1 is not None}
