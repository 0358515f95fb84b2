"""Refuse a recipe that cannot work, before any training starts."""

from heatmaps.decoders import DECODERS
from heatmaps.losses import LOSSES
from heatmaps.network import HeatmapNetwork
from heatmaps.recipe import Recipe
from heatmaps.targets import TARGETS


def check_recipe(network: HeatmapNetwork, recipe: Recipe) -> None:
    for part, known in (("target", TARGETS), ("loss", LOSSES), ("decoder", DECODERS)):
        if (name := getattr(recipe, part)) not in known:
            raise ValueError(f"unknown {part} {name!r}; choose from {', '.join(known)}")
    if LOSSES[recipe.loss].graded and not network.graded:
        plain = ", ".join(name for name, loss in LOSSES.items() if not loss.graded)
        raise ValueError(
            f"loss {recipe.loss!r} needs grey levels, which {type(network).__name__} does not answer; "
            f"choose from {plain}"
        )
