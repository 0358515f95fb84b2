"""RacketVision's TrackNetV3 (arXiv 2511.17045): a background and four BGR frames, answering the last.

Departure: the three maps that the original never trains are not built.
"""

from torch import Tensor

from data.window import Window
from heatmaps.recipe import Recipe
from teachers.networks.registry import register
from teachers.networks.unet import UNet


@register("racketvision", Recipe(target="gaussian_wider", loss="wbce", decoder="box", mixup=0.5))
class RacketVision(UNet):
    def __init__(self, width: int = 64, stem_stride: int = 1, frames: int = 4) -> None:
        super().__init__(Window(frames, (frames - 1,), "median"), width, stem_stride)

    def scaled(self, pictures_BTCHW: Tensor) -> Tensor:
        return pictures_BTCHW.flip(2) / 255
