"""Turn one teacher's candidates into its own track, and choose its settings on validation clips."""

from dataclasses import replace

import numpy as np

from data.scoring import Tolerance, score
from data.track import Track
from heatmaps.candidates import Candidates, log_odds
from heatmaps.linking import LINKERS
from teachers.rectification import MAX_GAP, rectify
from teachers.weights import Teacher

_THRESHOLDS = (0.5, 0.3, 0.7, 0.15, 0.85, 0.07, 0.93, 0.03)


def link(
    found: Candidates, time: np.ndarray, name: str, threshold: float = 0.5, linker: str = "best"
) -> Track:
    probability = LINKERS[linker](found, log_odds(found.score) - log_odds(threshold))
    return found.to_track(probability, time, f"teacher:{name}")


def teacher_track(teacher: Teacher, found: Candidates, time: np.ndarray) -> Track:
    card = teacher.card
    track = link(found, time, card.name, card.threshold, card.recipe.linker)
    if teacher.inpaint is None:
        return track
    return rectify(track, found.cut, card.max_gap, teacher.inpaint, card.inpaint_residual)


def tune(teacher: Teacher, validation: list[tuple[Candidates, Track]], tolerance: Tolerance) -> Teacher:
    """The threshold, then the longest gap to fill, with the best F1."""

    def f1(option: Teacher) -> float:
        pairs = ((teacher_track(option, found, truth.time), truth) for found, truth in validation)
        return score(pairs, tolerance)["f1"]

    thresholds = (replace(teacher.card, threshold=value, max_gap=0) for value in _THRESHOLDS)
    teacher = max((replace(teacher, card=card) for card in thresholds), key=f1)
    gaps = (replace(teacher.card, max_gap=value) for value in (0, 1, 2, 4, MAX_GAP))
    return max((replace(teacher, card=card) for card in gaps), key=f1) if teacher.inpaint else teacher
