"""How long and how hard a network is trained."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Schedule:
    steps: int = 3000
    """Optimiser steps. With 0, a teacher's given weights are used as they are."""
    epochs: int = 30
    """The steps are cut into this many parts, each ending with a survey, a report and a checkpoint."""
    batch: int = 32
    """Crops a step, over all workers."""
    crop: int = 64
    """The side of a crop, in the network's pixels."""
    learning_rate: float = 4e-3
    """AdamW's, at the peak of one cycle."""
    optimiser: Literal["muon", "adamw"] = "adamw"
    weight_decay: float = 0.05
    survey_frames: int = 100
    """Whole frames searched for false peaks after each epoch."""
    hlsm_from: float = 2 / 3
    """The share of the epochs after which HLSM starts, if the recipe has it."""
    seed: int = 0
    exact: bool = False
    """Keep to float32, even where the hardware has bfloat16."""

    def __post_init__(self) -> None:
        for name in ("epochs", "batch", "crop", "learning_rate"):
            if getattr(self, name) <= 0:
                raise ValueError(f"{name}={getattr(self, name)} must be above 0")
        if (
            min(self.steps, self.survey_frames, self.seed, self.weight_decay) < 0
            or not 0 <= self.hlsm_from <= 1
        ):
            raise ValueError(
                "steps, survey_frames, seed and weight_decay cannot be negative; hlsm_from is 0 to 1"
            )

    def rate(self, step: int) -> float:
        done = (step + 0.5) / self.steps
        return self.learning_rate * min(done / 0.08, (1 - done) / 0.7, 1.0)
