"""TrackNetV4 (Raj et al., arXiv 2409.14543): TrackNetV2 with attention to whatever moves.

Departures: attention multiplies the odds, where the original multiplies the logits and so pulls still
pixels towards a probability of 0.5; and it sees the frame differences at their true size.
"""

import torch
from torch import Tensor, nn

from teachers.networks.registry import register
from teachers.networks.scaling import grey_changes
from teachers.networks.tracknet_v2 import RECIPE, TrackNetV2


@register("tracknet_v4", RECIPE)
class TrackNetV4(TrackNetV2):
    def __init__(self, width: int = 64, stem_stride: int = 1, frames: int = 3) -> None:
        super().__init__(width, stem_stride, frames)
        self.attention_softness = nn.Parameter(torch.tensor(0.1))
        self.attention_shift = nn.Parameter(torch.tensor(0.0))

    def forward(self, pictures_BTCHW: Tensor) -> Tensor:
        slope = 5 / (0.45 * self.attention_softness.tanh().abs() + 0.1)
        between = torch.sigmoid(
            slope * (grey_changes(pictures_BTCHW).abs() - 0.6 * self.attention_shift.tanh())
        )
        # The paper's fusion of type B: a frame takes the mean of the attention before and after it.
        between = torch.cat([between[:, :1], between, between[:, -1:]], 1)
        attention = (between[:, :-1] + between[:, 1:]) / 2
        return super().forward(pictures_BTCHW) + attention.clamp(min=1e-6).log()
