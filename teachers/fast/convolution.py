"""Convolutions for inference, channels last, with weights packed once for oneDNN."""

from collections.abc import Callable
from functools import lru_cache

import torch
import torch.nn.functional as F
from torch import Tensor, nn

_PACKED_SHAPES = 4
_mkldnn = torch.ops.mkldnn


def has_onednn(device: torch.device) -> bool:
    return device.type == "cpu" and torch.backends.mkldnn.is_available()


def channels_last(x: Tensor, dtype: torch.dtype) -> Tensor:
    return x.movedim(1, -1).contiguous().to(dtype).movedim(-1, 1)


def _packer(reorder: str, weight: Tensor, geometry: tuple[object, ...]) -> Callable[[torch.Size], Tensor]:
    """Gives the weight in the blocked order that oneDNN's kernel for an input's shape reads."""
    pack = lru_cache(_PACKED_SHAPES)(lambda shape: getattr(_mkldnn, reorder)(weight, *geometry, (1, *shape)))
    return lambda shape: pack(shape[1:])


class FusedConv(nn.Module):
    """2-D or 3-D, with its bias, an addend and ReLU in the same pass. It computes in the weight's dtype."""

    def __init__(
        self, weight: Tensor, bias: Tensor | None, stride: list[int], padding: list[int], relu: bool = False
    ) -> None:
        super().__init__()
        self.weight, self.relu = channels_last(weight, weight.dtype), relu
        self.bias = None if bias is None else bias.to(weight.dtype)
        self.geometry = (padding, stride, [1] * len(stride), 1)
        self._packed = _packer("_reorder_convolution_weight", self.weight, self.geometry)

    def forward(self, x: Tensor, addend: Tensor | None = None, overwrite: bool = False) -> Tensor:
        """`overwrite` allows the result to take the addend's memory."""
        x = channels_last(x, self.weight.dtype)
        if not has_onednn(x.device):
            padding, stride, *_ = self.geometry
            y = (F.conv2d if x.ndim == 4 else F.conv3d)(x, self.weight, self.bias, stride, padding)
            y = y if addend is None else y.add_(addend)
            return y.relu_() if self.relu else y
        operands = (self._packed(x.shape), self.bias, *self.geometry)
        if addend is None:
            return _mkldnn._convolution_pointwise(x, *operands, "relu" if self.relu else "none", [], "")
        addend = channels_last(addend, x.dtype)
        then: tuple[object, ...] = ("add", None, "relu" if self.relu else None, [], None)
        if overwrite:
            return _mkldnn._convolution_pointwise_.binary(addend, x, *operands, *then)
        return _mkldnn._convolution_pointwise.binary(x, addend, *operands, *then)


class UpsampledConv(nn.Module):
    """Nearest doubling and then a 3x3 convolution, as one transposed convolution of 4/9 the cost."""

    def __init__(self, weight: Tensor, dtype: torch.dtype) -> None:
        super().__init__()
        # A coarse pixel fills 2x2 fine ones, so it acts through the sum of four shifted kernels.
        merged = F.avg_pool2d(weight, 2, 1, 1, divisor_override=1).flip(2, 3).transpose(0, 1)
        self.weight = channels_last(merged, dtype)
        self.geometry = ([1, 1], [0, 0], [2, 2], [1, 1], 1)
        self._packed = _packer("_reorder_convolution_transpose_weight", self.weight, self.geometry)

    def forward(self, x: Tensor) -> Tensor:
        x = channels_last(x, self.weight.dtype)
        if not has_onednn(x.device):
            return F.conv_transpose2d(x, self.weight, None, 2, 1)
        return _mkldnn._convolution_transpose_pointwise(
            x, self._packed(x.shape), None, *self.geometry, "none", [], ""
        )
