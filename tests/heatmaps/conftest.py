import pytest
import torch

from heatmaps.targets import TARGETS, Balls


@pytest.fixture
def draw():
    """Draws one ball with a named target, as a 48x64 map."""

    def one(target, xy, streak=(torch.nan, torch.nan), hiddenness=0, soft=False, spread=0.0):
        fields = ([*map(float, xy)], [*map(float, streak)], 1.0, spread, hiddenness, soft, 1.0)
        return TARGETS[target](Balls(*(torch.tensor([[field]]) for field in fields)), 48, 64)[0, 0]

    return one
