"""TrackNetV3's tracker (Chen and Wang, 2023): a U-Net over a median background and eight frames."""

from data.window import Window
from heatmaps.recipe import Recipe
from teachers.networks.registry import register
from teachers.networks.unet import UNet


@register("tracknet_v3", Recipe(target="disc", loss="wbce", mixup=0.5, rectify=True))
class TrackNetV3(UNet):
    def __init__(
        self, width: int = 64, stem_stride: int = 1, frames: int = 8, background: bool = True
    ) -> None:
        super().__init__(
            Window(frames, tuple(range(frames)), "median" if background else "none"), width, stem_stride
        )
