"""Ways to read candidates off probability maps, by name."""

from collections.abc import Callable
from functools import partial

from torch import Tensor

from heatmaps import blobs
from heatmaps.peaks import Peaks, find_peaks

Decoder = Callable[[Tensor, int, bool], Peaks]
"""Takes (N, H, W) probabilities, how many candidates to return, and whether each map is normalised."""

DECODERS: dict[str, Decoder] = {
    "peak": find_peaks,
    "box": partial(blobs.read_blobs, blobs.box),
    "centroid": partial(blobs.read_blobs, blobs.centroid),
    "streak": partial(blobs.read_blobs, blobs.streak),
    "hough": partial(blobs.read_blobs, blobs.hough),
}
