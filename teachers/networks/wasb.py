"""WASB (Tarashima et al., arXiv 2311.05237): an HRNet that keeps the full resolution throughout.

Departure: the last stage's three coarse outputs, which the original computes and drops, are not built.
"""

from heatmaps.recipe import Recipe
from teachers.networks.hrnet import HRNet
from teachers.networks.registry import register


@register("wasb", Recipe(target="disc", loss="quality_focal", decoder="centroid", linker="online", hlsm=True))
class WASB(HRNet):
    pass
