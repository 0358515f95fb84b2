"""The decoders that a student can carry inside its ONNX graph. Each reads one ball off a small map."""

from collections.abc import Callable

import torch
from torch import Tensor

from heatmaps.peaks import PEAK_RADIUS

Readout = Callable[[Tensor, bool], tuple[Tensor, Tensor]]
"""Takes (N, S, S) logits and whether they are normalised. Gives (N, 2) positions and (N,) log-odds."""


def _readout(weigh: Callable[[Tensor], Tensor]) -> Readout:
    """`weigh` turns probabilities, relative to the peak's, into the weights of a centroid."""

    def read(logits_NSS: Tensor, normalised: bool) -> tuple[Tensor, Tensor]:
        side = logits_NSS.shape[2]
        top, index = logits_NSS.flatten(1).max(1)
        axis = torch.arange(side, device=top.device, dtype=top.dtype)
        peak = torch.stack([index % side, index // side], 1).to(top.dtype)
        near = ((axis - peak[..., None]).abs() <= PEAK_RADIUS).to(top.dtype)
        if normalised:
            relative = (logits_NSS - top[:, None, None]).clamp(min=-30).exp()
        else:
            relative = logits_NSS.sigmoid() / top.sigmoid().clamp(min=1e-12)[:, None, None]
        relative = relative * near[:, 1, :, None] * near[:, 0, None, :]
        weight = weigh(relative)
        marginals = torch.stack([weight.sum(1), weight.sum(2)], 1)
        xy = (marginals * axis).sum(2) / marginals.sum(2).clamp(min=1e-12)
        return xy, top + relative.sum((1, 2)).log() if normalised else top

    return read


def _blob(relative: Tensor) -> Tensor:
    return relative * (relative > 0.5)


def _box(relative: Tensor) -> Tensor:
    inside = (relative > 0.5).to(relative.dtype)
    return inside.amax(1, keepdim=True) * inside.amax(2, keepdim=True)


READOUTS: dict[str, Readout] = {
    "peak": _readout(lambda relative: (relative - 0.1).clamp(min=0)),
    "centroid": _readout(_blob),
    "streak": _readout(_blob),  # a student's blur comes from its own head
    "box": _readout(_box),
}
