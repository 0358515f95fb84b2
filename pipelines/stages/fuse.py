"""Make one label a frame out of all the teachers' candidates. No human label is copied into them."""

from dataclasses import asdict

from tqdm import tqdm

from data.catalogue import Clip
from data.files import write_json
from data.video import Video
from heatmaps.candidates import Candidates
from pipelines.settings import Settings
from pipelines.workspace import Workspace
from teachers.fusion import Pool, Trust, calibrate, flights, fuse, pool
from teachers.weights import Teacher


def run(workspace: Workspace, settings: Settings) -> None:
    names = list(settings.teachers)
    networks = (Teacher.load(workspace.teacher(name)) for name in names if settings.teachers[name].is_network)
    inpaint = next((t.inpaint for t in networks if t.inpaint and t.card.inpaint_residual), None)

    centre = any(
        truth.streak == "centre" for side in ("train", "val") for _, truth in workspace.labelled(side)
    )

    def pooled(clip: Clip) -> Pool:
        return pool(
            [Candidates.load(workspace.clip_file(f"candidates/{name}", clip)) for name in names], centre
        )

    validation = [(pooled(clip), truth) for clip, truth in workspace.labelled("val")]
    trust = calibrate(validation, settings.tolerance, inpaint) if validation else Trust.equal(len(names))
    summary = asdict(trust) | {
        "weights": dict(zip(names, trust.weights, strict=True)),
        "calibrated": bool(validation),
    }
    write_json(workspace.outputs / "trust.json", summary)
    for clip in tqdm(workspace.clips(), "fuse", unit="clip", delay=1):
        times = Video(workspace.root / settings.footage.path / clip.video).times
        track = fuse(pooled(clip), trust, times, inpaint)
        (track if validation else flights(track)).save(workspace.clip_file("fused", clip))
