"""The VGG-shaped U-Net of every TrackNet."""

from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from data.window import Window
from heatmaps.network import HeatmapNetwork, conv_unit, heatmap_head
from teachers.networks.stem import MotionStem

Unit = Callable[[int, int], nn.Sequential]


def norm_last_unit(inputs: int, outputs: int) -> nn.Sequential:
    """Convolution, ReLU, batch norm: the order of V1 and V2."""
    return nn.Sequential(nn.Conv2d(inputs, outputs, 3, 1, 1), nn.ReLU(inplace=True), nn.BatchNorm2d(outputs))


class UpBlock(nn.Sequential):
    """Units that read coarse features at twice their resolution, followed by the skipped ones if any."""

    def forward(self, coarse: Tensor, skip: Tensor | None = None) -> Tensor:
        upsampled = F.interpolate(coarse, scale_factor=2.0)
        return super().forward(upsampled if skip is None else torch.cat([upsampled, skip], 1))


class UNet(HeatmapNetwork):
    def __init__(
        self,
        window: Window,
        width: int,
        stem_stride: int,
        unit: Unit = conv_unit,
        skips: bool = True,
        extra_inputs: int = 0,
    ) -> None:
        """`extra_inputs` counts the channels that a subclass's `embed` adds to the pictures."""
        super().__init__()
        self.window, self.size_multiple, self.skips = window, 8 * stem_stride, skips
        self.stem = MotionStem(window.pictures, 3, width, stem_stride) if stem_stride > 1 else None

        def units(inputs: int, outputs: int, depth: int) -> list[nn.Sequential]:
            return [unit(outputs if i else inputs, outputs) for i in range(depth)]

        w, first = width, (width if self.stem else 3 * window.pictures) + extra_inputs
        down = [(first, w, 2), (w, 2 * w, 2), (2 * w, 4 * w, 3)]
        self.down = nn.ModuleList(nn.Sequential(*units(*shape)) for shape in down)
        self.bottom = nn.Sequential(*units(4 * w, 8 * w, 3))
        self.up = nn.ModuleList(UpBlock(*units((2 + skips) * n, n, depth)) for _, n, depth in down[::-1])
        self.head = heatmap_head(width, len(window.answered), stem_stride)

    def scaled(self, pictures_BTCHW: Tensor) -> Tensor:
        """The pictures in the order and range that the published weights expect."""
        return pictures_BTCHW / 255

    def embed(self, pictures_BTCHW: Tensor) -> Tensor:
        return self.stem(pictures_BTCHW) if self.stem else self.scaled(pictures_BTCHW).flatten(1, 2)

    def forward(self, pictures_BTCHW: Tensor) -> Tensor:
        x, skipped = self.embed(pictures_BTCHW), []
        for block in self.down:
            x = block(x)
            skipped.append(x if self.skips else None)
            x = F.max_pool2d(x, 2)
        x = self.bottom(x)
        for block in self.up:
            x = block(x, skipped.pop())
        return self.head(x)
