"""Our own design from the two ideas of TrackNetV5 (arXiv 2512.02789), whose code is proprietary.

The U-Net also sees where the picture brightened and where it darkened, which tells it the direction of
motion. Its maps are a draft that a small transformer corrects, attending over space and then over time.
Spatial attention reaches only the neighbouring patches, so that a crop is answered as the whole frame is.
"""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from data.window import Window
from heatmaps.network import conv_unit
from heatmaps.recipe import Recipe
from teachers.networks.registry import register
from teachers.networks.scaling import grey_changes
from teachers.networks.unet import UNet

_PATCH = 8
_DRAFT_DROPOUT = 0.1
_MOTION_GAIN = 8


class _Attention(nn.Module):
    """Each token attends to a fixed number of others, which have a learned key for their place."""

    def __init__(self, width: int, places: int) -> None:
        super().__init__()
        self.project = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 3 * width, bias=False))
        self.place_keys = nn.Parameter(0.02 * torch.randn(places, width))

    def others(self, tokens_BTHWD: Tensor) -> list[Tensor]:
        raise NotImplementedError

    def forward(self, tokens_BTHWD: Tensor) -> Tensor:
        query, key, value = self.project(tokens_BTHWD).chunk(3, -1)
        match = torch.stack([(query * other).sum(-1) for other in self.others(key)], -1)
        shares = ((match + query @ self.place_keys.T) * query.shape[-1] ** -0.5).softmax(-1).split(1, -1)
        return sum(
            (share * other for share, other in zip(shares, self.others(value), strict=True)), tokens_BTHWD
        )


class _OverSpace(_Attention):
    def others(self, tokens_BTHWD: Tensor) -> list[Tensor]:
        height, width = tokens_BTHWD.shape[2:4]
        padded = F.pad(tokens_BTHWD, (0, 0, 1, 1, 1, 1))
        return [padded[:, :, y : y + height, x : x + width] for y in range(3) for x in range(3)]


class _OverTime(_Attention):
    def others(self, tokens_BTHWD: Tensor) -> list[Tensor]:
        return list(tokens_BTHWD.split(1, 1))


class _Refiner(nn.Module):
    def __init__(self, width: int, frames: int) -> None:
        super().__init__()
        self.layers = nn.Sequential(
            nn.Dropout(_DRAFT_DROPOUT),
            nn.Linear(_PATCH**2, width),
            _OverSpace(width, 9),
            _OverTime(width, frames),
            nn.Linear(width, 2 * width),
            nn.GELU(),
            nn.Linear(2 * width, _PATCH**2),
        )

    def forward(self, draft_BTHW: Tensor) -> Tensor:
        patches = F.pixel_unshuffle(draft_BTHW.sigmoid().contiguous()[:, :, None], _PATCH).movedim(2, -1)
        return draft_BTHW + F.pixel_shuffle(self.layers(patches).movedim(-1, 2).contiguous(), _PATCH)[:, :, 0]


@register("tracknet_v5", Recipe(target="disc", loss="wbce", decoder="centroid"))
class TrackNetV5(UNet):
    def __init__(self, width: int = 64, stem_stride: int = 1, frames: int = 3) -> None:
        signed, strided = 2 * (frames - 1), stem_stride > 1
        window = Window(frames, tuple(range(frames)))
        super().__init__(window, width, stem_stride, extra_inputs=width if strided else signed)
        self.motion = conv_unit(signed, width, stem_stride + 2, stem_stride) if strided else nn.Identity()
        self.refiner = _Refiner(width, frames)

    def embed(self, pictures_BTCHW: Tensor) -> Tensor:
        change = grey_changes(pictures_BTCHW) * _MOTION_GAIN
        signed = torch.cat([change, -change], 1).relu().contiguous(memory_format=torch.channels_last)
        return torch.cat([super().embed(pictures_BTCHW), self.motion(signed)], 1)

    def forward(self, pictures_BTCHW: Tensor) -> Tensor:
        return self.refiner(super().forward(pictures_BTCHW))
