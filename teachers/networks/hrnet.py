"""The small HRNet of WASB and BlurBall: four resolutions side by side, which exchange features."""

import torch.nn.functional as F
from torch import Tensor, nn

from data.window import Window
from heatmaps.network import HeatmapNetwork, Residual, conv_unit, heatmap_head
from teachers.networks.scaling import imagenet_scaled
from teachers.networks.stem import MotionStem


def _linear_unit(inputs: int, outputs: int, kernel: int = 3, stride: int = 1) -> nn.Sequential:
    convolution, norm, _ = conv_unit(inputs, outputs, kernel, stride)
    return nn.Sequential(convolution, norm)


class _SqueezeExcite(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        hidden = max(1, width // 16)
        self.gate = nn.Sequential(
            nn.Linear(width, hidden, bias=False),
            nn.ReLU(),
            nn.Linear(hidden, width, bias=False),
            nn.Sigmoid(),
        )

    def forward(self, x: Tensor) -> Tensor:
        return x * self.gate(F.adaptive_avg_pool2d(x, 1).flatten(1))[..., None, None]


def _basic_block(width: int, excite: bool) -> Residual:
    gate = [_SqueezeExcite(width)] if excite else []
    return Residual([conv_unit(width, width), _linear_unit(width, width), *gate])


def _exchange(widths: list[int], source: int, target: int) -> nn.Module:
    """Brings one branch to another's width, and to its resolution if that is coarser."""
    if source == target:
        return nn.Identity()
    if source > target:
        return _linear_unit(widths[source], widths[target], 1)
    halvings = [conv_unit(widths[source], widths[source], 3, 2) for _ in range(target - source - 1)]
    return nn.Sequential(*halvings, _linear_unit(widths[source], widths[target], 3, 2))


class _Stage(nn.Module):
    def __init__(self, widths: list[int], outputs: int, excite: bool) -> None:
        super().__init__()
        self.branches = nn.ModuleList(
            nn.Sequential(_basic_block(width, excite), _basic_block(width, excite)) for width in widths
        )
        self.exchanges = nn.ModuleList(
            nn.ModuleList(_exchange(widths, source, target) for source in range(len(widths)))
            for target in range(outputs)
        )

    def forward(self, inputs: list[Tensor]) -> list[Tensor]:
        branches = [branch(x) for branch, x in zip(self.branches, inputs, strict=True)]
        outputs = []
        for target, exchanges in enumerate(self.exchanges):
            *terms, total = (exchange(x) for exchange, x in zip(exchanges.children(), branches, strict=True))
            # Summing from the coarsest up takes one doubling a level in place of one enlargement a term.
            for source in reversed(range(len(terms))):
                total = terms[source] + (
                    F.interpolate(total, scale_factor=2.0) if source >= target else total
                )
            outputs.append(total.relu_())
        return outputs


class HRNet(HeatmapNetwork):
    excite = False
    """Whether the basic blocks have squeeze-and-excitation."""

    def __init__(self, width: int = 16, stem_stride: int = 1, frames: int = 3) -> None:
        """`width` is that of the finest branch."""
        super().__init__()
        self.window, self.size_multiple = Window(frames, tuple(range(frames))), 8 * stem_stride
        w, widths = width, [width << level for level in range(4)]
        self.strided = stem_stride > 1
        self.stem = (
            MotionStem(frames, 3, 4 * w, stem_stride) if self.strided else conv_unit(3 * frames, 4 * w)
        )
        bottleneck = [conv_unit(4 * w, 2 * w, 1), conv_unit(2 * w, 2 * w), _linear_unit(2 * w, 8 * w, 1)]
        self.trunk = nn.Sequential(
            conv_unit(4 * w, 4 * w), Residual([*bottleneck], _linear_unit(4 * w, 8 * w, 1))
        )
        self.finest = conv_unit(8 * w, w)
        self.coarser = nn.ModuleList(
            conv_unit(a, b, 3, 2) for a, b in zip([8 * w, *widths[1:3]], widths[1:], strict=True)
        )
        self.stages = nn.ModuleList(
            _Stage(widths[:n], outputs, self.excite) for n, outputs in [(2, 2), (3, 3), (4, 1)]
        )
        self.head = heatmap_head(w, frames, stem_stride)

    def forward(self, pictures_BTCHW: Tensor) -> Tensor:
        x = self.trunk(
            self.stem(pictures_BTCHW if self.strided else imagenet_scaled(pictures_BTCHW).flatten(1, 2))
        )
        branches = [self.finest(x)]
        for coarser, stage in zip(self.coarser, self.stages, strict=True):
            branches = stage([*branches, coarser(x)])
            x = branches[-1]
        return self.head(x)
