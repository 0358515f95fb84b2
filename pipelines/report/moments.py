"""Choose the frames that are worth a picture."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import chain, zip_longest
from typing import NamedTuple

import numpy as np

from data.catalogue import Clip, load_clips
from data.track import Track, load_column
from pipelines.report.held_out import ScoredClip, prediction
from pipelines.workspace import Workspace

_PICTURES = 6


class Moment(NamedTuple):
    clip: Clip
    frame: int
    caption: str
    label_xy: np.ndarray
    predicted_xy: np.ndarray = np.full(2, np.nan)


def worst_failures(workspace: Workspace, clips: list[ScoredClip], model: str) -> Iterator[Moment]:
    """The middle of each of the longest stretches of wrong frames."""
    stretches = []
    for entry in clips:
        outcomes = entry.outcomes[model]
        wrong = (outcomes.ball | outcomes.predicted) & ~outcomes.hit
        edges = np.flatnonzero(np.diff(wrong, prepend=False, append=False)).reshape(-1, 2)
        stretches += [(stop - start, (start + stop) // 2, entry) for start, stop in edges.tolist()]
    for length, row, entry in sorted(stretches, key=lambda stretch: -stretch[0])[:_PICTURES]:
        outcomes, frame = entry.outcomes[model], int(np.flatnonzero(entry.truth.known)[row])
        if not outcomes.ball[row]:
            fault = "False ball"
        elif not outcomes.predicted[row]:
            fault = "Missed"
        else:
            fault = f"{entry.error_source_px[model][row]:.0f} px off"
        cases = "".join(f", {case}" for case, rows in outcomes.slices.items() if rows[row])
        caption = f"{fault}{cases}" + f"; {length} wrong in a row" * (length > 1)
        predicted = prediction(workspace, model, entry.clip).resized(entry.truth.size)
        yield Moment(entry.clip, frame, caption, entry.truth.xy[frame], predicted.xy[frame])


def mined_frames(workspace: Workspace) -> list[Moment]:
    """Each kind of hard frame in turn, from a few clips spread over the training footage."""
    clips = load_clips(workspace.outputs / "mined" / "all" / "clips.index")
    by_case = defaultdict(list)
    for clip in clips[:: len(clips) // (2 * _PICTURES) + 1]:
        file = workspace.clip_file("mined/all", clip)
        labels = Track.load(file).resized(clip.size)
        weight, reason = load_column(file, "weight"), load_column(file, "reason")
        taught = (weight > 0) & labels.has_ball
        for text in sorted(set(reason[taught])):
            if case := ", ".join(
                word for word in text.split("+") if word not in ("human", "lone_label", "long_rally")
            ).replace("_", " "):
                frames = np.flatnonzero(taught & (reason == text))
                frame = int(frames[len(frames) // 2])
                caption = (
                    f"{case.capitalize()}; weight {round(weight[frame], 1):g}; {labels.origin[frame]} label"
                )
                by_case[case].append(Moment(clip, frame, caption, labels.xy[frame].copy()))
    return [moment for moment in chain(*zip_longest(*by_case.values())) if moment][:_PICTURES]
