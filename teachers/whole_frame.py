"""Run a teacher on whole frames, with its temporal ensemble."""

import math
from collections.abc import Iterator, Sequence

import numpy as np
import torch
from torch import Tensor

from data.window import Window
from heatmaps.losses import Loss
from heatmaps.network import HeatmapNetwork, fast_precision
from teachers.fast.memory import reuse_freed_memory
from teachers.fast.rewrite import accelerated

_CARD_BYTES_PER_PIXEL = 8192
"""A generous guess at what a pixel of a window takes on a GPU. Running out of memory halves the batch."""
_CPU_BATCH_PIXELS = 512 * 288
_LARGEST_BATCH = 64


def window_shares(window: Window, frame: int, length: int, ensemble: bool = True) -> dict[int, float]:
    """The start of each window that answers a frame of a shot, and its share of the answer."""
    starts = [frame - place for place in reversed(window.answered)]
    inside = [start for start in starts if 0 <= start <= length - window.frames]
    if not inside:
        return {frame - window.anchor: 1.0}
    if not ensemble:
        return {next((start for start in inside if start % len(starts) == 0), inside[-1]): 1.0}
    count = len(inside)
    weights = [min(i + 1, count - i) if inside == starts else 1 for i in range(count)]
    return {start: weight / sum(weights) for start, weight in zip(inside, weights, strict=True)}


class WholeFrameRunner:
    def __init__(
        self,
        network: HeatmapNetwork,
        loss: Loss,
        device: torch.device,
        exact: bool = False,
        ensemble: bool = True,
    ) -> None:
        """Runs the weights as they are now: later training of `network` does not reach the runner.

        `exact` keeps to float32. Without `ensemble`, windows do not overlap, counting from the first frame.
        """
        self.network, self.loss, self.device, self.exact = network.to(device).eval(), loss, device, exact
        self.ensemble = ensemble
        with fast_precision(device, exact):
            self.reduced = torch.is_autocast_enabled(device.type)
        self.fast = accelerated(network, torch.bfloat16 if self.reduced else torch.float32)
        self.batch_pixels = _CPU_BATCH_PIXELS
        """How many pixels of windows go through the network together. A CPU's caches suit small batches."""
        if device.type == "cuda":
            self.batch_pixels = torch.cuda.mem_get_info(device)[0] // _CARD_BYTES_PER_PIXEL
            self._uploads = torch.cuda.Stream(device)
        else:
            reuse_freed_memory()

    def _upload(self, pictures: np.ndarray) -> Tensor:
        tensor = torch.from_numpy(np.require(pictures, requirements=["C", "W"]))
        if self.device.type != "cuda":
            return tensor.to(self.device)
        # On a stream of its own, the copy overlaps the batch before it, which is still being computed.
        computing = torch.cuda.current_stream(self.device)
        with torch.cuda.stream(self._uploads):
            tensor = tensor.pin_memory().to(self.device, non_blocking=True)
        computing.wait_stream(self._uploads)
        tensor.record_stream(computing)
        return tensor

    def _probability(self, pictures_BTHWC: np.ndarray) -> Tensor:
        pictures = self._upload(pictures_BTHWC).float().permute(0, 1, 4, 2, 3)
        with (
            torch.autocast(self.device.type, torch.bfloat16, enabled=self.reduced),
            torch.backends.cudnn.flags(enabled=True, allow_tf32=not self.exact),
        ):
            logits = self.fast(pictures)
        return self.loss.probability(logits.float())

    @torch.inference_mode()
    def windows(self, pictures_BTHWC: np.ndarray) -> Tensor:
        """Probabilities (B, M, H, W) for a batch of uint8 windows of any size, background first."""
        pixels, answers, done = math.prod(pictures_BTHWC.shape[2:4]), [], 0
        if not len(pictures_BTHWC):
            return torch.empty(
                0, len(self.network.window.answered), *pictures_BTHWC.shape[2:4], device=self.device
            )
        while len(batch := pictures_BTHWC[done : done + max(self.batch_pixels // pixels, 1)]):
            try:
                answers.append(self._probability(batch))
                done += len(batch)
            except torch.OutOfMemoryError:
                if len(batch) == 1:
                    raise
                self.batch_pixels = len(batch) // 2 * pixels
        return answers[0] if len(answers) == 1 else torch.cat(answers)

    def _maps(
        self, frames_NHWC: np.ndarray, background_HWC: np.ndarray | None, starts: Sequence[int]
    ) -> Iterator[tuple[int, Tensor]]:
        window, first = self.network.window, int(background_HWC is not None)
        # A CPU takes one window at a time, so that not even rounding depends on the other windows.
        fitting = self.batch_pixels // math.prod(frames_NHWC.shape[1:3]) if self.device.type == "cuda" else 1
        size = min(max(fitting, 1), _LARGEST_BATCH)
        for at in range(0, len(starts), size):
            batch = starts[at : at + size]
            pictures = np.empty((len(batch), first + window.frames, *frames_NHWC.shape[1:]), np.uint8)
            if background_HWC is not None:
                pictures[:, 0] = background_HWC
            for row, start in zip(pictures, batch, strict=True):
                frames_NHWC.take(range(start, start + window.frames), 0, row[first:], "clip")
            yield from zip(batch, self.windows(pictures), strict=True)

    def frames(
        self, frames_NHWC: np.ndarray, background_HWC: np.ndarray | None, wanted: np.ndarray
    ) -> Iterator[Tensor]:
        """Yield the probabilities (n, H, W) of the wanted frames of one shot, in ascending order.

        A frame's answer does not depend on which other frames are wanted.
        """
        window = self.network.window
        shares = {int(f): window_shares(window, int(f), len(frames_NHWC), self.ensemble) for f in wanted}
        upcoming = self._maps(frames_NHWC, background_HWC, sorted(set().union(*shares.values())))
        maps: dict[int, Tensor] = {}
        for frame in map(int, wanted):
            maps = {start: value for start, value in maps.items() if start > frame - window.frames}
            while max(shares[frame]) not in maps:
                maps.update([next(upcoming)])
            (first, share), *rest = (
                (maps[s][window.answered.index(frame - s)], w) for s, w in shares[frame].items()
            )
            answer = first * share
            for other, share in rest:
                answer.add_(other, alpha=share)
            yield answer[None]
