"""Score one file of predictions against one of labels."""

import re
from json import dumps
from pathlib import Path

from data.errors import InputError
from data.formats import read_labels
from data.scoring import Tolerance, score
from data.video import Video


def run(predicted: Path, truth: Path, video: Path, tolerance: float, space: str, json: bool) -> None:
    sides = re.fullmatch(r"([1-9]\d*)x([1-9]\d*)", space)
    if not (sides or space == "source") or not tolerance > 0:
        raise InputError("--space is WIDTHxHEIGHT or `source`, and --tolerance is above 0")
    source = Video(video)
    tracks = read_labels(predicted, source), read_labels(truth, source)
    if not tracks[1].known.any():
        raise InputError(f"{truth}: no frame is labelled")
    scores = score([tracks], Tolerance(tolerance, (int(sides[1]), int(sides[2])) if sides else "source"))
    print(
        dumps(scores, indent=2) if json else "\n".join(f"{key:24}{round(v, 4)}" for key, v in scores.items())
    )
