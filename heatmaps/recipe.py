"""How a network is taught and read. Each part is chosen by name."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Recipe:
    target: str = "gaussian"
    """A name in `heatmaps.targets.TARGETS`."""
    loss: str = "softmax"
    """A name in `heatmaps.losses.LOSSES`."""
    decoder: str = "peak"
    """A name in `heatmaps.decoders.DECODERS`."""
    linker: str = "path"
    """A name in `heatmaps.linking.LINKERS`."""
    mixup: float = 0.0
    """The parameter of mixup's Beta distribution; 0 is off."""
    occlusion: float = 0.0
    """The share of samples whose ball is painted over, with decoy patches elsewhere."""
    blur: float = 0.0
    """The share of samples whose ball is smeared along its path."""
    paste: float = 0.0
    """The share of ball-free samples that get a real flying ball from another sample."""
    missed_boost: float = 5.0
    """How many times as often a ball is drawn that the network itself misses."""
    visibility_weights: tuple[float, float, float] = (1.0, 1.0, 1.0)
    """Loss weights of visible, partly hidden and hidden balls."""
    hlsm: bool = False
    """Whether badly localised samples get soft targets late in training."""
    rectify: bool = False
    """Whether InpaintNet fills short gaps in the track."""

    def __post_init__(self) -> None:
        for name in ("occlusion", "blur", "paste"):
            if not 0 <= getattr(self, name) <= 1:
                raise ValueError(f"{name}={getattr(self, name)} must be a share, from 0 to 1")
        if self.missed_boost < 1:
            raise ValueError(f"missed_boost={self.missed_boost} must be at least 1")
        if min(self.mixup, *self.visibility_weights) < 0:
            raise ValueError("mixup and visibility_weights cannot be negative")
