"""Networks by name, each with the recipe that suits it."""

from collections.abc import Callable
from typing import NamedTuple, TypeVar

from heatmaps.network import HeatmapNetwork
from heatmaps.recipe import Recipe

Builder = TypeVar("Builder", bound=Callable[..., HeatmapNetwork])


class Registered(NamedTuple):
    build: Callable[..., HeatmapNetwork]
    """Takes `width`, `stem_stride` and the network's own options. The defaults are the paper's."""
    recipe: Recipe


NETWORKS: dict[str, Registered] = {}


def register(name: str, recipe: Recipe) -> Callable[[Builder], Builder]:
    def add(build: Builder) -> Builder:
        NETWORKS[name] = Registered(build, recipe)
        return build

    return add
