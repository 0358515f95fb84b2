"""Label footage with given teachers, outside any workspace."""

from pathlib import Path

from data.catalogue import Clip, find_clips
from data.errors import InputError
from data.files import sha256, write_json
from data.video import Video
from pipelines.cluster import Compute
from pipelines.commands.outputs import check_label_output
from pipelines.labelling import Plan, label, network_source
from teachers.cascade import Cascade
from teachers.fusion import Trust, fuse, pool
from teachers.tracks import teacher_track
from teachers.weights import Teacher


def run(footage: Path, teacher: list[Path], scout: Path | None, out: Path, exact: bool) -> None:
    files = list(dict.fromkeys([*teacher, *filter(None, [scout])]))
    sources = [network_source(str(file), file) for file in files]
    clips, problems = [], []
    for found in find_clips(footage):
        try:
            video, path = Video(found.video), str(found.video.absolute())
            clip = Clip(
                found.match,
                found.name,
                path,
                None,
                sha256(*video.files),
                len(video),
                video.size,
                video.fps,
                "train",
            )
            check_label_output(out / f"{clip.id}.parquet", video)
            clips.append(clip)
        except InputError as error:
            problems.append(str(error))
    if problems:
        raise InputError("\n".join(problems))
    cascade = Cascade(scout=str(scout)) if scout else None
    plan, audits = label(Plan(Path(), out.absolute() / ".cache", sources, cascade, exact), clips, Compute())
    only = Teacher.load(teacher[0]) if len(teacher) == 1 else None
    for clip in clips:
        answers = [plan.candidates(source, clip) for source in sources[: len(set(teacher))]]
        times = Video(Path(clip.video)).times
        track = (
            teacher_track(only, answers[0], times)
            if only
            else fuse(pool(answers), Trust.equal(len(answers)), times)
        )
        track.save(out / f"{clip.id}.parquet")
    if audits:
        write_json(out / "audit.json", audits)
    print(f"Labelled {len(clips)} clips into {out}")
