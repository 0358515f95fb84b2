"""The input scaling that several published networks share."""

from torch import Tensor

_IMAGENET_MEAN = (0.485, 0.456, 0.406)
_IMAGENET_STD = (0.229, 0.224, 0.225)


def imagenet_scaled(pictures_BTCHW: Tensor) -> Tensor:
    mean, std = (255 * pictures_BTCHW.new_tensor(v)[:, None, None] for v in (_IMAGENET_MEAN, _IMAGENET_STD))
    return (pictures_BTCHW - mean) / std


def grey_changes(pictures_BTCHW: Tensor) -> Tensor:
    """How much brighter each frame is than the one before, from -1 to 1: (B, T - 1, H, W)."""
    red, green, blue = pictures_BTCHW.unbind(2)
    return (0.299 * red + 0.587 * green + 0.114 * blue).diff(dim=1) / 255
