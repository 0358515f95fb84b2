"""TrackNetV2 (Sun et al., 2020): a U-Net with three frames in and three maps out.

The layers are those of the WASB repository's version. The Keras original normalises each image column
in place of each channel, which we do not reproduce.
"""

from torch import Tensor

from data.window import Window
from heatmaps.recipe import Recipe
from teachers.networks.registry import register
from teachers.networks.scaling import imagenet_scaled
from teachers.networks.unet import UNet, norm_last_unit

RECIPE = Recipe(target="disc", loss="wbce", decoder="box")


@register("tracknet_v2", RECIPE)
class TrackNetV2(UNet):
    def __init__(self, width: int = 64, stem_stride: int = 1, frames: int = 3) -> None:
        super().__init__(Window(frames, tuple(range(frames))), width, stem_stride, norm_last_unit)

    def scaled(self, pictures_BTCHW: Tensor) -> Tensor:
        return imagenet_scaled(pictures_BTCHW)
