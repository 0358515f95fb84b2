"""From fused and human labels to what a network is taught."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np

from data.catalogue import Clip
from data.geometry import Streak
from data.mining import Mining, mine
from data.motion import one_convention, to_centre
from data.track import Track
from pipelines.training.material import TaughtClip
from pipelines.workspace import Workspace

Fused = Iterable[tuple[Clip, Track, np.ndarray]]


def mined(
    workspace: Workspace, settings: Mining, fused: Fused = ()
) -> Iterator[tuple[TaughtClip, np.ndarray]]:
    """Each training clip with the reasons for its weights. A human label replaces a fused one."""
    labelled = workspace.labelled("train")
    human = dict(
        zip((clip for clip, _ in labelled), one_convention([track for _, track in labelled]), strict=True)
    )
    streak: Streak = "leading"

    def taught(
        clip: Clip, labels: Track, agreement: np.ndarray | None = None
    ) -> tuple[TaughtClip, np.ndarray]:
        weight, reason = mine(labels, settings, agreement)
        return TaughtClip(clip, labels, weight), reason

    for clip, labels, agreement in fused:
        if clip.split == "train":
            # Fusion keeps to leading ends only if every human label does.
            streak = labels.streak
            if (truth := human.pop(clip, None)) is not None:
                truth = truth if streak == "leading" else to_centre(truth, labels)
                unsure = truth.absent_includes_hidden or (
                    labels.absent_includes_hidden and not truth.known.all()
                )
                labels = replace(labels.overlaid(truth, truth.known), absent_includes_hidden=unsure)
            yield taught(clip, labels, agreement)
    for clip, truth in human.items():
        yield taught(clip, truth if streak == "leading" else to_centre(truth))
