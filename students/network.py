"""The student: a cheap search of the whole frame, then a close look at the few places that it proposes.

The ball covers 0.01% of the picture, so nearly all of the arithmetic goes into those few crops.
"""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from data.window import Window
from heatmaps.losses import LOSSES, Loss
from heatmaps.network import HeatmapNetwork, Lesson, Residual, conv_unit, heatmap_head
from heatmaps.peaks import Peaks
from heatmaps.recipe import Recipe
from students.follow import Follower
from students.readout import READOUTS

STUDENT_RECIPE = Recipe(linker="online", occlusion=0.05, blur=0.1, paste=0.4, hlsm=True)
CELL = 8
"""The search gives one logit for each square of this many pixels."""
OUT_OF_PLAY = 1000
"""What a logit loses outside the play region."""
_STRIDE = 4
_MOTION_GAIN, _PICTURE_GAIN = 1 / 24, 1 / 128
_STREAK_UNIT = 4.0
_SEARCH_SAY = 0.3
"""The search's share in a sighting's log-odds. It errs in other places than the close look does."""


class Proposals(NamedTuple):
    corners_BK2: Tensor
    """The top-left cells of the crops."""
    nearby_BHW: Tensor
    """For each cell, the search's highest logit in it or beside it."""


class Sightings(NamedTuple):
    """The best place for the ball in each of K crops of B frames."""

    xy_BK2: Tensor
    logit_BK: Tensor
    """The log-odds that the ball is there."""
    blur_BK2: Tensor
    """The streak's half-length times the cosine and sine of twice its angle, which has no direction."""


