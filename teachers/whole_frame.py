"""Run a teacher on whole frames, with its temporal ensemble."""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from heatmaps.losses import Loss
from heatmaps.network import HeatmapNetwork, fast_precision


class WholeFrameRunner:
    def __init__(
        self, network: HeatmapNetwork, loss: Loss, device: torch.device, exact: bool = False
    ) -> None:
        """`exact` keeps to float32."""
        self.network, self.loss, self.device, self.exact = network.to(device).eval(), loss, device, exact

    @torch.inference_mode()
    def windows(self, pictures_BTHWC: np.ndarray) -> Tensor:
        """Probabilities (B, M, H, W) for a batch of uint8 windows of any size, background first."""
        pictures = torch.from_numpy(pictures_BTHWC).to(self.device).permute(0, 1, 4, 2, 3).float()
        with torch.autocast(self.device.type, enabled=False) if self.exact else fast_precision(self.device):
            return self.loss.probability(self.network(pictures).float())

    def frames(
        self, frames_NHWC: np.ndarray, background_HWC: np.ndarray | None, wanted: np.ndarray
    ) -> Iterator[Tensor]:
        """Yield the probabilities (n, H, W) of the wanted frames of one shot, in ascending order.

        A frame's answer does not depend on which other frames are wanted.
        """
        window, last = self.network.window, len(frames_NHWC) - 1
        maps: dict[int, Tensor] = {}
        for frame in wanted:
            starts = [frame - place for place in window.answered]
            inside = [start for start in starts if 0 <= start <= last + 1 - window.frames]
            weights = [min(i + 1, len(starts) - i) for i in range(len(starts))]
            if len(inside) < len(starts):
                starts = inside or [frame - window.anchor]
                weights = [1] * len(starts)
            maps = {start: value for start, value in maps.items() if start > frame - window.frames}
            for start in set(starts) - set(maps):
                pictures = frames_NHWC[np.clip(np.arange(start, start + window.frames), 0, last)]
                if background_HWC is not None:
                    pictures = np.concatenate([background_HWC[None], pictures])
                maps[start] = self.windows(pictures[None])[0]
            answers = [maps[start][window.answered.index(frame - start)] for start in starts]
            yield (sum(w * answer for w, answer in zip(weights, answers, strict=True)) / sum(weights))[None]
