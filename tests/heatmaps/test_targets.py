import pytest
import torch

from heatmaps.targets import TARGETS


@pytest.mark.parametrize("name", TARGETS)
@pytest.mark.parametrize("xy", [(30, 20), (30.5, 20), (25, 22.5)])
@pytest.mark.parametrize("soft", [False, True])
def test_centred_on_the_label(draw, name, xy, soft):
    target = draw(name, xy, streak=(4, 3), soft=soft)
    centre = [(target.sum(axis) * torch.arange(n)).sum() / target.sum() for axis, n in ((0, 64), (1, 48))]
    assert centre == pytest.approx(xy, abs=1e-3)


@pytest.mark.parametrize("name", TARGETS)
def test_no_ball_is_an_empty_map(draw, name):
    assert not draw(name, (torch.nan, torch.nan)).any()


def test_the_disc_has_tracknets_21_pixels_even_as_a_segment_of_unknown_length(draw):
    assert draw("disc", (30, 20)).sum() == 21
    assert torch.equal(draw("segment", (30, 20)), draw("disc", (30, 20)))


def test_the_soft_disc_is_wasbs(draw):
    assert draw("disc", (30.5, 20), soft=True)[20, 31:35].tolist() == pytest.approx([1, 1, 0.7, 0])


def test_a_segment_reaches_a_radius_beyond_each_end(draw):
    assert draw("segment", (30, 20), streak=(6, 0))[20].nonzero().flatten().tolist() == list(range(22, 39))


def test_a_hidden_or_uncertain_ball_is_drawn_wider(draw):
    visible, partly, hidden = (draw("gaussian_by_visibility", (30, 20), hiddenness=h).sum() for h in range(3))
    assert visible < partly < hidden
    assert draw("gaussian", (30, 20), spread=2.0).sum() == pytest.approx(
        5 * draw("gaussian", (30, 20)).sum().item(), rel=0.01
    )
