"""One teacher at work: from a segment's shots to candidates, in the teacher's own pixels."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Literal, Protocol, Self

import cv2
import numpy as np
import torch
from torch import Tensor

from data.geometry import Size, Streak
from data.shots import Shot, read_shots
from data.video import Video
from data.window import Colour
from heatmaps.candidates import SAME_BALL, Candidates
from heatmaps.decoders import DECODERS
from heatmaps.losses import LOSSES
from heatmaps.peaks import Peaks
from teachers.weights import Teacher
from teachers.whole_frame import WholeFrameRunner

SLOTS = 4
_MAPS_A_DECODE = 8
View = Literal["plain", "mirrored", "reversed"]


class Segment:
    """A part of a video, decoded once for all the teachers that want the same size."""

    def __init__(self, video: Video, frames: range) -> None:
        self.frames = frames
        self._video: Video | None = video
        self._shots: dict[tuple[Size, Colour], list[Shot]] = {}

    def shots(self, size: Size, colour: Colour) -> list[Shot]:
        if (size, colour) not in self._shots:
            if colour == "rgb":
                assert self._video is not None
                shots = read_shots(self._video, self.frames, size, colour)
            else:
                shots = [replace(shot, frames=_grey(shot.frames)) for shot in self.shots(size, "rgb")]
            self._shots[size, colour] = shots
        return self._shots[size, colour]

    def decoded(self, sizes: Iterable[Size]) -> Self:
        """Decode now and let go of the video, so that the frames can be sent to another machine."""
        for size in sizes:
            self.shots(size, "rgb")
        self._video = None
        return self

    def locate(
        self, size: Size, colour: Colour, rows: np.ndarray
    ) -> Iterator[tuple[Shot, np.ndarray, np.ndarray]]:
        """Each shot, which of `rows` (frames of the segment) it owns, and their numbers within it."""
        for shot in self.shots(size, colour):
            local = rows + self.frames.start - shot.first
            if (owned := np.flatnonzero((local >= shot.owned.start) & (local < shot.owned.stop))).size:
                yield shot, owned, local[owned]

    def blank(self, size: Size, point: Streak = "centre") -> Candidates:
        """No candidates yet, but the cuts and repeated frames are marked."""
        found = replace(Candidates.empty(len(self.frames), SLOTS, size), point=point)
        for shot, rows, _ in self.locate(size, "grey", np.arange(len(found))):
            found.cut[rows[0]], found.repeat[rows] = shot.follows_cut, shot.repeats
        return found


def _grey(frames_NHWC: np.ndarray) -> np.ndarray:
    rows = frames_NHWC.reshape(-1, *frames_NHWC.shape[2:])
    return cv2.cvtColor(rows, cv2.COLOR_RGB2GRAY).reshape(*frames_NHWC.shape[:3], 1)


class Labeller(Protocol):
    def whole(self, segment: Segment) -> Candidates: ...


class NetworkLabeller:
    def __init__(self, teacher: Teacher, device: torch.device, exact: bool = False) -> None:
        self.teacher, self.card, self.window = teacher, teacher.card, teacher.network.window
        self._loss = LOSSES[self.card.recipe.loss]
        self._start = lambda: WholeFrameRunner(teacher.network, self._loss, device, exact)

    @cached_property
    def runner(self) -> WholeFrameRunner:
        return self._start()

    def _decode(self, probability_NHW: Tensor, count: int = SLOTS) -> list[np.ndarray]:
        peaks: Peaks = DECODERS[self.card.recipe.decoder](probability_NHW, count, self._loss.normalised)
        xy, score, streak = (field.cpu().numpy() for field in peaks)
        return [xy, score, streak * self.card.streak_scale]

    def _background(self, shot: Shot) -> np.ndarray | None:
        return shot.median if self.window.background == "median" else None

    def _fill(self, found: Candidates, rows: np.ndarray, maps: Iterator[Tensor]) -> None:
        waiting: list[Tensor] = []
        for probability in maps:
            waiting.append(probability)
            if (count := sum(map(len, waiting))) >= min(_MAPS_A_DECODE, len(rows)):
                done, rows = rows[:count], rows[count:]
                found.xy[done], found.score[done], found.streak[done] = self._decode(torch.cat(waiting))
                waiting = []

    def whole(self, segment: Segment, rows: np.ndarray | None = None) -> Candidates:
        """The full teacher, on all frames of the segment or on some."""
        found = segment.blank(self.card.size, self.card.streak)
        rows = np.arange(len(found)) if rows is None else rows
        for shot, owned, local in segment.locate(self.card.size, self.window.colour, rows):
            self._fill(found, rows[owned], self.runner.frames(shot.frames, self._background(shot), local))
        return found

    def crops(
        self,
        segment: Segment,
        rows: np.ndarray,
        centres: np.ndarray,
        side: int | None,
        views: Sequence[View] = ("plain",),
    ) -> Candidates:
        """Look at a square around each entry's centre, or with no `side` at one window of its whole frame.

        Rows may repeat; a frame keeps the strongest candidates of all its crops.
        """
        size, window = self.card.size, self.window
        found = segment.blank(size, self.card.streak)
        sides = np.minimum(side or max(size), size)
        # On the network's own grid, a crop's features are those of the whole frame, away from its border.
        grid = min(self.teacher.network.size_multiple, 8)
        corners = (((centres - sides / 2) / grid).round().astype(int) * grid).clip(0, size - sides)
        # Crops are cheap enough for a small ensemble of windows.
        spacing = max(len(window.answered) // 4, 1)
        maps = (
            range(len(window.answered) // 4, len(window.answered), spacing)[:3]
            if side
            else [window.anchor_map]
        )
        # They take the views in turn, and a network with fewer windows than views runs more than once.
        looks = [
            (maps[i % len(maps)], views[i % len(views) * bool(side)])
            for i in range(max(len(maps), len(views) * bool(side)))
        ]
        batch = max(self.runner.batch_pixels // int(sides.prod() * len(looks)), 1)
        for shot, owned, local in segment.locate(size, window.colour, rows):
            for start in range(0, len(owned), batch):
                part = owned[start : start + batch]
                regions = [np.s_[y : y + sides[1], x : x + sides[0]] for x, y in corners[part]]
                xy, score, streak = self._decode(
                    self._mean_map(shot, local[start : start + batch], regions, looks)
                )
                for row, *seen in zip(rows[part], xy + corners[part, None], score, streak, strict=True):
                    _merge(found, row, *seen)
        return found

    def _mean_map(
        self,
        shot: Shot,
        frames: np.ndarray,
        regions: list[tuple[slice, slice]],
        looks: list[tuple[int, View]],
    ) -> Tensor:
        """For each frame's region, over some of the network's maps, each with its own view."""
        behind, pictures = [] if (background := self._background(shot)) is None else [background], []
        for number, view in looks:
            offsets = np.arange(self.window.frames) - self.window.answered[number]
            # Backwards in time, a streak's leading end would be its other end.
            offsets *= -1 if view == "reversed" and self.card.streak == "centre" else 1
            for frame, region in zip(frames, regions, strict=True):
                stack = (*behind, *(shot.frames[i] for i in (frame + offsets).clip(0, len(shot.frames) - 1)))
                pictures.append(
                    [
                        cv2.flip(p[region], 1).reshape(p[region].shape) if view == "mirrored" else p[region]
                        for p in stack
                    ]
                )
        answers = self.runner.windows(np.array(pictures)).unflatten(0, (len(looks), len(frames)))
        maps = [
            own[:, number].flip(-1) if view == "mirrored" else own[:, number]
            for own, (number, view) in zip(answers, looks, strict=True)
        ]
        return torch.stack(maps).mean(0)


def _merge(found: Candidates, row: int, xy: np.ndarray, score: np.ndarray, streak: np.ndarray) -> None:
    xy, score, streak = (
        np.concatenate(pair)
        for pair in ((found.xy[row], xy), (found.score[row], score), (found.streak[row], streak))
    )
    order = np.argsort(-score, kind="stable")
    # Overlapping crops see the same ball twice.
    twice = np.tril(np.linalg.norm(xy[order, None] - xy[order], axis=2) < SAME_BALL, -1).any(1)
    score[order[twice]] = 0
    keep = np.argsort(-score, kind="stable")[:SLOTS]
    found.xy[row], found.score[row], found.streak[row] = xy[keep], score[keep], streak[keep]


class FunctionLabeller:
    """A user's own tracker: one shot's RGB frames in, positions (N, K, 2) and scores (N, K) out."""

    def __init__(self, track: Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]], size: Size) -> None:
        self._track, self._size = track, size

    def whole(self, segment: Segment) -> Candidates:
        found = segment.blank(self._size, getattr(self._track, "streak", "centre"))
        for shot, rows, local in segment.locate(self._size, "rgb", np.arange(len(found))):
            xy, score = (np.asarray(answer, float) for answer in self._track(shot.frames))
            if score.ndim != 2 or len(score) != len(shot.frames) or xy.shape != (*score.shape, 2):
                raise ValueError(
                    f"{type(self._track).__name__} gave shapes {xy.shape} and {score.shape} for "
                    f"{len(shot.frames)} frames; expected (frames, K, 2) and (frames, K)"
                )
            score = np.nan_to_num(score).clip(0, 1) * np.isfinite(xy).all(2)
            for row, frame in zip(rows, local, strict=True):
                _merge(found, row, np.nan_to_num(xy[frame]), score[frame], np.full_like(xy[frame], np.nan))
        return found
