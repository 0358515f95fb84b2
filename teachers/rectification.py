"""Fill short gaps between detections with InpaintNet, and mark what was filled."""

import numpy as np
import torch
from torch import Tensor

from data.geometry import Size
from data.motion import off_the_edges
from data.track import FILLED, State, Track
from teachers.networks.inpaintnet import InpaintNet

WINDOW = 16
MAX_GAP = 8
_STEPS = 300


def short_gaps(track: Track, cuts: np.ndarray, max_gap: int) -> list[range]:
    """Runs of frames without a position, with the ball inside the picture on both sides and no cut."""
    seen, inside = np.flatnonzero(track.has_ball), off_the_edges(track)
    return [
        range(before + 1, after)
        for before, after in zip(seen[:-1], seen[1:], strict=True)  # noqa: RUF007
        if 1 < after - before <= max_gap + 1
        and inside[before]
        and inside[after]
        and not cuts[before + 1 : after + 1].any()
    ]


def _straight(xy_L2: np.ndarray) -> np.ndarray:
    known = np.flatnonzero(~np.isnan(xy_L2[:, 0]))
    return np.stack([np.interp(np.arange(len(xy_L2)), known, axis[known]) for axis in xy_L2.T], 1)


def _redraw(network: InpaintNet, xy_BL2: np.ndarray, size: Size, residual: bool) -> Tensor:
    """Positions for whole windows, in which the missing points are NaN."""
    mask = torch.from_numpy(np.isnan(xy_BL2[..., :1])).float()
    if not residual:
        return network(torch.from_numpy(np.nan_to_num(xy_BL2) / size).float(), mask) * torch.tensor(size)
    # Seen from its own centre and at its own scale, one flight looks like another: few labels suffice.
    line = torch.from_numpy(np.stack([_straight(window) for window in xy_BL2])).float()
    centred = line - line.mean(1, keepdim=True)
    scale = centred.abs().amax((1, 2), keepdim=True) + 0.01 * size[0]
    return line + (network(centred / scale, mask) - 0.5) * 2 * scale


@torch.inference_mode()
def rectify(
    track: Track, cuts: np.ndarray, max_gap: int, network: InpaintNet, residual: bool = True
) -> Track:
    filled, shot = track[:], np.cumsum(cuts)
    for gap in short_gaps(track, cuts, min(max_gap, WINDOW - 2)):
        rows = np.arange(WINDOW) + gap.start - (WINDOW - len(gap)) // 2
        inside = rows.clip(0, len(track) - 1)
        window = np.where((shot[inside] == shot[gap.start])[:, None], track.xy[inside], np.nan)
        xy = _redraw(network, window[None], track.size, residual)[0].numpy()
        filled.xy[gap] = xy[np.isin(rows, gap)].clip(0, np.subtract(track.size, 1))
        filled.state[gap], filled.origin[gap] = State.HIDDEN, FILLED
        filled.confidence[gap] = track.confidence[[gap.start - 1, gap.stop]].min() / 2
    return filled


def train_rectifier(network: InpaintNet, tracks: list[Track], seed: int) -> bool:
    """Teach it to redraw runs cut out of labelled flights. False if there are none long enough."""
    windows = [
        track.xy[start : start + WINDOW]
        for track in tracks
        for start in np.flatnonzero(np.convolve(track.has_ball, np.ones(WINDOW))[WINDOW - 1 :] == WINDOW)
    ]
    if not windows:
        return False
    rng, size = np.random.default_rng(seed), tracks[0].size
    optimiser = torch.optim.AdamW(network.parameters())
    cycle = torch.optim.lr_scheduler.OneCycleLR(optimiser, 2e-3, total_steps=_STEPS)
    for _ in range(_STEPS):
        truth = np.stack([windows[i] for i in rng.integers(len(windows), size=32)])
        truth[..., 0] *= rng.choice((-1, 1), (32, 1))
        lengths = rng.integers(1, MAX_GAP + 1, (32, 1))
        place = np.arange(WINDOW) - (WINDOW - lengths) // 2
        gap = (place >= 0) & (place < lengths)
        seen = np.where(gap[..., None], np.nan, truth + rng.normal(0, 0.001 * size[0], truth.shape))
        offsets = _redraw(network, seen, size, residual=True) - torch.from_numpy(truth)
        error = offsets[torch.from_numpy(gap)].norm(dim=1)
        optimiser.zero_grad()
        error.add(1).log().mean().backward()
        optimiser.step()
        cycle.step()
    return True
