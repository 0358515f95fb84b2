"""Run a student's step in torch. On a GPU it is one CUDA graph, since launching its many tiny kernels
one by one would take longer than running them."""

import numpy as np
import torch

from students.step import Step

_WARM_UP = 3


class TorchTracker:
    @torch.no_grad()
    def __init__(self, step: Step, threshold: float, device: torch.device, graphed: bool = True) -> None:
        self._step, self._graph = step.to(device), None
        self._frame = torch.zeros(step.size[::-1], dtype=torch.uint8, device=device)
        self._threshold = torch.tensor([threshold], dtype=torch.float32, device=device)
        self._state = [tensor.to(device) for tensor in step.fresh_state()]
        if graphed and device.type == "cuda":
            side = torch.cuda.Stream(device)
            side.wait_stream(torch.cuda.current_stream(device))
            with torch.cuda.stream(side):
                for _ in range(_WARM_UP):
                    self._advance()
            torch.cuda.current_stream(device).wait_stream(side)
            self._graph = torch.cuda.CUDAGraph()
            with torch.cuda.graph(self._graph):
                self._advance()
            self.reset()

    def reset(self, outside_HW: np.ndarray | None = None) -> None:
        for tensor in self._state:
            tensor.zero_()
        if outside_HW is not None:
            self._state[-1].copy_(torch.from_numpy(outside_HW))

    def _advance(self) -> None:
        self._answer, *state = self._step(self._frame, self._threshold, *self._state)
        for kept, new in zip(self._state, state, strict=True):
            kept.copy_(new)

    @torch.no_grad()
    def step(self, grey_HW: np.ndarray) -> np.ndarray:
        """`Step`'s answer for the next frame."""
        self._frame.copy_(torch.from_numpy(grey_HW))
        self._graph.replay() if self._graph else self._advance()
        return self._answer.cpu().numpy()
