"""TrackNetV3's InpaintNet: a 1-D U-Net that redraws masked points of a trajectory."""

import torch
from torch import Tensor, nn


def _unit(inputs: int, outputs: int) -> nn.Sequential:
    return nn.Sequential(nn.Conv1d(inputs, outputs, 3, padding=1), nn.LeakyReLU(inplace=True))


class InpaintNet(nn.Module):
    def __init__(self, width: int = 32) -> None:
        super().__init__()
        w = width
        self.down = nn.ModuleList([_unit(3, w), _unit(w, 2 * w), _unit(2 * w, 4 * w)])
        self.bottom = nn.Sequential(_unit(4 * w, 8 * w), _unit(8 * w, 8 * w))
        self.up = nn.ModuleList([_unit(12 * w, 4 * w), _unit(6 * w, 2 * w), _unit(3 * w, w)])
        self.head = nn.Conv1d(w, 2, 3, padding=1)

    def forward(self, xy_BL2: Tensor, mask_BL1: Tensor) -> Tensor:
        x, skips = torch.cat([xy_BL2, mask_BL1], 2).transpose(1, 2), []
        for unit in self.down:
            x = unit(x)
            skips.append(x)
        x = self.bottom(x)
        for unit in self.up:
            x = unit(torch.cat([x, skips.pop()], 1))
        return self.head(x).sigmoid().transpose(1, 2)
