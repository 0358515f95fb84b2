import math

import pytest
import torch

from heatmaps.decoders import DECODERS

every_decoder = pytest.mark.parametrize("name", DECODERS)
BLOB_DECODERS = [name for name in DECODERS if name != "peak"]


@every_decoder
@pytest.mark.parametrize("normalised", [False, True])
def test_no_half_pixel_shift(draw, name, normalised):
    xy = torch.tensor([[30 + i / 5, 20 + j / 5] for i in range(5) for j in range(5)])
    maps = torch.stack([draw("gaussian", point) for point in xy])
    peaks = DECODERS[name](0.8 * maps / (maps.sum((1, 2), keepdim=True) if normalised else 1), 1, normalised)
    error = peaks.xy_NK2[:, 0] - xy
    assert error.mean(0).abs().max() < 0.02
    assert error.abs().max() < 0.45
    if normalised:
        assert peaks.score_NK.flatten().tolist() == pytest.approx([0.8] * 25, abs=0.01)


@pytest.mark.parametrize("name", BLOB_DECODERS)
@pytest.mark.parametrize("target", ["disc", "gaussian_wide"])
def test_weak_blobs_follow_as_lower_candidates_and_no_blob_counts_twice(draw, name, target):
    probability = 0.3 * draw(target, (12, 14)) + 0.9 * draw(target, (48.5, 33))
    peaks = DECODERS[name](probability[None], 3, False)
    torch.testing.assert_close(peaks.xy_NK2[0, :2], torch.tensor([[48.5, 33], [12, 14]]), atol=0.05, rtol=0)
    strong, weak, unused = peaks.score_NK[0]
    assert 0.5 < strong <= 1 and weak == pytest.approx(0.3) and unused == 0


@pytest.mark.parametrize(("name", "winner"), [("box", [22.5, 22.5]), ("centroid", [41, 11])])
def test_blobs_are_ranked_as_in_their_papers(name, winner):
    probability = torch.zeros(1, 48, 64)
    probability[0, 20:26, 20:26] = 0.6 * torch.eye(6)  # the largest box
    probability[0, 10:13, 40:43] = 0.7  # the greatest sum
    probability[0, 40, 5] = 1.0  # the highest
    assert DECODERS[name](probability, 1, False).xy_NK2[0, 0].tolist() == pytest.approx(winner)


@pytest.mark.parametrize("degrees", [0, 30, 45, 90, 135, 170])
@pytest.mark.parametrize("half_length", [4, 15])
def test_a_streak_is_read_back(draw, degrees, half_length):
    end = half_length * torch.tensor([math.cos(math.radians(degrees)), math.sin(math.radians(degrees))])
    peaks = DECODERS["streak"](draw("segment", (31, 24), streak=end)[None], 1, False)
    found = peaks.streak_NK2[0, 0]
    assert peaks.xy_NK2[0, 0].tolist() == pytest.approx([31, 24], abs=0.05)
    assert min((found - end).norm(), (found + end).norm()) < 0.7


def test_a_sharp_ball_has_no_length(draw):
    assert DECODERS["streak"](draw("disc", (30.3, 20.6))[None], 1, False).streak_NK2.norm() < 0.3


def test_hough_finds_the_circle_in_a_blob_with_a_tail(draw):
    probability = draw("disc", (30, 20))[None]
    probability[0, 20, 30:44] = 1
    hough, centroid = (
        DECODERS[name](probability, 1, False).xy_NK2[0, 0, 0] for name in ("hough", "centroid")
    )
    assert abs(hough - 30) < 0.5 < abs(centroid - 30)


@every_decoder
@pytest.mark.parametrize("level", [0.0, 0.01, 1.0])
def test_a_flat_map_gives_finite_candidates(name, level):
    peaks = DECODERS[name](torch.full((2, 16, 24), level), 4, False)
    assert peaks.xy_NK2.shape == (2, 4, 2) and peaks.xy_NK2.isfinite().all()
    assert ((peaks.score_NK >= 0) & (peaks.score_NK <= level + 1e-6)).all()


@every_decoder
@pytest.mark.parametrize("xy", [(0, 0), (63, 47)])
def test_a_ball_in_a_corner(draw, name, xy):
    peaks = DECODERS[name](draw("gaussian", xy)[None], 1, False)
    assert peaks.xy_NK2[0, 0].tolist() == pytest.approx(xy, abs=0.6) and peaks.score_NK > 0.5