class MotionConv(nn.Conv2d):
    """Sees the newest picture and its differences from the others, at no cost: the weights are mixed."""

    basis: Tensor

    def __init__(self, pictures: int, outputs: int, kernel: int, stride: int) -> None:
        super().__init__(pictures, outputs, kernel, stride, (kernel - stride + 1) // 2, bias=False)
        basis = -torch.eye(pictures) * _MOTION_GAIN
        basis[:, -1] = _MOTION_GAIN
        basis[-1, -1] = _PICTURE_GAIN
        self.register_buffer("basis", basis, persistent=False)

    def forward(self, input: Tensor) -> Tensor:
        if self.training:
            # In reduced precision the differences must be taken before the rounding.
            mixed = (input[:, -1:] - input).mul_(_MOTION_GAIN)
            mixed[:, -1] = input[:, -1] * _PICTURE_GAIN
            return super().forward(mixed.contiguous(memory_format=torch.channels_last))
        with torch.autocast(input.device.type, enabled=False):
            return self._conv_forward(input, torch.einsum("oihw,ij->ojhw", self.weight, self.basis), None)


def halve(pictures_BTHW: Tensor) -> Tensor:
    """The mean of each 2x2 block; several times faster than `avg_pool2d`."""
    rows = pictures_BTHW[..., ::2, :] + pictures_BTHW[..., 1::2, :]
    return (rows[..., ::2] + rows[..., 1::2]) * 0.25


def cell_numbers(xy: Tensor, columns: int) -> Tensor:
    x, y = (xy / CELL).long().unbind(-1)
    return y * columns + x


def _stem(pictures: int, width: int, kernel: int) -> nn.Sequential:
    return nn.Sequential(MotionConv(pictures, width, kernel, 2), nn.BatchNorm2d(width), nn.ReLU(inplace=True))


def _residual(width: int) -> Residual:
    first, (convolution, norm, _) = conv_unit(width, width), conv_unit(width, width)
    return Residual([first, convolution, norm])


class Student(HeatmapNetwork):
    size_multiple = CELL

    def __init__(
        self,
        width: int = 32,
        depth: int = 1,
        search_width: int = 16,
        search_depth: int = 1,
        crops: int = 6,
        crop: int = 40,
        frames: int = 4,
    ) -> None:
        super().__init__()
        if crop % (2 * CELL) != CELL:
            raise ValueError(f"crop={crop} must be an odd multiple of {CELL}, such as 40 or 56")
        self.window = Window(frames, (frames - 1,), "running", "grey")
        self.crops, self.crop = crops, crop
        s, w, pictures = search_width, width, self.window.pictures
        self.search = nn.Sequential(
            _stem(pictures, s, 3),
            conv_unit(s, 2 * s, 3, 2) if search_depth else conv_unit(s, s, 3, 2),
            *(conv_unit(2 * s, 2 * s) for _ in range(search_depth - 1)),
            heatmap_head(2 * s if search_depth else s, 1, 1)[0],
        )
        first = max(w // 2, 16)
        self.fine = nn.Sequential(_stem(pictures, first, 4), conv_unit(first, w, 3, 2), conv_unit(w, w))
        self.coarse = nn.Sequential(
            conv_unit(w, 2 * w, 3, 2), *(_residual(2 * w) for _ in range(depth)), conv_unit(2 * w, w, 1)
        )
        self.merge = conv_unit(w, w)
        self.heatmap = heatmap_head(w, 1, _STRIDE)
        self.blur = nn.Conv2d(w, 2, 1)
        # It learns from whole stretches of play, once the rest has learnt from crops.
        self.follower = Follower().requires_grad_(False)

    def inspect(self, pictures_BTHW: Tensor) -> tuple[Tensor, Tensor]:
        """Logits for each pixel, and blur at a quarter of the resolution."""
        fine = self.fine(pictures_BTHW)
        features = self.merge(fine + F.interpolate(self.coarse(fine), scale_factor=2.0))
        return self.heatmap(features).float(), self.blur(features).float() * _STREAK_UNIT

    def forward(self, pictures_BTCHW: Tensor) -> Tensor:
        return self.inspect(pictures_BTCHW[:, :, 0])[0]

    def cost(self, lesson: Lesson, loss: Loss) -> Tensor:
        pictures, target, balls = lesson.pictures_BTCHW[:, :, 0], lesson.target_BMHW, lesson.balls
        logits, blur = self.inspect(pictures)
        cells = LOSSES["softmax"].scaled(
            F.avg_pool2d(target, CELL, divisor_override=1), torch.ones_like(balls.presence_BM)
        )
        search_cost = LOSSES["softmax"].cost(self.search(halve(pictures)).float(), cells)

        x, y = balls.streak_BM2[:, 0].nan_to_num(0).unbind(1)
        wanted = torch.stack([x**2 - y**2, 2 * x * y], 1) / torch.hypot(x, y).clamp(min=1e-6)[:, None]
        near_ball = F.avg_pool2d(target, _STRIDE, divisor_override=1)
        near_ball = near_ball / near_ball.sum((2, 3), keepdim=True).clamp(min=1.0)
        blur_error = F.smooth_l1_loss(blur, wanted[..., None, None].expand_as(blur), reduction="none")
        blur_cost = (blur_error * near_ball).sum((1, 2, 3))[:, None] * ~balls.streak_BM2[..., 0].isnan()
        # A mean over pixels is tiny beside the other two terms, which are sums.
        scale = 1 if loss.normalised else target[0, 0].numel()
        return loss.cost(logits, target) * scale + search_cost + 0.2 * blur_cost

    def propose(
        self, half_size_BTHW: Tensor, followed_B2: Tensor | None = None, outside_HW: Tensor | None = None
    ) -> Proposals:
        """One crop goes where the ball was last seen."""
        logits = self.search(half_size_BTHW).float()
        logits = logits if outside_HW is None else logits - OUT_OF_PLAY * outside_HW
        rows, columns = logits.shape[2:]
        nearby = F.max_pool2d(logits, 3, 1, 1)
        peaks = torch.where(logits >= nearby, logits, -1e4).flatten(1)
        best = peaks.topk(self.crops - (followed_B2 is not None)).indices
        cells = torch.stack([best % columns, best // columns], 2)
        if followed_B2 is not None:
            cells = torch.cat([cells, (followed_B2[:, None] / CELL).long()], 1)
        span = self.crop // CELL
        x, y = (cells - span // 2).unbind(2)
        return Proposals(torch.stack([x.clamp(0, columns - span), y.clamp(0, rows - span)], 2), nearby[:, 0])

    def block_indices(self, corners_BK2: Tensor, width: int) -> Tensor:
        """Where the crops lie in a picture that is flattened into runs of `CELL` pixels."""
        columns, device = width // CELL, corners_BK2.device
        inside = torch.arange(self.crop, device=device)[:, None] * columns
        inside = inside + torch.arange(self.crop // CELL, device=device)
        return (corners_BK2[..., 1:] * (CELL * columns) + corners_BK2[..., :1]) + inside.flatten()

    def sight(self, crops_NTHW: Tensor, proposals: Proposals, loss: Loss, readout: str) -> Sightings:
        corners, nearby = proposals
        logits, blur = self.inspect(crops_NTHW)
        xy, logit = READOUTS[readout](logits[:, 0], loss.normalised)
        cell = (xy / _STRIDE).long()
        index = cell[:, 1:] * blur.shape[3] + cell[:, :1]
        blur = blur.flatten(2).gather(2, index[:, None].expand(-1, 2, -1))
        xy = xy.reshape(corners.shape) + corners * CELL
        searched = nearby.flatten(1).gather(1, cell_numbers(xy, nearby.shape[2]))
        logit = (1 - _SEARCH_SAY) * logit.reshape(searched.shape) + _SEARCH_SAY * searched
        return Sightings(xy, logit, blur.reshape(corners.shape))

    def look(
        self, pictures_BTHW: Tensor, loss: Loss, followed_B2: Tensor | None = None, readout: str = "peak"
    ) -> Sightings:
        """Search whole pictures, and sight the ball in the crops."""
        proposals = self.propose(halve(pictures_BTHW), followed_B2)
        runs = pictures_BTHW.reshape(*pictures_BTHW.shape[:2], -1, CELL)
        indices = self.block_indices(proposals.corners_BK2, pictures_BTHW.shape[3])
        crops = torch.cat([run[:, index].transpose(0, 1) for run, index in zip(runs, indices, strict=True)])
        return self.sight(crops.reshape(len(crops), -1, self.crop, self.crop), proposals, loss, readout)

    def peaks(self, pictures_BTCHW: Tensor, loss: Loss, count: int) -> Peaks:
        if pictures_BTCHW[0, 0].numel() <= self.crops * self.crop**2:
            return super().peaks(pictures_BTCHW, loss, count)
        seen = self.look(pictures_BTCHW[:, :, 0], loss)
        streak = torch.full_like(seen.xy_BK2, torch.nan)
        return Peaks(seen.xy_BK2, seen.logit_BK.sigmoid(), streak).strongest(min(count, self.crops))
