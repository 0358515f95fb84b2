"""Check and list the footage, split it by match, and store the human labels of each side apart."""

import logging
from collections import Counter

from data.catalogue import build_catalogue, save_clips
from data.label_checks import likely_lag
from data.video import Video
from pipelines.settings import Settings
from pipelines.workspace import Workspace

log = logging.getLogger(__name__)
_LAG_CHECKS = 40


def run(workspace: Workspace, settings: Settings) -> None:
    footage = workspace.root / settings.footage.path
    catalogue = build_catalogue(footage, workspace.root / "splits.lock.yaml")
    save_clips(catalogue.clips, workspace.outputs / "clips.parquet")
    labelled = [clip for clip in catalogue.clips if clip.labels]
    for split in ("train", "val", "test"):
        clips = [clip for clip in labelled if clip.split == split]
        save_clips(clips, workspace.outputs / "human" / split / "clips.index")
        for clip in clips:
            catalogue.labels[clip.id].save(workspace.clip_file(f"human/{split}", clip))
    for clip in labelled[:: len(labelled) // _LAG_CHECKS + 1]:
        if lag := likely_lag(Video(footage / clip.video), catalogue.labels[clip.id]):
            way = "later" if lag > 0 else "earlier"
            log.warning("%s: the labels fit the video better one frame %s", footage / str(clip.labels), way)
    sides = Counter(clip.split for clip in catalogue.clips)
    log.info("%s clips; %d have labels", ", ".join(f"{n} {side}" for side, n in sides.items()), len(labelled))
