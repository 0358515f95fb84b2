"""Winograd's convolution along the rows: 8 products where 3x3 kernels take 18 and 2x2 kernels 14.

Only one axis is transformed. The transforms are then matrix products over whole rows in memory, and the
other axes are left to ordinary convolutions, which run near the processor's peak. It needs float32.
"""

import numpy as np
import torch
from torch import Tensor

from teachers.fast.convolution import FusedConv, channels_last

_POINTS = (1.0, -1.0, 0.0, 2.0, -2.0, 0.5, -0.5)
"""Where the polynomials are evaluated, besides infinity. These keep the rounding error small."""
_TILE = len(_POINTS) + 1
_FEWEST_ROWS = 18


def _evaluation(terms: int) -> np.ndarray:
    return np.vstack([np.vander(_POINTS, terms, increasing=True), np.eye(terms)[-1]])


def pays(weight: Tensor, stride: list[int]) -> bool:
    """Whether the products saved for a pixel outweigh the transforms of its inputs and outputs."""
    outputs, inputs = weight.shape[:2]
    return weight.shape[-2] in (2, 3) and set(stride) == {1} and weight.numel() > 350 * (inputs + outputs)


class WinogradConv(FusedConv):
    def __init__(
        self, weight: Tensor, bias: Tensor | None, stride: list[int], padding: list[int], relu: bool = False
    ) -> None:
        super().__init__(weight, bias, stride, padding, relu)
        self.taps, self.top = weight.shape[-2], padding[-2]
        self.step = _TILE + 1 - self.taps
        self.into, self.back, of_kernel = (
            torch.tensor(matrix, dtype=torch.float32)
            for matrix in (
                np.linalg.inv(_evaluation(_TILE)).T,
                _evaluation(self.step).T,
                _evaluation(self.taps),
            )
        )
        kernels = torch.tensordot(of_kernel, weight, ([1], [weight.ndim - 2])).unsqueeze(-2)
        # The product at the point 1 enters every output row once, so it carries the bias.
        self.products = [
            FusedConv(kernel, None if point else bias, stride, [*padding[:-2], 0, padding[-1]])
            for point, kernel in enumerate(kernels)
        ]

    def forward(self, x: Tensor, addend: Tensor | None = None, overwrite: bool = False) -> Tensor:
        height = x.shape[-2]
        if height < _FEWEST_ROWS:
            return super().forward(x, addend, overwrite)
        pixels = channels_last(x, torch.float32).movedim(1, -1)
        planes, rows_out = pixels.flatten(0, -4).flatten(-2), height + 2 * self.top + 1 - self.taps
        starts = range(0, rows_out, self.step)
        tiles = planes.new_empty(_TILE, len(planes), len(starts), planes.shape[-1])
        for plane, tiles_of_plane in zip(planes, tiles.unbind(1), strict=True):
            for start, tile in zip(starts, tiles_of_plane.unbind(1), strict=True):
                # Rows beyond the picture are zero, so their columns of the transform are left out.
                first = start - self.top
                rows = plane[max(first, 0) : first + _TILE]
                torch.mm(self.into[:, max(-first, 0) :][:, : len(rows)], rows, out=tile)
        tiles = tiles.view(_TILE, *pixels.shape[:-3], len(starts), *pixels.shape[-2:])
        products = torch.stack(
            [
                conv(tile.movedim(-1, 1)).movedim(1, -1)
                for conv, tile in zip(self.products, tiles, strict=True)
            ],
            -3,
        )
        y = (self.back @ products.flatten(-2)).flatten(-3, -2)[..., :rows_out, :]
        y = y.unflatten(-1, products.shape[-2:]).movedim(-1, 1)
        y = y if addend is None else y.add_(addend)
        return y.relu_() if self.relu else y
