"""TTNet's ball detector (Voeikov et al., arXiv 2004.09927): find the ball roughly, then look closely.

The global stage sees the frames shrunk to `view`. The local stage sees a `view`-sized crop of the frames
as they came. Each answers one logit for every column and every row.

Departures: both stages train together, also on frames with no ball; and the strided form reads its
columns and rows off a heatmap, since fully connected layers have to learn every position on its own.
"""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from data.geometry import Size
from data.window import Window
from heatmaps.losses import Loss
from heatmaps.network import HeatmapNetwork, Lesson, conv_unit, heatmap_head
from heatmaps.recipe import Recipe
from teachers.networks.registry import register
from teachers.networks.scaling import imagenet_scaled
from teachers.networks.stem import MotionStem

_OUTSIDE_LOGIT = -30.0
_GUIDED_SHARE = 0.5
"""Of training crops, placed near the label so that the local stage need not wait for the global one."""

Axes = tuple[Tensor, Tensor]
"""Logits of the columns (B, W) and of the rows (B, H)."""


class _DenseStage(nn.Module):
    def __init__(self, frames: int, width: int, view: Size) -> None:
        super().__init__()
        self.view, w = view, width
        self.layers = nn.Sequential(conv_unit(3 * frames, w, 1))
        for inputs, outputs in [(w, w), (w, 2 * w), (2 * w, 4 * w)]:
            pair = [conv_unit(inputs, outputs), nn.MaxPool2d(2), conv_unit(outputs, outputs), nn.MaxPool2d(2)]
            self.layers.append(nn.Sequential(*pair, nn.Dropout2d()))
        self.layers.append(nn.Flatten())
        for inputs, outputs in [(4 * w * (view[0] // 64) * (view[1] // 64), 28 * w), (28 * w, 14 * w)]:
            self.layers.append(nn.Sequential(nn.Linear(inputs, outputs), nn.ReLU(), nn.Dropout()))
        self.layers.append(nn.Linear(14 * w, sum(view)))

    def forward(self, pictures_BTCHW: Tensor) -> Axes:
        return self.layers(imagenet_scaled(pictures_BTCHW).flatten(1, 2)).float().split(self.view, 1)


class _HeatmapStage(nn.Module):
    def __init__(self, frames: int, width: int, stride: int) -> None:
        super().__init__()
        w = width
        units = [conv_unit(w, 2 * w), conv_unit(2 * w, 2 * w), conv_unit(2 * w, 2 * w)]
        self.layers = nn.Sequential(MotionStem(frames, 3, w, stride), *units, heatmap_head(2 * w, 1, stride))

    def forward(self, pictures_BTCHW: Tensor) -> Axes:
        logits_BHW = self.layers(pictures_BTCHW)[:, 0].float()
        return logits_BHW.logsumexp(1), logits_BHW.logsumexp(2)


def _joined(axes: Axes) -> Tensor:
    """The log-odds (B, 1, H, W) that both a pixel's column and its row hold the ball."""
    columns, rows = axes[0][:, None, None, :], axes[1][:, None, :, None]
    return columns + rows - torch.logaddexp(F.softplus(columns), rows)


def _stage_cost(axes: Axes, target_BMHW: Tensor, loss: Loss) -> Tensor:
    if loss.normalised:
        return loss.cost(_joined(axes), target_BMHW)
    columns, rows = (
        loss.cost(logits[:, None, None], target_BMHW.amax(across)[:, :, None])
        for logits, across in zip(axes, (2, 3), strict=True)
    )
    return columns + rows


@register("ttnet", Recipe(target="gaussian", loss="bce"))
class TTNet(HeatmapNetwork):
    croppable = False

    def __init__(
        self, width: int = 64, stem_stride: int = 1, frames: int = 9, view: Size = (320, 128)
    ) -> None:
        super().__init__()
        multiple = stem_stride if stem_stride > 1 else 64
        if view[0] % multiple or view[1] % multiple:
            raise ValueError(f"view={view} must be in multiples of {multiple}")
        self.window, self.view = Window(frames, (frames - 1,)), (view[0], view[1])
        self.global_stage, self.local_stage = (
            _HeatmapStage(frames, width, stem_stride)
            if stem_stride > 1
            else _DenseStage(frames, width, self.view)
            for _ in range(2)
        )

    def _search(self, pictures_BTCHW: Tensor) -> tuple[Axes, Tensor]:
        """The global stage's logits, and its best position (B, 2) in the pictures."""
        shrunk = F.interpolate(pictures_BTCHW.flatten(0, 1), self.view[::-1], mode="bilinear", antialias=True)
        axes = self.global_stage(shrunk.unflatten(0, pictures_BTCHW.shape[:2]))
        sizes = pictures_BTCHW.shape[:-3:-1]
        xy = [(axis.argmax(1) + 0.5) * size / axis.shape[1] for axis, size in zip(axes, sizes, strict=True)]
        return axes, torch.stack(xy, 1)

    def _margins(self, centre_B2: Tensor, height: int, width: int) -> list[list[int]]:
        """Pixels to the left, right, top and bottom of each crop; negative where the picture is too small."""
        view = centre_B2.new_tensor(self.view)
        spare = centre_B2.new_tensor([width, height]) - view
        before = (centre_B2 - view / 2).round().minimum(spare).clamp(min=0)
        return torch.stack([before, spare - before], 2).flatten(1).long().tolist()

    @staticmethod
    def _cropped(batch: Tensor, margins: list[list[int]]) -> Tensor:
        return torch.stack(
            [F.pad(one, [-m for m in margin]) for one, margin in zip(batch, margins, strict=True)]
        )

    def forward(self, pictures_BTCHW: Tensor) -> Tensor:
        margins = self._margins(self._search(pictures_BTCHW)[1], *pictures_BTCHW.shape[-2:])
        crops = _joined(self.local_stage(self._cropped(pictures_BTCHW, margins)))
        return torch.stack(
            [F.pad(crop, m, value=_OUTSIDE_LOGIT) for crop, m in zip(crops, margins, strict=True)]
        )

    def cost(self, lesson: Lesson, loss: Loss) -> Tensor:
        pictures, target = lesson.pictures_BTCHW, lesson.target_BMHW
        global_axes, found = self._search(pictures)
        near_label = (
            lesson.balls.xy_BM2[:, 0] + (torch.rand_like(found) - 0.5) * found.new_tensor(self.view) / 2
        )
        guided = (torch.rand_like(found[:, :1]) < _GUIDED_SHARE) & near_label.isfinite()
        margins = self._margins(torch.where(guided, near_label, found), *pictures.shape[-2:])
        local_axes = self.local_stage(self._cropped(pictures, margins))
        if loss.normalised:
            shrunk = F.adaptive_avg_pool2d(target, self.view[::-1])
            shrunk = loss.scaled(shrunk * target[0, 0].numel(), target.sum((2, 3)))
        else:
            shrunk = F.adaptive_max_pool2d(target, self.view[::-1])
        return _stage_cost(global_axes, shrunk, loss) + _stage_cost(
            local_axes, self._cropped(target, margins), loss
        )
