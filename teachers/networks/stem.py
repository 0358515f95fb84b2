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
        self.unit = conv_unit(pictures * channels, width, stride + 2, stride)

    def forward(self, pictures_BTCHW: Tensor) -> Tensor:
        middle = pictures_BTCHW.shape[1] // 2
        reference = pictures_BTCHW[:, middle : middle + 1]
        motion = (pictures_BTCHW - reference) * MOTION_GAIN
        motion[:, middle] = reference[:, 0] / 128 - 1
        return self.unit(motion.flatten(1, 2).contiguous(memory_format=torch.channels_last))
