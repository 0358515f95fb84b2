"""Ways to read candidates off probability maps, by name."""

from collections.abc import Callable

from torch import Tensor

from heatmaps.peaks import Peaks, find_peaks

Decoder = Callable[[Tensor, int, bool], Peaks]
"""Takes (N, H, W) probabilities, how many candidates to return, and whether each map is normalised."""

DECODERS: dict[str, Decoder] = {"peak": find_peaks}
