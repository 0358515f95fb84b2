"""Batch norm over the samples of all workers. torch's own needs CUDA."""

from functools import partial
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor, nn
from torch.nn.modules.batchnorm import _BatchNorm


class _SumOverWorkers(torch.autograd.Function):
    @staticmethod
    def forward(_: Any, values: Tensor) -> Tensor:
        dist.all_reduce(total := values.clone())
        return total

    @staticmethod
    def backward(_: Any, *gradients: Tensor) -> Tensor:
        return _SumOverWorkers.forward(None, gradients[0])


def _forward(norm: _BatchNorm, x: Tensor) -> Tensor:
    if not norm.training:
        return _BatchNorm.forward(norm, x)
    variance, mean = (
        value.double() for value in torch.var_mean(x.float(), (0, *range(2, x.dim())), correction=0)
    )
    own = torch.stack([torch.ones_like(mean), mean, variance + mean**2]) * (x.numel() // x.shape[1])
    count, total, squares = _SumOverWorkers.apply(own)
    mean, variance = (total / count).float(), (squares / count - (total / count) ** 2).float()
    assert norm.running_mean is not None and norm.running_var is not None and norm.momentum is not None
    with torch.no_grad():
        norm.running_mean.lerp_(mean, norm.momentum)
        norm.running_var.lerp_(variance * (count / (count - 1)).float(), norm.momentum)
    scale, along_channels = norm.weight * (variance + norm.eps).rsqrt(), (-1, *[1] * (x.dim() - 2))
    return ((x - mean.view(along_channels)) * scale.view(along_channels) + norm.bias.view(along_channels)).to(
        x.dtype
    )


def share_batch_norm(network: nn.Module) -> None:
    for module in network.modules():
        if isinstance(module, _BatchNorm):
            module.forward = partial(_forward, module)  # type: ignore[method-assign]
