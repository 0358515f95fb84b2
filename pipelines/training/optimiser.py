"""AdamW, with Muon for the convolutions inside a network, which then learn more in the same steps."""

from typing import Any

import torch
from torch import Tensor, nn

from pipelines.training.schedule import Schedule

_MUON_RATE = 3.5
"""As a multiple of AdamW's."""
_MOMENTUM = 0.9


def _orthogonalised(matrix: Tensor) -> Tensor:
    """Newton-Schulz steps, which bring every singular value near to 1."""
    x = matrix / (matrix.norm() + 1e-12)
    for _ in range(4):
        gram = x @ x.T
        x = torch.addmm(x, torch.addmm(gram, gram, gram, beta=-4.775, alpha=2.0315), x, beta=3.4445)
    return x


class Optimiser:
    """torch's own Muon takes no convolutions, and rounds to bfloat16."""

    def __init__(self, network: nn.Module, schedule: Schedule) -> None:
        self._schedule = schedule
        convolutions = (module for module in network.modules() if isinstance(module, nn.Conv2d | nn.Conv3d))
        # Pointwise ones with a bias are heads, whose scale matters.
        inner = [c.weight for c in convolutions if c.kernel_size[-1] > 1 or c.bias is None]
        self._kernels = inner if schedule.optimiser == "muon" else []
        self._momenta = [torch.zeros_like(kernel) for kernel in self._kernels]
        others = [weight for weight in network.parameters() if not any(weight is k for k in self._kernels)]
        groups = [
            {"params": [weight for weight in others if (weight.dim() > 1) == decays], "weight_decay": decay}
            for decays, decay in ((True, schedule.weight_decay), (False, 0.0))
        ]
        self._adam = torch.optim.AdamW(groups, betas=(0.9, 0.98), eps=1e-10, fused=True)

    @torch.no_grad()
    def step(self, number: int) -> None:
        """Use up the gradients."""
        rate = self._schedule.rate(number)
        for group in self._adam.param_groups:
            group["lr"] = rate
        self._adam.step()
        self._adam.zero_grad()
        for kernel, momentum in zip(self._kernels, self._momenta, strict=True):
            if kernel.grad is not None:
                ahead = kernel.grad.lerp_(momentum.lerp_(kernel.grad, 1 - _MOMENTUM), _MOMENTUM).movedim(
                    1, -1
                )
                change = _orthogonalised(ahead.flatten(1)).view(ahead.shape).movedim(-1, 1)
                kernel.mul_(1 - _MUON_RATE * rate * self._schedule.weight_decay)
                kernel.sub_(change, alpha=_MUON_RATE * rate)
                kernel.grad = None

    def state(self) -> dict[str, Any]:
        return {"adam": self._adam.state_dict(), "momenta": self._momenta}

    def restore(self, state: dict[str, Any]) -> None:
        self._adam.load_state_dict(state["adam"])
        for momentum, saved in zip(self._momenta, state["momenta"], strict=True):
            momentum.copy_(saved)
