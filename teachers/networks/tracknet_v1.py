"""TrackNet (Huang et al., arXiv 1907.03698): classify each pixel's grey level in a Gaussian heatmap.

The layers are those of the PyTorch port, whose weights are the public ones. The strided form has fewer
levels, and skip connections: without them it would have to place the ball from cells of 16 or 32 pixels.
"""

import torch
from torch import Tensor, nn

from data.window import Window
from heatmaps.losses import Loss
from heatmaps.network import Lesson, heatmap_head
from heatmaps.recipe import Recipe
from teachers.networks.registry import register
from teachers.networks.unet import UNet, norm_last_unit


@register("tracknet_v1", Recipe(target="gaussian_wide", loss="grey_levels", decoder="hough"))
class TrackNetV1(UNet):
    graded = True

    def __init__(
        self, width: int = 64, stem_stride: int = 1, frames: int = 3, levels: int | None = None
    ) -> None:
        strided = stem_stride > 1
        super().__init__(Window(frames, (frames - 1,)), width, stem_stride, norm_last_unit, skips=strided)
        levels = levels or (8 if strided else 256)
        self.head = heatmap_head(width, levels, stem_stride) if strided else norm_last_unit(width, levels)
        if strided:
            # Level 0 is the background, so it starts as the likely one.
            nn.init.zeros_(self.head.get_parameter("0.bias")[: stem_stride**2])

    def scaled(self, pictures_BTCHW: Tensor) -> Tensor:
        return pictures_BTCHW.flip(1, 2) / 255  # newest first, BGR

    def level_logits(self, pictures_BTCHW: Tensor) -> Tensor:
        """(B, 1, levels, H, W)."""
        return super().forward(pictures_BTCHW)[:, None].float()

    def forward(self, pictures_BTCHW: Tensor) -> Tensor:
        """The log-odds that a pixel's level is in the upper half."""
        dark, bright = self.level_logits(pictures_BTCHW).chunk(2, dim=2)
        return torch.logsumexp(bright, 2) - torch.logsumexp(dark, 2)

    def cost(self, lesson: Lesson, loss: Loss) -> Tensor:
        if not loss.graded:
            return super().cost(lesson, loss)
        return loss.cost(self.level_logits(lesson.pictures_BTCHW), lesson.target_BMHW)
