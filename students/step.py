"""One frame in, one position out: the student with its memory made explicit, ready for ONNX."""

import torch
from torch import Tensor, nn

from data.geometry import Size, reference_scale
from data.window import RUNNING_RATE
from heatmaps.losses import LOSSES
from heatmaps.recipe import Recipe
from students.follow import fresh_memory, place_to_watch
from students.network import CELL, OUT_OF_PLAY, Sightings, Student, cell_numbers

STATE_NAMES = ("history", "small_history", "background", "memory", "count", "outside")
_RUN = 32


def _mixes(frames: int) -> Tensor:
    """For each count of frames so far, the matrix that takes a window and a new frame to the next window.

    A window is the running mean and then the frames. One product is cheaper than updating and shifting it.
    """
    mixes = torch.eye(frames + 2)[1:].repeat(max(round(1 / RUNNING_RATE), frames), 1, 1)
    for count, mix in enumerate(mixes, 1):
        rate = max(1 / count, RUNNING_RATE)
        mix[0, [0, 1, -1]] = torch.tensor([1 - rate, 0, rate])
        # Frames before the first would look like motion everywhere, so the mean stands in for them.
        mix[1 : max(frames + 1 - count, 1)] = mix[0]
    return mixes


class Step(nn.Module):
    """Takes a grey uint8 frame (H, W) at the student's size, a threshold, and the state, at first zeros.

    `outside` is 1 in the cells that are out of play, and is passed on as it is.
    The threshold is taken off the confidence's log-odds. Gives x, y, confidence, the two numbers of
    `Sightings.blur_BK2` and 1 if the ball is not seen but predicted; then the next state.
    """

    pair_means: Tensor
    mixes: Tensor
    last_pixel: Tensor

    def __init__(self, student: Student, recipe: Recipe, size: Size) -> None:
        super().__init__()
        self.student, self.size = student, size
        self.loss, self.readout = LOSSES[recipe.loss], recipe.decoder
        self.linked = recipe.linker != "best"
        self.register_buffer("pair_means", torch.eye(_RUN // 2).repeat_interleave(2, 0) / 4)
        self.register_buffer("mixes", _mixes(student.window.frames))
        self.register_buffer("last_pixel", torch.tensor(size) - 1.0)
        self.eval()

    def fresh_state(self) -> tuple[Tensor, ...]:
        (width, height), past = self.size, self.student.window.frames - 1
        return (
            torch.zeros(past, height * width // CELL, CELL, dtype=torch.uint8),
            torch.zeros(past + 2, height * width // 4),
            torch.zeros(1, height * width // CELL, CELL),
            fresh_memory(1),
            torch.zeros(1),
            torch.zeros(height // CELL, width // CELL),
        )

    def forward(self, frame: Tensor, threshold: Tensor, *state: Tensor) -> tuple[Tensor, ...]:
        seen, (*pictures, memory, count) = self.look(frame, *state)
        scale, crops, outside = reference_scale(self.size), self.student.crops, state[-1]
        if self.linked:
            rivals = self.student.follower(seen.xy_BK2 * scale, seen.logit_BK, memory)
            xy, confidence, taken = rivals.best()[0].split([2, 1, 1])
            xy, taken, memory = xy / scale, taken.long(), rivals.memory_BMC
        else:
            confidence, taken = seen.logit_BK[0].sigmoid().max(0, keepdim=True)
            xy = seen.xy_BK2[0].index_select(0, taken)[0]
        # A coasting track may leave the picture or the region.
        inside = torch.minimum(xy.clamp(min=0), self.last_pixel)
        fenced = outside.flatten().gather(0, cell_numbers(inside[None], outside.shape[1]))
        astray = torch.linalg.vector_norm(xy - inside) + 2 * fenced > 1
        odds = torch.where(astray, 0, confidence / (1 - confidence).clamp(min=1e-6) / threshold.exp())
        blur = seen.blur_BK2[0].index_select(0, taken.clamp(max=crops - 1))[0]
        answer = torch.cat([inside, odds / (1 + odds), blur, (taken >= crops).float()])
        return answer, *pictures, memory, count, outside.clone()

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
        mix = self.mixes.index_select(0, (count.clamp(max=len(self.mixes)) - 1).long())[0]
        small_history = mix @ torch.cat([small_history, small])
        small_stack = small_history.reshape(1, -1, height // 2, width // 2)
        proposals = student.propose(small_stack, place_to_watch(memory) / scale, outside)

        indices = student.block_indices(proposals.corners_BK2, width).flatten()
        behind, past, now = (p.index_select(1, indices).float() for p in (background, history, frame))
        unseen = torch.arange(len(history), 0, -1, device=count.device)[:, None, None] >= count
        crops = torch.cat([behind, past + unseen * behind, now])
        crops = crops.reshape(-1, student.crops, student.crop, student.crop).transpose(0, 1)
        seen = student.sight(crops, proposals, self.loss, self.readout)
        logit = seen.logit_BK - OUT_OF_PLAY * outside.flatten()[cell_numbers(seen.xy_BK2, width // CELL)]
        history = torch.cat([history[1:], frame])
        return seen._replace(logit_BK=logit), (history, small_history, background, memory, count)
