"""TrackNetV3's tracker (Chen and Wang, 2023): a U-Net over a median background and eight frames."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from data.window import Window
from heatmaps.network import HeatmapNetwork, conv_unit, heatmap_head
from heatmaps.recipe import Recipe
from teachers.networks.registry import register
from teachers.networks.stem import MotionStem


def _block(inputs: int, width: int, depth: int) -> nn.Sequential:
    return nn.Sequential(*(conv_unit(width if i else inputs, width) for i in range(depth)))


@register("tracknet_v3", Recipe(target="disc", loss="wbce", mixup=0.5, rectify=True))
class TrackNetV3(HeatmapNetwork):
    def __init__(self, width: int = 64, stem_stride: int = 1, frames: int = 8) -> None:
        super().__init__()
        self.window = Window(frames, tuple(range(frames)), "median")
        self.size_multiple = 8 * stem_stride
        self.stem = MotionStem(frames + 1, 3, width, stem_stride) if stem_stride > 1 else None
        inputs, w = (width if self.stem else 3 * (frames + 1)), width
        self.down = nn.ModuleList([_block(inputs, w, 2), _block(w, 2 * w, 2), _block(2 * w, 4 * w, 3)])
        self.bottom = _block(4 * w, 8 * w, 3)
        self.up = nn.ModuleList([_block(12 * w, 4 * w, 3), _block(6 * w, 2 * w, 2), _block(3 * w, w, 2)])
        self.head = heatmap_head(width, frames, stem_stride)

    def forward(self, pictures_BTCHW: Tensor) -> Tensor:
        x = self.stem(pictures_BTCHW) if self.stem else pictures_BTCHW.flatten(1, 2) / 255
        skips = []
        for block in self.down:
            skips.append(block(x))
            x = F.max_pool2d(skips[-1], 2)
        x = self.bottom(x)
        for block in self.up:
            x = block(torch.cat([F.interpolate(x, scale_factor=2.0), skips.pop()], 1))
        return self.head(x)
