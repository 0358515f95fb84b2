import numpy as np
import pytest
import torch
from torch import nn

from data.window import Window
from heatmaps.losses import LOSSES
from heatmaps.network import HeatmapNetwork
from teachers.fast import convolution, rewrite
from teachers.fast.winograd import WinogradConv
from teachers.networks import NETWORKS
from teachers.whole_frame import WholeFrameRunner, window_shares

CPU = torch.device("cpu")


def noise(*shape):
    return np.random.default_rng(0).integers(0, 256, (*shape, 3), np.uint8)


def windows_for(network, batch, height, width):
    return noise(batch, network.window.pictures, height, width)[..., : network.window.channels]


def as_floats(pictures):
    return torch.from_numpy(pictures).permute(0, 1, 4, 2, 3).float()


def as_if_trained(network):
    """Batch norms that scale, shift and keep the signal alive, so that a mistake shows in the maps."""
    for norm in network.modules():
        if isinstance(norm, nn.BatchNorm2d | nn.BatchNorm3d):
            norm.momentum = 1.0
            nn.init.uniform_(norm.weight, 0.5, 1.5)
            nn.init.uniform_(norm.bias, -0.5, 0.5)
    network(as_floats(windows_for(network, 2, 64, 64)))
    return network.eval()


@pytest.mark.parametrize("arch", NETWORKS)
@pytest.mark.parametrize("onednn", [True, False], ids=["onednn", "portable"])
@torch.no_grad()
def test_the_fast_network_gives_the_same_logits(arch, stride, onednn, small, monkeypatch):
    if not onednn:
        for module in (convolution, rewrite):
            monkeypatch.setattr(module, "has_onednn", lambda _: False)
    network = as_if_trained(small(arch, stride))
    fast = WholeFrameRunner(network, LOSSES["bce"], CPU, exact=True).fast
    assert any(isinstance(layer, convolution.FusedConv) for layer in fast.modules())
    for batch, height, width in [(1, 32, 48), (3, 16, 16)]:
        pictures = as_floats(windows_for(network, batch, height, width))
        torch.testing.assert_close(fast(pictures), network(pictures), atol=2e-4, rtol=1e-4)


@pytest.mark.parametrize("arch", NETWORKS)
def test_reduced_precision_stays_close(arch, stride, small):
    network = as_if_trained(small(arch, stride))
    pictures = windows_for(network, 2, 32, 32)
    exact, reduced = (
        WholeFrameRunner(network, LOSSES["bce"], CPU, e).windows(pictures).log() for e in (True, False)
    )
    assert (exact - reduced).abs().median() < 0.15 * exact.std()


@pytest.mark.parametrize(
    ("kernel", "padding"), [((3, 3), [1, 1]), ((5, 3, 3), [2, 1, 1]), ((3, 2, 2), [1, 0, 0])]
)
@pytest.mark.parametrize("height", [5, 18, 23, 29])
def test_winograd_is_a_convolution(kernel, padding, height):
    torch.manual_seed(0)
    weight, bias = torch.randn(6, 4, *kernel) / 4, torch.randn(6)
    x = torch.randn(2, 4, *(5, height, 9)[-len(kernel) :])
    expected = (torch.conv2d if len(kernel) == 2 else torch.conv3d)(x, weight, bias, 1, padding)
    addend = torch.randn_like(expected)
    actual = WinogradConv(weight, bias, [1] * len(kernel), padding, relu=True)(x, addend)
    torch.testing.assert_close(actual, (expected + addend).relu(), atol=5e-5, rtol=0)


def test_the_network_can_still_be_trained(small):
    network = small("wasb", 2)
    before = {key: value.clone() for key, value in network.state_dict().items()}
    WholeFrameRunner(network, LOSSES["bce"], CPU).windows(noise(1, 3, 32, 32))
    torch.testing.assert_close(dict(network.state_dict()), before, atol=0, rtol=0)
    assert all(parameter.requires_grad for parameter in network.parameters())


def test_tracknet_v3s_ensemble_weights():
    window = Window(8, tuple(range(8)))
    assert window_shares(window, 10, 30) == dict(
        zip(range(3, 11), np.divide([1, 2, 3, 4, 4, 3, 2, 1], 20), strict=True)
    )
    assert window_shares(window, 1, 30) == {0: 0.5, 1: 0.5}
    assert window_shares(window, 29, 30) == {22: 1}


def test_without_the_ensemble_windows_overlap_only_at_the_end():
    starts = [list(window_shares(Window(3, (0, 1, 2)), frame, 8, ensemble=False)) for frame in range(8)]
    assert starts == [[0]] * 3 + [[3]] * 3 + [[5]] * 2


class Echo(HeatmapNetwork):
    """Answers each frame with its own red channel. It has memory for only so many windows at once."""

    def __init__(self, window, room=100):
        super().__init__()
        self.window, self.room, self.batches = window, room, []

    def forward(self, pictures):
        if len(pictures) > self.room:
            raise torch.OutOfMemoryError
        self.batches.append(len(pictures))
        return (pictures[:, -self.window.frames :][:, self.window.answered, 0] / 255).logit()


@pytest.mark.parametrize(
    "window", [Window(8, tuple(range(8)), "median"), Window(5, (2,)), Window(4, (3,), "median")]
)
@pytest.mark.parametrize("length", [1, 3, 8, 20])
@pytest.mark.parametrize("ensemble", [True, False])
def test_each_map_belongs_to_its_frame_and_no_window_runs_twice(window, length, ensemble):
    frames, runner = noise(length, 4, 4), WholeFrameRunner(Echo(window), LOSSES["bce"], CPU, True, ensemble)
    background = None if window.background == "none" else np.zeros_like(frames[0])
    answers = torch.cat(list(runner.frames(frames, background, np.arange(length))))
    np.testing.assert_allclose(answers, frames[..., 0] / 255, atol=1e-6)
    assert sum(runner.fast.batches) <= length
    assert not list(runner.frames(frames, background, np.arange(0)))


@pytest.mark.parametrize("arch", ["tracknet_v3", "totnet", "wasb"])
def test_a_frames_answer_does_not_depend_on_the_others_wanted(arch, small):
    runner, frames = WholeFrameRunner(as_if_trained(small(arch, 2)), LOSSES["bce"], CPU), noise(20, 32, 32)
    background = frames[0] if arch == "tracknet_v3" else None
    some = np.array([0, 9, 10, 19])
    every, few = (
        torch.cat(list(runner.frames(frames, background, wanted))) for wanted in (np.arange(20), some)
    )
    assert torch.equal(few, every[some])


def test_running_out_of_memory_halves_the_batch():
    pictures = noise(10, 1, 4, 4)
    runner = WholeFrameRunner(Echo(Window(1, (0,)), room=3), LOSSES["bce"], CPU)
    np.testing.assert_allclose(runner.windows(pictures), pictures[..., 0] / 255, atol=1e-6)
    assert runner.fast.batches == [2] * 5
    assert runner.windows(pictures[:0]).shape == (0, 1, 4, 4)
    with pytest.raises(torch.OutOfMemoryError):
        WholeFrameRunner(Echo(Window(1, (0,)), room=0), LOSSES["bce"], CPU).windows(pictures)
