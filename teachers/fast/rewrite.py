"""Swap a network's layers for fused ones."""

import copy
from dataclasses import dataclass, replace
from functools import lru_cache

import torch
from torch import Tensor, nn
from torch.nn.utils import fuse_conv_bn_weights

from heatmaps.network import HeatmapNetwork, Residual
from teachers.fast import winograd
from teachers.fast.convolution import FusedConv, UpsampledConv, has_onednn
from teachers.networks.stem import MOTION_GAIN, MotionStem
from teachers.networks.unet import UpBlock


@dataclass
class _Folded:
    """A convolution with the batch norm and ReLU that follow it."""

    weight: Tensor
    bias: Tensor | None
    stride: list[int]
    padding: list[int]
    relu: bool = False

    def built(self, dtype: torch.dtype) -> FusedConv:
        wide = (
            dtype == torch.float32
            and has_onednn(self.weight.device)
            and winograd.pays(self.weight, self.stride)
        )
        kind = winograd.WinogradConv if wide else FusedConv
        return kind(self.weight.to(dtype), self.bias, self.stride, self.padding, self.relu)


def _flattened(sequence: nn.Module) -> list[nn.Module]:
    return [
        layer
        for child in sequence.children()
        for layer in (_flattened(child) if type(child) in (nn.Sequential, nn.Identity) else [child])
    ]


def _folded(sequence: nn.Module) -> list[_Folded | nn.Module]:
    steps: list[_Folded | nn.Module] = []
    for layer in _flattened(sequence):
        last = steps[-1] if steps and isinstance(steps[-1], _Folded) and not steps[-1].relu else None
        if isinstance(layer, nn.Conv2d | nn.Conv3d) and _is_plain(layer):
            steps.append(_Folded(layer.weight, layer.bias, list(layer.stride), [*map(int, layer.padding)]))
        elif last and isinstance(layer, nn.BatchNorm2d | nn.BatchNorm3d):
            assert layer.running_mean is not None and layer.running_var is not None
            last.weight, last.bias = fuse_conv_bn_weights(
                last.weight,
                last.bias,
                layer.running_mean,
                layer.running_var,
                layer.eps,
                layer.weight,
                layer.bias,
            )
        elif last and isinstance(layer, nn.ReLU):
            last.relu = True
        else:
            steps.append(layer)
    return steps


def _is_plain(layer: nn.Conv2d | nn.Conv3d) -> bool:
    zero_padded = layer.padding_mode == "zeros" and not isinstance(layer.padding, str)
    return zero_padded and layer.groups == 1 and set(layer.dilation) == {1}


def _built(steps: list[_Folded | nn.Module], dtype: torch.dtype) -> nn.Sequential:
    return nn.Sequential(*(s.built(dtype) if isinstance(s, _Folded) else _rewritten(s, dtype) for s in steps))


class _FastUpBlock(nn.Module):
    """Neither the doubled features nor their concatenation with the skipped ones is ever formed."""

    def __init__(self, block: UpBlock, dtype: torch.dtype) -> None:
        super().__init__()
        first, *rest = _folded(block)
        assert isinstance(first, _Folded) and first.bias is not None
        coarse = 2 * len(first.weight)
        self.doubling, self.bias = UpsampledConv(first.weight[:, :coarse], dtype), first.bias[:, None, None]
        self.skipping = replace(first, weight=first.weight[:, coarse:]).built(dtype)
        self.rest = _built(rest, dtype)

    def forward(self, coarse: Tensor, skip: Tensor | None = None) -> Tensor:
        x = self.doubling(coarse)
        return self.rest(
            x.add_(self.bias).relu_() if skip is None else self.skipping(skip, x, overwrite=True)
        )


class _FastResidual(nn.Module):
    """The last convolution adds the shortcut and applies the ReLU."""

    def __init__(
        self, body: list[_Folded | nn.Module], last: _Folded, shortcut: nn.Module, dtype: torch.dtype
    ) -> None:
        super().__init__()
        self.body, self.last = _built(body, dtype), replace(last, relu=True).built(dtype)
        self.shortcut = _rewritten(shortcut, dtype)

    def forward(self, x: Tensor) -> Tensor:
        shortcut = self.shortcut(x)
        return self.last(self.body(x), shortcut, overwrite=shortcut is not x)


class _FastMotionStem(nn.Module):
    """The change of basis moves into the weights, and time becomes an axis of the kernel.

    Decoded frames are then read as they lie in memory. The still scene now cancels inside the sum, which
    takes float32.
    """

    def __init__(self, stem: MotionStem) -> None:
        super().__init__()
        (unit,) = _folded(stem.unit)
        assert isinstance(unit, _Folded)
        given = unit.weight.unflatten(1, (-1, stem.channels))
        middle, weight = given.shape[1] // 2, given * MOTION_GAIN
        weight[:, middle] += given[:, middle] / 128 - weight.sum(1)
        shifted = replace(
            unit, weight=weight.transpose(1, 2), stride=[1, *unit.stride], padding=[0, *unit.padding]
        )
        self.conv, linear = (
            shifted.built(torch.float32),
            replace(shifted, bias=None, relu=False).built(torch.float32),
        )
        # The stem centres the pictures on 128 before it pads them, so the borders need their own bias.
        self._centring = lru_cache(4)(lambda shape: linear(torch.full((1, *shape), -128.0)))

    def forward(self, pictures_BTCHW: Tensor) -> Tensor:
        x = pictures_BTCHW.transpose(1, 2)
        return self.conv(x, self._centring(x.shape[1:]).expand(len(x), -1, -1, -1, -1))[:, :, 0]


def _rewritten(module: nn.Module, dtype: torch.dtype) -> nn.Module:
    if type(module) is nn.Sequential:
        return _built(_folded(module), dtype)
    if isinstance(module, UpBlock):
        return _FastUpBlock(module, dtype)
    if isinstance(module, MotionStem) and has_onednn(next(module.parameters()).device):
        return _FastMotionStem(module)
    if isinstance(module, Residual):
        *body, last = _folded(module.body)
        if isinstance(last, _Folded):
            return _FastResidual(body, last, module.shortcut, dtype)
    for name, child in list(module.named_children()):
        setattr(module, name, _rewritten(child, dtype))
    return module


@torch.no_grad()
def accelerated(network: HeatmapNetwork, dtype: torch.dtype) -> nn.Module:
    """A copy for inference alone, whose convolutions compute in `dtype`."""
    network = copy.deepcopy(network).eval().requires_grad_(False)
    # Other people's classes may rely on their layers' attributes or on the layout of their results.
    return _rewritten(network, dtype) if type(network).__module__.startswith("teachers.") else network
