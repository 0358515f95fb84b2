"""Losses, each with the reading of logits as probabilities that it trains.

Logits are (B, M, H, W). A loss gives (B, M), so that each map can have its own weight.
"""

from collections.abc import Callable
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

_PIXELS = (-2, -1)


@dataclass(frozen=True)
class Loss:
    cost: Callable[[Tensor, Tensor], Tensor]
    normalised: bool = False
    """Whether the pixels and "no ball" compete for a total probability of 1."""
    graded: bool = False
    """Whether it takes (B, M, grey levels, H, W) logits in place of one logit a pixel."""

    def probability(self, logits: Tensor) -> Tensor:
        if not self.normalised:
            return logits.sigmoid()
        return _log_softmax(logits.flatten(-2))[..., :-1].clamp(min=-60).exp().reshape(logits.shape)

    def scaled(self, target: Tensor, presence_BM: Tensor) -> Tensor:
        """Make a drawn target say how likely the ball is there at all."""
        if self.normalised:
            target = target / target.sum(_PIXELS, keepdim=True).clamp(min=1.0)
        return target * presence_BM[..., None, None]


def _log_softmax(logits: Tensor) -> Tensor:
    """Over the last axis and one more outcome, "no ball", whose logit is fixed at zero."""
    return F.pad(logits, (0, 1)).log_softmax(-1)


def _with_no_ball(target: Tensor) -> Tensor:
    return torch.cat([target, (1 - target.sum(-1, keepdim=True)).clamp(min=0)], -1)


def bce(logits: Tensor, target: Tensor) -> Tensor:
    return F.binary_cross_entropy_with_logits(logits, target, reduction="none").mean(_PIXELS)


def wbce(logits: Tensor, target: Tensor) -> Tensor:
    p, log_p = logits.sigmoid(), F.logsigmoid(logits)
    return -((1 - p) ** 2 * target * log_p + p**2 * (1 - target) * (log_p - logits)).mean(_PIXELS)


def quality_focal(logits: Tensor, target: Tensor) -> Tensor:
    entropy = F.binary_cross_entropy_with_logits(logits, target, reduction="none")
    return ((target - logits.sigmoid()) ** 2 * entropy).mean(_PIXELS)


def mse(logits: Tensor, target: Tensor) -> Tensor:
    return ((logits.sigmoid() - target) ** 2).mean(_PIXELS)


def grey_levels(logits_BMLHW: Tensor, target: Tensor) -> Tensor:
    """TrackNet V1: classify each pixel's grey level in the target."""
    level = (target * (logits_BMLHW.shape[2] - 1)).long()
    return F.cross_entropy(logits_BMLHW.transpose(1, 2), level, reduction="none").mean(_PIXELS)


def softmax(logits: Tensor, target: Tensor) -> Tensor:
    return -(_with_no_ball(target.flatten(-2)) * _log_softmax(logits.flatten(-2))).sum(-1)


def _softmax_bce(logits: Tensor, target: Tensor) -> Tensor:
    log_p, target = _log_softmax(logits), _with_no_ball(target)
    log_not_p = torch.log1p(-log_p.clamp(min=-60).exp() * (1 - 1e-6))
    return -(target * log_p + (1 - target) * log_not_p).sum(-1)


def softmax_bce(logits: Tensor, target: Tensor) -> Tensor:
    """TOTNet's 2-D loss."""
    return _softmax_bce(logits.flatten(-2), target.flatten(-2))


def xy_bce(logits: Tensor, target: Tensor) -> Tensor:
    """TOTNet's 1-D loss: one distribution over the columns and one over the rows."""
    along_x, along_y = (_softmax_bce(logits.amax(axis), target.sum(axis)) for axis in _PIXELS)
    return along_x + along_y


LOSSES: dict[str, Loss] = {
    "bce": Loss(bce),
    "wbce": Loss(wbce),
    "quality_focal": Loss(quality_focal),
    "mse": Loss(mse),
    "grey_levels": Loss(grey_levels, graded=True),
    "softmax": Loss(softmax, normalised=True),
    "softmax_bce": Loss(softmax_bce, normalised=True),
    "xy_bce": Loss(xy_bce, normalised=True),
}
