"""Give each training frame its label, its sampling weight and the reason for that weight."""

from collections import Counter
from dataclasses import replace

import pyarrow as pa
import pyarrow.parquet as pq

from data.catalogue import save_clips
from data.files import atomic, write_json
from data.mining import mine
from data.motion import one_convention, to_centre
from data.track import Track
from pipelines.settings import Settings
from pipelines.workspace import Workspace


def run(workspace: Workspace, settings: Settings) -> None:
    labelled = workspace.labelled("train")
    human = dict(
        zip((clip.id for clip, _ in labelled), one_convention([t for _, t in labelled]), strict=True)
    )
    clips = [clip for clip in workspace.clips() if clip.split == "train"]
    reasons: Counter[str] = Counter()
    origins: Counter[str] = Counter()
    for clip in clips:
        kinds = {"all": Track.load(workspace.clip_file("fused", clip))}
        if clip.id in human:
            kinds["human"] = human[clip.id]
            # `fuse` keeps to leading ends only if every human label does.
            truth = (
                human[clip.id]
                if kinds["all"].streak == "leading"
                else to_centre(human[clip.id], kinds["all"])
            )
            merged = kinds["all"].overlaid(truth, truth.known)
            kinds["all"] = replace(merged, absent_includes_hidden=truth.absent_includes_hidden)
        for kind, labels in kinds.items():
            weight, reason = mine(labels, settings.mine)
            table = labels.to_arrow().append_column("weight", pa.array(weight))
            with atomic(workspace.clip_file(f"mined/{kind}", clip)) as scratch:
                pq.write_table(table.append_column("reason", pa.array(reason, pa.string())), scratch)
            if kind == "all":
                reasons.update(word for text in reason for word in text.split("+") if word)
                origins.update(labels.origin[weight > 0].tolist())
    for kind, listed in (("all", clips), ("human", [clip for clip in clips if clip.id in human])):
        save_clips(listed, workspace.outputs / "mined" / kind / "clips.index")
    write_json(workspace.outputs / "mined" / "summary.json", {"reasons": reasons, "origins": origins})
