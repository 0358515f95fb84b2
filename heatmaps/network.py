"""The contract of every teacher and student network."""

import hashlib
from typing import NamedTuple

import torch
from torch import Tensor, nn

from data.window import Window
from heatmaps.losses import Loss
from heatmaps.peaks import Peaks, find_peaks
from heatmaps.targets import Balls


class Lesson(NamedTuple):
    """One batch, ready to be taught."""

    pictures_BTCHW: Tensor
    target_BMHW: Tensor
    balls: Balls


class HeatmapNetwork(nn.Module):
    """Maps a window of pictures to one map of logits for each answered frame.

    `forward` takes floats from 0 to 255, (B, T, C, H, W): RGB or grey, the background first if the
    window has one, then the frames, oldest first. It returns (B, M, H, W), pixel for pixel.
    Scaling and channel order are the network's own business.
    """

    window: Window
    size_multiple: int = 1
    """What the height and width must be multiples of."""
    croppable: bool = True
    """Whether a crop of a frame is a meaningful input."""
    local: bool = True
    """Whether a pixel's answer depends only on its surroundings, which the cascade needs."""
    graded: bool = False
    """Whether `cost` can give a graded loss its grey levels."""

    def cost(self, lesson: Lesson, loss: Loss) -> Tensor:
        """The loss of each map, (B, M)."""
        return loss.cost(self(lesson.pictures_BTCHW).float(), lesson.target_BMHW)

    def peaks(self, pictures_BTCHW: Tensor, loss: Loss, count: int) -> Peaks:
        """The strongest peaks in each window's anchor frame."""
        logits = self(pictures_BTCHW)[:, self.window.anchor_map].float()
        return find_peaks(loss.probability(logits), count, loss.normalised)


def weights_hash(network: nn.Module) -> str:
    digest = hashlib.sha256()
    for tensor in network.state_dict().values():
        digest.update(tensor.cpu().numpy().tobytes())
    return digest.hexdigest()


def conv_unit(inputs: int, outputs: int, kernel: int = 3, stride: int = 1) -> nn.Sequential:
    """Convolution, batch norm, ReLU. The output stays centred on the input when kernel - stride is even."""
    convolution = nn.Conv2d(inputs, outputs, kernel, stride, (kernel - stride + 1) // 2, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True))


class Residual(nn.Module):
    def __init__(self, body: list[nn.Module], shortcut: nn.Module | None = None) -> None:
        super().__init__()
        self.body, self.shortcut = nn.Sequential(*body), shortcut or nn.Identity()

    def forward(self, x: Tensor) -> Tensor:
        return (self.body(x) + self.shortcut(x)).relu_()


def heatmap_head(inputs: int, maps: int, stride: int) -> nn.Sequential:
    """Logits at `stride` times the resolution of the features, starting from "no ball anywhere"."""
    convolution = nn.Conv2d(inputs, maps * stride**2, 1)
    assert convolution.bias is not None
    nn.init.constant_(convolution.bias, -6.0)
    return nn.Sequential(convolution, nn.PixelShuffle(stride))


def fast_precision(device: torch.device, exact: bool = False) -> torch.autocast:
    """bfloat16 where the hardware computes in it, else float32."""
    native = (
        torch.cuda.is_bf16_supported() if device.type == "cuda" else torch.cpu._is_avx512_bf16_supported()
    )
    return torch.autocast(device.type, torch.bfloat16, enabled=native and not exact)
