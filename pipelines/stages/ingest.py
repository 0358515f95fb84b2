"""Check and list the footage, split it by match, and store the labels and reviews of each side apart."""

import logging
from collections import Counter

from data.catalogue import build_catalogue, save_clips
from data.errors import InputError
from data.label_checks import likely_lag
from data.review.merging import with_reviews
from data.review.store import REVIEWS
from pipelines.settings import Settings
from pipelines.workspace import Workspace

log = logging.getLogger(__name__)
_LAG_CHECKS = 40
_SCENERY_CLIPS = 16
"""With no labels, teachers learn from balls drawn into this many clips."""
_ENOUGH_REVIEWED = 500
"""They still do until reviews alone give this many balls, about as many as the few-labels benchmark has."""


def run(workspace: Workspace, settings: Settings) -> None:
    footage = workspace.site.footage
    catalogue = build_catalogue(footage, workspace.root / "splits.lock.json", workspace.skip_unreadable)
    labels = with_reviews(catalogue.labels, catalogue.clips, footage, workspace.root / REVIEWS)
    save_clips(catalogue.clips, workspace.outputs / "clips.parquet")
    for split in ("train", "val", "test"):
        clips = [clip for clip in catalogue.clips if clip.id in labels and clip.split == split]
        save_clips(clips, workspace.outputs / "human" / split / "clips.index")
        for clip in clips:
            labels[clip.id].save(workspace.clip_file(f"human/{split}", clip))
    training = sorted(
        (clip for clip in catalogue.clips if clip.split == "train"), key=lambda clip: clip.sha256
    )
    if not training:
        raise InputError(f"{footage.root}: no clip is on the training side")
    balls = [labels[clip.id].has_ball.sum() for clip in training if clip.id in labels]
    too_few = sum(balls) < _ENOUGH_REVIEWED and not any(clip.id in catalogue.labels for clip in training)
    scenery = training[:_SCENERY_CLIPS] if too_few else []
    save_clips(scenery, workspace.outputs / "human" / "train" / "scenery.index")
    for name, student in settings.students.items():
        if not balls and student.labels == "human":
            raise InputError(
                f"{footage.root}: no training clip has labels, so remove students.{name} from params.yaml"
            )
    labelled = [clip for clip in catalogue.clips if clip.labels]
    for clip in labelled[:: len(labelled) // _LAG_CHECKS + 1]:
        if lag := likely_lag(footage.video(clip.video), catalogue.labels[clip.id]):
            way = "later" if lag > 0 else "earlier"
            log.warning(
                "%s: the labels fit the video better one frame %s", footage.root / str(clip.labels), way
            )
    sides = Counter(clip.split for clip in catalogue.clips)
    log.info("%s clips; %d have labels", ", ".join(f"{n} {side}" for side, n in sides.items()), len(labels))
