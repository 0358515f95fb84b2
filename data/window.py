"""Which frames a network reads at once, and which of them it answers."""

from dataclasses import dataclass
from typing import Literal

Colour = Literal["rgb", "grey"]
Background = Literal["none", "median", "running"]
RUNNING_RATE = 1 / 16
"""How much of each new frame a running background takes in."""


@dataclass(frozen=True)
class Window:
    frames: int
    answered: tuple[int, ...]
    """The places in the window that get a heatmap, ascending."""
    background: Background = "none"
    """A picture of the empty scene, stacked before the frames."""
    colour: Colour = "rgb"

    @property
    def anchor(self) -> int:
        """The answered place with the most context on both sides."""
        return self.answered[len(self.answered) // 2]

    @property
    def anchor_map(self) -> int:
        return self.answered.index(self.anchor)

    @property
    def past(self) -> int:
        return self.answered[-1]

    @property
    def future(self) -> int:
        return self.frames - 1 - self.answered[0]

    @property
    def pictures(self) -> int:
        return self.frames + (self.background != "none")

    @property
    def channels(self) -> int:
        return 3 if self.colour == "rgb" else 1
