"""TOTNet (Xu et al., arXiv 2508.09650): a U-Net of spatial and temporal convolutions over five frames.

Departures: it answers the middle frame unless `causal`; it can say "no ball"; and the temporal layers
that the original computes and throws away are not built.
"""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from data.window import Window
from heatmaps.network import HeatmapNetwork, heatmap_head
from heatmaps.recipe import Recipe
from teachers.networks.registry import register
from teachers.networks.scaling import imagenet_scaled
from teachers.networks.stem import FrameStem

FRAMES = 5
_POOLS_IN_TIME = ((1, 1, 0), (3, 2, 1), (3, 1, 0))
"""Kernel, stride and padding of the original's adaptive pooling to 5, 3 and 1 frames, which is slower."""


def _unit(inputs: int, outputs: int, frames: int, kernel: int) -> nn.Sequential:
    # A kernel of 2 is padded at the end only.
    pad = nn.ZeroPad3d((0, 1, 0, 1, 0, 0)) if kernel == 2 else nn.Identity()
    convolution = nn.Conv3d(
        inputs, outputs, (frames, kernel, kernel), 1, (frames // 2, (kernel - 1) // 2, (kernel - 1) // 2)
    )
    return nn.Sequential(pad, convolution, nn.BatchNorm3d(outputs), nn.ReLU(inplace=True))


def _units(inputs: int, width: int, frames: int, kernel: int, depth: int) -> nn.Sequential:
    return nn.Sequential(*(_unit(width if i else inputs, width, frames, kernel) for i in range(depth)))


class _Encoder(nn.Module):
    def __init__(self, inputs: int, width: int, frames: int, kernel: int, depth: int = 2) -> None:
        super().__init__()
        self.spatial = _units(inputs, width, 1, kernel, depth)
        self.temporal = _units(width, width, frames, kernel, 1)

    def forward(self, x_BCTHW: Tensor) -> tuple[Tensor, Tensor]:
        spatial = self.spatial(x_BCTHW)
        return spatial, self.temporal(spatial)


class _Decoder(nn.Module):
    def __init__(self, width: int, frames: int, kernel: int, depth: int) -> None:
        super().__init__()
        self.spatial = _units(3 * width, width, 1, kernel, 2)
        self.temporal = _units(2 * width, width, frames, kernel, depth)

    def forward(self, x_BCTHW: Tensor, spatial_skip: Tensor, temporal_skip: Tensor) -> Tensor:
        upsampled = F.interpolate(x_BCTHW, spatial_skip.shape[2:], mode="trilinear")
        spatial = self.spatial(torch.cat([upsampled, spatial_skip], 1))
        return spatial + self.temporal(torch.cat([spatial, temporal_skip], 1))


@register(
    "totnet",
    Recipe(target="gaussian_by_visibility", loss="softmax_bce", occlusion=0.25, visibility_weights=(2, 2, 3)),
)
class TOTNet(HeatmapNetwork):
    def __init__(
        self,
        width: int = 64,
        stem_stride: int = 1,
        causal: bool = False,
        no_ball_score: float = 12.0,
        bgr: bool = True,
    ) -> None:
        """`no_ball_score` is what the paper's head, which never goes below 0, has to beat."""
        super().__init__()
        self.window = Window(FRAMES, (FRAMES - 1 if causal else FRAMES // 2,))
        self.size_multiple = 8 * stem_stride
        self.no_ball_score, self.bgr = no_ball_score, bgr
        w, s = width, stem_stride
        self.stem = FrameStem(3, w, s) if s > 1 else None
        self.down = nn.ModuleList(
            [_Encoder(w if self.stem else 3, w, 5, 3), _Encoder(w, 2 * w, 3, 2), _Encoder(2 * w, 4 * w, 3, 2)]
        )
        self.bottom = _Encoder(4 * w, 8 * w, 1, 1, depth=3)
        self.up = nn.ModuleList([_Decoder(4 * w, 3, 2, 2), _Decoder(2 * w, 3, 2, 2), _Decoder(w, 5, 3, 1)])
        self.head = heatmap_head(w * FRAMES, 1, s)
        if not self.stem:
            self.head = nn.Sequential(nn.Conv2d(w * FRAMES, 1, 1), nn.BatchNorm2d(1), nn.ReLU())

    def _embed(self, pictures_BTCHW: Tensor) -> Tensor:
        if self.stem:
            return self.stem(pictures_BTCHW)
        return imagenet_scaled(pictures_BTCHW.flip(2) if self.bgr else pictures_BTCHW).transpose(1, 2)

    def forward(self, pictures_BTCHW: Tensor) -> Tensor:
        x, skips = self._embed(pictures_BTCHW), []
        for block, (kernel, stride, padding) in zip(self.down, _POOLS_IN_TIME, strict=True):
            spatial, temporal = block(x)
            skips.append((spatial, temporal))
            x = F.max_pool3d(spatial + temporal, (kernel, 2, 2), (stride, 2, 2), (padding, 0, 0))
        x = torch.add(*self.bottom(x))
        for block in self.up:
            x = block(x, *skips.pop())
        logits = self.head(x.permute(0, 3, 4, 1, 2).flatten(3).permute(0, 3, 1, 2))
        return logits if self.stem else logits.float() - self.no_ball_score
