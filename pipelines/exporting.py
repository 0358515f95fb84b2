"""Write a student as ONNX, with the threshold that does best on the validation clips."""

from functools import cache
from itertools import islice
from pathlib import Path

from data.errors import InputError
from data.files import atomic
from data.geometry import Size
from pipelines.settings import Settings
from pipelines.workers import prepare_worker
from pipelines.workspace import Workspace
from students.export import to_onnx
from students.network import Student
from students.step import Step
from students.tuning import Stretch, tune_threshold
from students.weights import StudentCard

_TUNING_FRAMES, _TUNING_CLIPS = 2000, 20
_UNLABELLED_FRAMES = 600


class Exporter:
    def __init__(self, workspace: Workspace, settings: Settings) -> None:
        self.workspace, self.settings = workspace, settings
        self._validation = workspace.labelled("val")
        self._stretches = cache(self._decode)

    def _decode(self, size: Size) -> list[Stretch]:
        """A bounded stretch of each clip, from its first ball. With no validation, of training clips."""
        human = self._validation or ([] if self.workspace.scenery() else self.workspace.labelled("train"))
        labelled = human or ((clip, track) for clip, track, _ in self.workspace.fused())
        chosen = list(islice((entry for entry in labelled if entry[1].has_ball.any()), _TUNING_CLIPS))
        stretches, budget = [], _TUNING_FRAMES if self._validation else _UNLABELLED_FRAMES
        for left, (clip, truth) in enumerate(sorted(chosen, key=lambda entry: entry[0].frames), -len(chosen)):
            start = max(int(truth.has_ball.argmax()) - 20, 0)
            stop = min(start + budget // -left, clip.frames)
            budget -= stop - start
            frames = list(self.workspace.site.video(clip).frames(size, "grey", start, stop))
            stretches.append(Stretch(frames, truth[start:stop], self.workspace.region(clip)))
        return stretches

    def export(self, student: Student, card: StudentCard, file: Path) -> None:
        prepare_worker(1)
        threshold, f1 = tune_threshold(
            Step(student, card.recipe, card.size),
            self._stretches(card.size),
            self.settings.tolerance,
            free=bool(self._validation),
            centre=card.streak == "centre",
        )
        if not f1:
            raise InputError(
                f"student {card.name} finds no ball, so it is not exported; train it longer or on more labels"
            )
        with atomic(file) as scratch:
            scratch.write_bytes(to_onnx(student, card, threshold).SerializeToString())
