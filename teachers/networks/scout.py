"""Our own small teacher. It sees two frames each way, and shows the heavy ones where to look."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from data.window import Window
from heatmaps.network import HeatmapNetwork, conv_unit, heatmap_head
from heatmaps.recipe import Recipe
from teachers.networks.registry import register
from teachers.networks.stem import MotionStem


@register("scout", Recipe(paste=0.4))
class Scout(HeatmapNetwork):
    def __init__(self, width: int = 16, stem_stride: int = 2, frames: int = 5) -> None:
        super().__init__()
        self.window = Window(frames, (frames // 2,), "median", "grey")
        self.size_multiple = 4 * stem_stride
        w = width
        self.stem = MotionStem(frames + 1, 1, w, stem_stride)
        self.down = nn.ModuleList(
            nn.Sequential(conv_unit(inputs, outputs, 3, 2), conv_unit(outputs, outputs))
            for inputs, outputs in ((w, w), (w, 2 * w))
        )
        self.narrow = conv_unit(2 * w, w, 1)
        self.up = nn.ModuleList([conv_unit(w, w), conv_unit(w, w)])
        self.head = heatmap_head(w, 1, stem_stride)

    def forward(self, pictures_BTCHW: Tensor) -> Tensor:
        x, skips = self.stem(pictures_BTCHW), []
        for block in self.down:
            skips.append(x)
            x = block(x)
        x = self.narrow(x)
        for unit in self.up:
            x = unit(torch.add(F.interpolate(x, scale_factor=2.0), skips.pop()))
        return self.head(x)
