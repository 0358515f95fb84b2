import pytest
import torch

from heatmaps.losses import LOSSES

PLAIN = [name for name, loss in LOSSES.items() if not loss.graded]


@pytest.mark.parametrize(
    ("name", "on_the_ball", "expected"),
    [("bce", 0.01, 0.010674), ("wbce", 0.01, 0.000613), ("bce", 0.6, 0.010118), ("wbce", 0.6, 0.000012)],
)
def test_finding_the_ball_barely_moves_bce_but_does_move_wbce(name, on_the_ball, expected):
    target = torch.zeros(1, 1, 288, 512)
    target[..., 100:104, 200:205] = 1
    logits = torch.where(target > 0, on_the_ball, 0.01).logit()
    assert LOSSES[name].cost(logits, target).item() == pytest.approx(expected, abs=5e-7)


def test_quality_focal_is_wbce_on_binary_targets_and_is_least_at_a_soft_one():
    torch.manual_seed(0)
    logits, binary = 3 * torch.randn(2, 3, 8, 8), (torch.rand(2, 3, 8, 8) < 0.3).float()
    focal = LOSSES["quality_focal"].cost
    torch.testing.assert_close(focal(logits, binary), LOSSES["wbce"].cost(logits, binary))
    assert focal(logits, logits.sigmoid()).max() == 0


@pytest.mark.parametrize("name", PLAIN)
def test_the_right_answer_costs_least(name):
    maps = torch.zeros(3, 1, 8, 12)  # here, there, no ball
    maps[0, 0, 2, 3] = maps[1, 0, 6, 9] = 1
    costs = torch.cat([LOSSES[name].cost(16 * maps - 8, target.expand_as(maps)) for target in maps], 1)
    assert costs.argmin(0).tolist() == [0, 1, 2]


@pytest.mark.parametrize("name", PLAIN)
@pytest.mark.parametrize("level", [-200.0, 200.0])
def test_extreme_logits_keep_the_gradient_finite(name, level):
    logits, target = torch.zeros(1, 1, 4, 4), torch.zeros(1, 1, 4, 4)
    logits[..., 0, 0], logits[..., 1, 1], target[..., 1, 1] = -level, level, 1
    cost = LOSSES[name].cost(logits.requires_grad_(), target)
    cost.backward()
    assert cost.isfinite().all() and logits.grad.isfinite().all()


def test_grey_levels_teaches_the_floor_of_255_times_the_target():
    logits = torch.zeros(1, 1, 256, 1, 3, requires_grad=True)
    LOSSES["grey_levels"].cost(logits, torch.tensor([[[[0.0, 0.5, 1.0]]]])).backward()
    assert logits.grad.argmin(2).flatten().tolist() == [0, 127, 255]


def test_a_normalised_map_leaves_room_for_no_ball():
    assert LOSSES["softmax"].probability(torch.zeros(1, 1, 1, 3)).sum() == pytest.approx(3 / 4)
