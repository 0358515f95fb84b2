"""Look at what the model in training gets wrong."""

import numpy as np
import torch

from data.corpus import Corpus
from heatmaps.losses import Loss
from heatmaps.network import HeatmapNetwork
from pipelines.training.lessons import to_pictures

_CLEAR_OF_BALL = 8.0
_NEAR_MISS = (1.6, 8.0)
"""Errors, in the network's pixels, that mean "found, but badly placed". The lower is WASB's 4 px at 720p."""
_MOMENT = 8
_PIXELS_A_BATCH = 512 * 288 * 2


@torch.inference_mode()
def _peaks(
    network: HeatmapNetwork, loss: Loss, corpus: Corpus, rows: np.ndarray, side: int | None, count: int
) -> tuple[np.ndarray, np.ndarray]:
    """Peaks in whole frames, or in a square around each row's ball."""
    device = next(network.parameters()).device
    sides = np.array((side, side) if side else corpus.size)
    corners = (np.nan_to_num(corpus.xy[rows]) - sides / 2).round().astype(int).clip(0, corpus.size - sides)
    batch, xy, scores = max(_PIXELS_A_BATCH // int(sides.prod()), 1), [], []
    for start in range(0, len(rows), batch):
        windows = [
            corpus.pictures(
                corpus.window_rows(row, corpus.window.anchor), np.s_[y : y + sides[1], x : x + sides[0]]
            )
            for row, (x, y) in zip(rows[start : start + batch], corners[start : start + batch], strict=True)
        ]
        peaks = network.peaks(to_pictures(np.array(windows), device), loss, count)
        xy.append(peaks.xy_NK2.cpu().numpy())
        scores.append(peaks.score_NK.cpu().numpy())
    return np.concatenate(xy) + corners[:, None], np.concatenate(scores)


def false_peaks(network: HeatmapNetwork, loss: Loss, corpus: Corpus, rows: np.ndarray) -> np.ndarray:
    """Row, x, y and score of the peaks that are not the ball."""
    xy, score = _peaks(network, loss, corpus, rows, None, 4)
    on_ball = np.linalg.norm(xy - corpus.xy[rows, None], axis=2) < _CLEAR_OF_BALL
    if not len(corpus.ball_rows):
        # With no labels any peak may be the real ball. A moment away, it has gone and the players have not.
        rows = np.array([corpus.within_shot(row, _MOMENT if row % 2 else -_MOMENT) for row in rows])
    table = np.dstack([np.broadcast_to(rows[:, None], score.shape), xy, score])
    return table[~on_ball & (score > 0)]


def on_balls(
    network: HeatmapNetwork, loss: Loss, corpus: Corpus, rows: np.ndarray, side: int | None
) -> tuple[np.ndarray, np.ndarray]:
    """How far each row's ball is missed, from 0 to 1, and whether it is found but badly localised."""
    xy, score = _peaks(network, loss, corpus, rows, side, 1)
    error = np.linalg.norm(xy[:, 0] - corpus.xy[rows], axis=1)
    found = error < _NEAR_MISS[1]
    return 1 - score[:, 0] * found, found & (error > _NEAR_MISS[0])
