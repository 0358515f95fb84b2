"""One frame in, one position out: the student with its memory made explicit, ready for ONNX."""

import torch
from torch import Tensor, nn

from data.geometry import Size, reference_scale
from data.window import RUNNING_RATE
from heatmaps.losses import LOSSES
from heatmaps.recipe import Recipe
from students.follow import MEMORY, expected_position, follow
from students.network import CELL, OUT_OF_PLAY, Sightings, Student, cell_numbers

STATE_NAMES = ("history", "small_history", "background", "memory", "count", "outside")
_RUN = 32


class Step(nn.Module):
    """Takes a grey uint8 frame (H, W) at the student's size, a `Following`, and the state, at first zeros.

    `outside` is 1 in the cells that are out of play, and is passed on as it is.
    Gives x, y, confidence and the two numbers of `Sightings.blur_BK2`, then the next state.
    """

    pair_means: Tensor

    def __init__(self, student: Student, recipe: Recipe, size: Size) -> None:
        super().__init__()
        self.student, self.size = student, size
        self.loss, self.readout = LOSSES[recipe.loss], recipe.decoder
        self.register_buffer("pair_means", torch.eye(_RUN // 2).repeat_interleave(2, 0) / 4)
        self.eval()

    def fresh_state(self) -> tuple[Tensor, ...]:
        (width, height), past = self.size, self.student.window.frames - 1
        return (
            torch.zeros(past, height * width // CELL, CELL, dtype=torch.uint8),
            torch.zeros(past + 1, height * width // 4),
            torch.zeros(1, height * width // CELL, CELL),
            torch.zeros(MEMORY),
            torch.zeros(1),
            torch.zeros(height // CELL, width // CELL),
        )

    def forward(self, frame: Tensor, following: Tensor, *state: Tensor) -> tuple[Tensor, ...]:
        seen, (*pictures, memory, count) = self.look(frame, *state)
        best, confidence, memory = follow(
            seen.xy_BK2[0] * reference_scale(self.size), seen.logit_BK[0], memory, following
        )
        xy, blur = (values[0].index_select(0, best)[0] for values in (seen.xy_BK2, seen.blur_BK2))
        return torch.cat([xy, confidence, blur]), *pictures, memory, count, state[-1].clone()

    def look(
        self,
        frame: Tensor,
        history: Tensor,
        small_history: Tensor,
        background: Tensor,
        memory: Tensor,
        count: Tensor,
        outside: Tensor,
    ) -> tuple[Sightings, tuple[Tensor, ...]]:
        """The sightings in a frame, and the state with that frame in it but the track not yet moved."""
        student, (width, height), count = self.student, self.size, count + 1
        scale = reference_scale(self.size)
        rate, frame = (1 / count).clamp(min=RUNNING_RATE), frame.reshape(background.shape)
        current = frame.float()
        background = background + (current - background) * rate
        # ONNX Runtime multiplies matrices ten times as fast as it pools.
        small = (current.reshape(height // 2, 2, width).sum(1).reshape(-1, _RUN) @ self.pair_means).reshape(
            1, -1
        )
        small_background, small_past = small_history[:1], small_history[1:]
        small_background = small_background + (small - small_background) * rate
        # Frames before the first are zeros, which would look like motion everywhere.
        unseen = (torch.arange(len(history), 0, -1, device=count.device) >= count).float()[:, None]
        small_stack = torch.cat([small_background, small_past + unseen * small_background, small])
        small_stack = small_stack.reshape(1, -1, height // 2, width // 2)
        proposals = student.propose(small_stack, expected_position(memory)[None] / scale, outside)

        indices = student.block_indices(proposals.corners_BK2, width).flatten()
        behind, past, now = (p.index_select(1, indices).float() for p in (background, history, frame))
        crops = torch.cat([behind, past + unseen[..., None] * behind, now])
        crops = crops.reshape(-1, student.crops, student.crop, student.crop).transpose(0, 1)
        seen = student.sight(crops, proposals, self.loss, self.readout)
        logit = seen.logit_BK - OUT_OF_PLAY * outside.flatten()[cell_numbers(seen.xy_BK2, width // CELL)]
        history, small_history = (
            torch.cat([history[1:], frame]),
            torch.cat([small_background, small_past[1:], small]),
        )
        return seen._replace(logit_BK=logit), (history, small_history, background, memory, count)
