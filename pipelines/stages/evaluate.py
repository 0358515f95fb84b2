"""Score every teacher, the fused labels and every student, and publish the figures."""

import json
import time
from collections.abc import Callable, Iterator
from functools import partial
from itertools import cycle, islice

import numpy as np
from tqdm import tqdm

from data.catalogue import Clip
from data.files import write_json
from data.scoring import score
from data.terms import Terms
from data.track import SIMULATED, Track
from data.video import Video
from pipelines.about import About
from pipelines.publishing import publish
from pipelines.results import Result, Results
from pipelines.settings import Settings
from pipelines.student_tracks import track_clip
from pipelines.workers import prepare_worker
from pipelines.workspace import Workspace
from students.tracker import Tracker
from teachers.labeller import NetworkLabeller, Segment
from teachers.tracks import link, teacher_track
from teachers.weights import Teacher

_TIMED_FRAMES = 330
_TIMED_SECONDS = 1.0

Predict = Callable[[Clip, np.ndarray], Track]


def _teacher_latency(teacher: Teacher, video: Video) -> dict[str, float]:
    """On whole frames and one thread, without decoding, in the middle of a shot."""
    labeller = NetworkLabeller(teacher, prepare_worker(1))
    (shot, *_) = Segment(video, range(min(len(video), 48))).shots(teacher.card.size, labeller.window.colour)
    background = shot.median if labeller.window.background == "median" else None
    stamps: list[float] = []
    for probability in labeller.runner.frames(shot.frames, background, np.arange(len(shot.frames))):
        probability.max().item()  # waits for a GPU
        stamps.append(time.perf_counter())
        if len(stamps) > 2 and stamps[-1] - stamps[0] > _TIMED_SECONDS:
            break
    return {"latency_ms": float(np.median(np.diff(stamps))) * 1000} if len(stamps) > 1 else {}


def _student_latency(tracker: Tracker, video: Video) -> dict[str, float]:
    frames = [frame.pixels for frame in video.frames(tracker.size, "grey", stop=_TIMED_FRAMES)]
    median, worst = np.percentile(tracker.latencies_ms(islice(cycle(frames), _TIMED_FRAMES)), (50, 99))
    return {"latency_ms": float(median), "latency_p99_ms": float(worst)}


def _models(workspace: Workspace, settings: Settings) -> Iterator[tuple[Result, Predict]]:
    clips = workspace.clips()
    sample = workspace.site.video(
        max(workspace.looked_at(), key=lambda clip: min(clip.frames, _TIMED_FRAMES))
    )
    tests = {clip.sha256 for clip in clips if clip.split == "test"}
    private, suspects = settings.footage.private or settings.simulate is not None, []

    def from_candidates(
        own: Workspace, name: str, choose: Callable[..., Track], clip: Clip, times: np.ndarray
    ) -> Track:
        return choose(own.candidates(name, clip), times)

    kept = workspace.in_kept_round()
    retrained = [(kept, name) for name in settings.retrained if kept.round]
    for place, name in (*((workspace, name) for name in settings.teachers), *retrained):
        about = About.load(place, name)
        result, choose = (
            Result(place.title(name), "teacher", about.key, terms=about.terms),
            partial(link, name=name),
        )
        if about.is_network:
            teacher = Teacher.load(place.teacher(name))
            choose, card = partial(teacher_track, teacher), teacher.card
            result.cost = _teacher_latency(teacher, sample)
            result.cost["parameters"] = sum(weight.numel() for weight in teacher.network.parameters())
            if tests & set(card.trained_clips):
                result.caution = f"{name} was trained on test clips"
            elif card.trained_on and not private:
                result.caution = f"{name} may have seen the test footage in {', '.join(card.trained_on)}"
        elif not private:
            result.caution = f"{name} may have seen the test footage: what it was trained on is not known"
        suspects += [result.caution] if result.caution else []
        yield result, partial(from_candidates, place, name, choose)

    inherited = "; ".join(suspects)
    yield (
        Result("fused", "labels", "", caution=inherited),
        lambda c, _: Track.load(workspace.clip_file("fused", c)),
    )

    def from_video(tracker: Tracker, clip: Clip, _: np.ndarray) -> Track:
        return track_clip(tracker, workspace, clip)

    for name, own in settings.students.items():
        tracker = Tracker(workspace.student(name))
        result = Result(name, "student", tracker.card["run_key"], _student_latency(tracker, sample))
        result.terms = [Terms(**entry) for entry in tracker.card["terms"]]
        result.caution = inherited if own.labels == "all" else ""
        yield result, partial(from_video, tracker)


def run(workspace: Workspace, settings: Settings) -> None:
    clips = workspace.clips()
    held_out = {split: workspace.labelled(split) for split in ("val", "test")}
    models = []
    for result, predict in tqdm(_models(workspace, settings), "evaluate", unit="model"):
        for split, labelled in held_out.items():
            pairs = [(predict(clip, truth.time), truth) for clip, truth in labelled]
            for (clip, _), (track, _) in zip(labelled, pairs, strict=True):
                track.save(workspace.clip_file(f"predictions/{result.name}", clip))
            result.scores[split] = score(pairs, settings.tolerance)
        models.append(result)
    write_json(workspace.outputs / "predictions" / "models.json", [model.name for model in models])
    trained = {clip.match for clip in clips if clip.split == "train"}
    results = Results(
        models,
        simulated=any((truth.origin == SIMULATED).any() for side in held_out.values() for _, truth in side),
        same_match=any(clip.match in trained for side in held_out.values() for clip, _ in side),
        mined=json.loads((workspace.outputs / "mined" / "summary.json").read_text()),
    )
    publish(results, workspace, settings)
