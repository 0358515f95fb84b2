"""The strided stem that makes a published network cheap enough for a CPU."""

import torch
from torch import Tensor, nn

from heatmaps.network import conv_unit

MOTION_GAIN = 1 / 32


class MotionStem(nn.Module):
    """Turns (B, T, C, H, W) pictures into features at 1/stride.

    It shows the convolution each picture's difference from the middle one. That is only a change of
    basis, but a narrow network then learns in minutes what it would otherwise take hours to find.
    """

    def __init__(self, pictures: int, channels: int, width: int, stride: int) -> None:
        super().__init__()
        self.channels = channels
        self.unit = conv_unit(pictures * channels, width, stride + 2, stride)

    def forward(self, pictures_BTCHW: Tensor) -> Tensor:
        pixels = pictures_BTCHW.permute(0, 1, 3, 4, 2).unbind(1)
        middle = pixels[len(pixels) // 2]
        parts = [middle / 128 - 1 if part is middle else (part - middle).mul_(MOTION_GAIN) for part in pixels]
        return self.unit(torch.cat(parts, 3).permute(0, 3, 1, 2))


class FrameStem(nn.Module):
    """The same for networks that keep a time axis: (B, T, C, H, W) pictures to (B, width, T, H/s, W/s)."""

    def __init__(self, channels: int, width: int, stride: int) -> None:
        super().__init__()
        self.scene, self.motion = (
            nn.Conv2d(channels, width, stride + 2, stride, 1, bias=False) for _ in range(2)
        )
        self.norm = nn.BatchNorm3d(width)

    def forward(self, pictures_BTCHW: Tensor) -> Tensor:
        pixels_BTHWC = pictures_BTCHW.permute(0, 1, 3, 4, 2)
        mean = pixels_BTHWC.mean(1, keepdim=True)
        motion = (pixels_BTHWC - mean).mul_(MOTION_GAIN)
        scene, motion = (
            convolution(x.flatten(0, 1).permute(0, 3, 1, 2)).permute(0, 2, 3, 1).unflatten(0, x.shape[:2])
            for convolution, x in ((self.scene, mean / 128 - 1), (self.motion, motion))
        )
        return self.norm((scene + motion).permute(0, 4, 1, 2, 3)).relu_()
