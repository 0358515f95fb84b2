"""Label footage with given teachers, outside any workspace."""

from pathlib import Path

from data.catalogue import Clip, find_clips
from data.errors import InputError
from data.files import write_json
from data.storage import Place
from pipelines.commands.outputs import check_label_output
from pipelines.labelling.job import label
from pipelines.labelling.plan import Plan, network_source, units_of
from pipelines.site import Site
from teachers.cascade import Cascade
from teachers.fusion import Trust, fuse, pool
from teachers.tracks import teacher_track
from teachers.weights import Teacher


def run(footage: Path, teacher: list[Path], scout: Path | None, out: Path, exact: bool) -> None:
    files = list(dict.fromkeys([*teacher, *filter(None, [scout])]))
    site = Site(Place.of(Path()), out.absolute() / ".cache")
    sources = [network_source(str(file), file, site) for file in files]
    clips, problems = [], []
    for found in find_clips(footage):
        try:
            path = str(found.video.absolute())
            clips.append(
                clip := Clip(found.match, found.name, path, None, *site.footage.facts(path), "train")
            )
            check_label_output(out / f"{clip.id}.parquet", site.video(clip))
        except InputError as error:
            problems.append(str(error))
    if problems:
        raise InputError("\n".join(problems))
    cascade = Cascade(scout=str(scout)) if scout else None
    plan, _, audits = label(Plan(site, sources, cascade, exact), units_of(clips))
    only = Teacher.load(teacher[0]) if len(teacher) == 1 else None
    for clip in clips:
        answers = [plan.candidates(source, clip) for source in sources[: len(set(teacher))]]
        times = site.footage.times(clip.video, clip.sha256)
        track = (
            teacher_track(only, answers[0], times)
            if only
            else fuse(pool(answers), Trust.equal(len(answers)), times)
        )
        track.save(out / f"{clip.id}.parquet")
    if audits:
        write_json(out / "audit.json", audits)
    print(f"Labelled {len(clips)} clips into {out}")
