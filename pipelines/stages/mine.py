"""Give each training frame its label, its sampling weight and the reason for that weight."""

from collections import Counter

from data.catalogue import save_clips
from data.files import write_json
from pipelines.settings import Settings
from pipelines.taught import mined
from pipelines.workspace import Workspace


def run(workspace: Workspace, settings: Settings) -> None:
    reasons: Counter[str] = Counter()
    origins: Counter[str] = Counter()
    for kind, fused in (("all", workspace.fused()), ("human", ())):
        clips = []
        for taught, reason in mined(workspace, settings.mine, fused):
            clips.append(taught.clip)
            taught.labels.save(
                workspace.clip_file(f"mined/{kind}", taught.clip), weight=taught.weight, reason=reason
            )
            if kind == "all":
                reasons.update(word for text in reason for word in text.split("+") if word)
                origins.update(taught.labels.origin[taught.weight > 0].tolist())
        save_clips(clips, workspace.outputs / "mined" / kind / "clips.index")
    write_json(workspace.outputs / "mined" / "summary.json", {"reasons": reasons, "origins": origins})
