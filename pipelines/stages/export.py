"""Write one student as ONNX, with the threshold and linking that do best on the validation clips."""

from functools import cache

from data.errors import InputError
from data.files import atomic
from data.scoring import score
from data.track import Track
from data.video import Frame, Video
from pipelines.settings import Settings
from pipelines.workspace import Workspace
from students.export import to_onnx, with_following
from students.follow import Following
from students.tracker import Tracker
from students.weights import load_student

_TUNING_FRAMES = 2000
_THRESHOLDS = (0.0, 1.0, -1.0, 2.0, -2.0, -3.5)


def _validation(workspace: Workspace, settings: Settings) -> list[tuple[list[Frame], Track]]:
    """A bounded stretch of each clip, from its first ball. Fused labels stand in if there are no others."""
    labelled = workspace.labelled("val") or [
        (clip, Track.load(workspace.clip_file("fused", clip)))
        for clip in workspace.clips()
        if clip.split == "train"
    ]
    labelled = [entry for entry in labelled if entry[1].has_ball.any()][: _TUNING_FRAMES // 100]
    stretches, budget = [], _TUNING_FRAMES
    for left, (clip, truth) in enumerate(sorted(labelled, key=lambda entry: entry[0].frames), -len(labelled)):
        start = max(int(truth.has_ball.argmax()) - 30, 0)
        stop = min(start + budget // -left, clip.frames)
        budget -= stop - start
        video = Video(workspace.root / settings.footage.path / clip.video)
        stretches.append((list(video.frames(settings.size, "grey", start, stop)), truth[start:stop]))
    return stretches


def run(workspace: Workspace, settings: Settings, name: str) -> None:
    student, card = load_student(workspace.checkpoint(name))
    chosen = Following() if card.recipe.linker != "best" else Following(0.0, 0.0, 0.0)
    model, validation = to_onnx(student, card, chosen), _validation(workspace, settings)

    @cache
    def f1(following: Following) -> float:
        tracker = Tracker(with_following(model, card, following).SerializeToString())
        pairs = ((tracker.track_frames(frames, truth.size), truth) for frames, truth in validation)
        return score(pairs, settings.tolerance).get("f1", 0.0)

    if workspace.labelled("val"):
        chosen = max((chosen._replace(threshold=value) for value in _THRESHOLDS), key=f1)
        nearby = (
            Following(chosen.threshold + shift, gain * chosen.near_bonus, gain * chosen.far_penalty)
            for gain, shift in ((1, 0), (1.5, 0), (1.5, 1), (0.5, 0), (0.5, -0.5), (0, 0), (0, -1))
        )
        chosen = max(nearby, key=f1)
    if not f1(chosen):
        raise InputError(
            f"student {name} finds no ball, so it is not exported; train it longer or on more labels"
        )
    with atomic(workspace.student(name)) as scratch:
        scratch.write_bytes(with_following(model, card, chosen).SerializeToString())
