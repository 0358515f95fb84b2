"""Track one video, camera or stream."""

import logging
import signal
from collections.abc import Iterable, Iterator
from pathlib import Path

from tqdm import tqdm

from data.errors import InputError
from data.formats import write_labels
from data.live import LiveSource, is_live
from data.region import Region, check_region
from data.track import Track
from data.video import Frame, Video, prefetch
from pipelines.commands.outputs import check_label_output
from students.tracker import Tracker

log = logging.getLogger(__name__)


def _until_interrupted(frames: Iterable[Frame]) -> Iterator[Frame]:
    """A live source has no end, so Ctrl-C ends it and keeps the track."""
    stopped = []
    before = signal.signal(signal.SIGINT, lambda *_: stopped.append(True))
    try:
        for frame in frames:
            yield frame
            if stopped:
                return
    except InputError as error:
        log.warning("%s; keeping the track so far", error)
    finally:
        signal.signal(signal.SIGINT, before)


def _check_refinable(model: Path, streak: str) -> None:
    if streak != "centre":
        raise InputError(f"{model}: marks a streak's leading end, and --refine finds its centre")


def _with_teacher(model: Path, video: Video, region: Region | None, refine: bool) -> Track:
    from data.shots import segments
    from heatmaps.candidates import Candidates
    from pipelines.workers import prepare_worker
    from teachers.labeller import NetworkLabeller, Segment
    from teachers.tracks import teacher_track
    from teachers.weights import Teacher

    teacher = Teacher.load(model)
    if refine:
        _check_refinable(model, teacher.card.streak)
    labeller = NetworkLabeller(teacher, prepare_worker())
    parts = [
        labeller.whole(Segment(video, part)) for part in tqdm(segments(len(video)), unit="segment", delay=1)
    ]
    return teacher_track(teacher, Candidates.join(parts).resized(video.size).within(region), video.times)


def run(
    video: str, model: Path, out: Path, overlay: Path | None, region: Region | None, refine: bool
) -> None:
    by_teacher = model.suffix.lower() == ".safetensors"
    if region:
        check_region(region)
    if is_live(video):
        if by_teacher or overlay or refine:
            raise InputError(
                f"{video}: a live source needs a student, and takes neither --overlay nor --refine"
            )
        check_label_output(out, None)
        tracker, live = Tracker(model), LiveSource(video)
        frames = tqdm(_until_interrupted(live.frames(tracker.size, "grey")), unit="frame")
        write_labels(track := tracker.track_frames(frames, live.size, live.fps, region), out)
        log.info("tracked %d frames and dropped %d", len(track), live.dropped)
        return

    source = Video(Path(video))
    check_label_output(out, source)
    if by_teacher:
        track = _with_teacher(model, source, region, refine)
    else:
        tracker = Tracker(model)
        if refine:
            _check_refinable(model, tracker.card["streak"])
        frames = tqdm(tracker.frames_of(source), total=source.header_frames, unit="frame", delay=1)
        track = tracker.track_frames(frames, source.size, source.fps, region)
    if refine:
        from students.refine import refined

        track = refined(track, prefetch(source.frames(colour="grey")))
    write_labels(track, out, video_name=source.path.name)
    log.info("%s: a ball in %d of %d frames", out, track.has_ball.sum(), len(track))
    if overlay:
        from data.overlay import write_overlay

        write_overlay(source, track, overlay)
