"""BlurBall (Gossard et al., arXiv 2509.18387): WASB with squeeze-and-excitation, drawing the blur streak.

The excitation averages over its whole input, so a crop is not answered exactly as the whole frame is.
"""

from heatmaps.recipe import Recipe
from teachers.networks.hrnet import HRNet
from teachers.networks.registry import register


@register(
    "blurball", Recipe(target="segment", loss="quality_focal", decoder="streak", linker="online", hlsm=True)
)
class BlurBall(HRNet):
    excite = True
    local = False
