"""What every registered network must do."""

import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch

from heatmaps.checks import check_recipe
from heatmaps.decoders import DECODERS
from heatmaps.losses import LOSSES
from heatmaps.network import Lesson
from heatmaps.targets import TARGETS, Balls
from teachers.networks import NETWORKS
from teachers.weights import Card, Teacher
from teachers.whole_frame import WholeFrameRunner

every_network = pytest.mark.parametrize("arch", NETWORKS)


def lesson(network, recipe, samples, side):
    """A bright ball, 3 pixels across, in straight flight over a still, noisy scene."""
    window = network.window
    times = (torch.arange(window.frames) - window.anchor)[:, None]
    xy = 3 + torch.rand(samples, 1, 2) * (side - 7) + times * (torch.rand(samples, 1, 2) - 0.5) * 8
    scene = 60 + 40 * torch.rand(samples, 1, 1, side, side)
    dx, dy = (torch.arange(side) - xy[..., None]).unbind(2)
    cover = (2 - (dx[..., None, :] ** 2 + dy[..., None] ** 2).sqrt()).clamp(0, 1)
    frames = scene + 150 * cover[:, :, None]
    pictures = frames if window.background == "none" else torch.cat([scene, frames], 1)
    ones = torch.ones(samples, len(window.answered))
    labels = xy[:, window.answered]
    balls = Balls(labels, labels * torch.nan, ones, 0 * ones, 0 * ones.long(), ones < 0, ones)
    target = LOSSES[recipe.loss].scaled(TARGETS[recipe.target](balls, side, side), balls.presence_BM)
    return Lesson(pictures.expand(-1, -1, window.channels, -1, -1), target, balls)


@every_network
def test_one_map_for_each_answered_frame(arch, stride, small):
    network = small(arch, stride).eval()
    window, height, width = network.window, 32, 96
    logits = network(255 * torch.rand(2, window.pictures, window.channels, height, width))
    assert logits.shape == (2, len(window.answered), height, width)
    assert logits.isfinite().all()


@every_network
def test_gradients_reach_every_parameter(arch, stride, small):
    network, recipe = small(arch, stride), NETWORKS[arch].recipe
    check_recipe(network, recipe)
    cost = network.cost(lesson(network, recipe, 4, 32), LOSSES[recipe.loss])
    assert cost.shape == (4, len(network.window.answered))
    cost.mean().backward()
    for name, parameter in network.named_parameters():
        assert parameter.grad is not None and parameter.grad.isfinite().all(), name
    # A gate with one hidden unit may start out shut.
    unmoved = [name for name, p in network.named_parameters() if not p.grad.any() and "gate" not in name]
    assert not [name for name in unmoved if not name.endswith("bias")]


@every_network
@pytest.mark.parametrize("loss", ["wbce", "softmax"])
def test_takes_other_losses(arch, loss, small):
    network, recipe = small(arch, 2), replace(NETWORKS[arch].recipe, loss=loss)
    cost = network.cost(lesson(network, recipe, 2, 32), LOSSES[loss])
    assert cost.shape == (2, len(network.window.answered))
    assert (cost > 0).all() and cost.isfinite().all()


@every_network
def test_survives_saving(arch, small_options, tmp_path):
    teacher = Teacher.untrained(Card("t", arch, small_options(arch, 2), (64, 32), NETWORKS[arch].recipe))
    window = teacher.network.window
    pictures = 255 * torch.rand(2, window.pictures, window.channels, 32, 64)
    teacher.network(pictures)  # moves the batch norms' statistics
    teacher.save(tmp_path / "t.safetensors")
    loaded = Teacher.load(tmp_path / "t.safetensors")
    assert loaded.card == teacher.card
    assert torch.equal(loaded.network(pictures), teacher.network.eval()(pictures))


@every_network
def test_sees_no_further_ahead_than_its_window_says(arch, small):
    network = small(arch, 2)
    runner = WholeFrameRunner(network, LOSSES["bce"], torch.device("cpu"), exact=True)
    window, now = network.window, 9
    frames = np.random.default_rng(0).integers(0, 256, (20, 32, 32, window.channels), np.uint8)
    background = None if window.background == "none" else frames[0]

    def answer(changed_from):
        changed = np.concatenate([frames[:changed_from], 255 - frames[changed_from:]])
        return torch.cat(list(runner.frames(changed, background, np.array([now]))))

    assert torch.equal(answer(now + window.future + 1), answer(len(frames)))
    assert not torch.equal(answer(now + window.future), answer(len(frames)))


@every_network
def test_learns_to_find_a_three_pixel_ball(arch, small_options):
    build, recipe = NETWORKS[arch]
    network, loss = build(**small_options(arch, 2)), LOSSES[recipe.loss]
    side = max(32, network.size_multiple)
    optimiser = torch.optim.Adam(network.parameters(), 0.02, (0.8, 0.9), fused=True)
    test = lesson(network, recipe, 40, side)
    for _ in range(20):
        for _ in range(15):
            optimiser.zero_grad()
            network.train().cost(lesson(network, recipe, 4, side), loss).mean().backward()
            optimiser.step()
        with torch.no_grad():
            probability = loss.probability(network.eval()(test.pictures_BTCHW)[:, network.window.anchor_map])
        peaks = DECODERS[recipe.decoder](probability, 1, loss.normalised)
        error = (peaks.xy_NK2[:, 0] - test.balls.xy_BM2[:, network.window.anchor_map]).norm(dim=1)
        if ((error < 1.5) & (peaks.score_NK[:, 0] > 0.25)).float().mean() >= 0.9:
            return
    pytest.fail(f"median error {error.median():.1f} px at a median score of {peaks.score_NK.median():.2f}")


def test_ttnet_looks_closely_at_the_original_pixels():
    network = NETWORKS["ttnet"].build(width=4, stem_stride=2, view=(16, 8)).eval()
    pictures, seen = 255 * torch.rand(1, 9, 3, 40, 64), []
    network.local_stage.register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0]))
    rows, columns = (network(pictures)[0, 0] > -30).nonzero().T
    assert torch.equal(seen[0], pictures[..., rows.min() : rows.max() + 1, columns.min() : columns.max() + 1])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"target": "dot"}, "unknown target 'dot'.*segment"),
        ({"loss": "l2"}, "unknown loss 'l2'.*wbce"),
        ({"decoder": "max"}, "unknown decoder 'max'.*hough"),
        ({"loss": "grey_levels"}, "WASB does not answer.*quality_focal"),
    ],
)
def test_a_recipe_that_cannot_work_is_refused(change, message, small):
    with pytest.raises(ValueError, match=message):
        check_recipe(small("wasb", 2), replace(NETWORKS["wasb"].recipe, **change))


def test_networks_and_their_benchmark_need_only_torch_and_numpy():
    barred = ["av", "cv2", "pyarrow", "pydantic", "safetensors"]
    code = f"import sys; sys.modules.update(dict.fromkeys({barred})); import benchmarks.teachers"
    subprocess.run([sys.executable, "-c", code], check=True, cwd=Path(__file__).parents[2])
