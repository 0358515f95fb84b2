"""Each network, imported from a file in its public layout, gives the published class's numbers."""

import zlib
from pathlib import Path

import numpy as np
import pytest
import torch

from heatmaps.losses import LOSSES
from teachers.importing import import_weights
from teachers.weights import Teacher, load_inpaint
from teachers.whole_frame import WholeFrameRunner

FIXTURES = Path(__file__).parents[3] / "shared/reference/parity"
pytestmark = pytest.mark.skipif(
    not FIXTURES.is_dir(), reason="the parity fixtures are not beside the checkout"
)


def fixture_weights(name, gain):
    state = {}
    for line in (FIXTURES / f"{name}.keys.tsv").read_text().splitlines()[1:]:
        key, shape, _ = line.split("\t")
        if key.endswith("num_batches_tracked"):
            state[key] = torch.tensor(0)
            continue
        shape, random = [int(n) for n in shape.split("x")], np.random.RandomState(zlib.crc32(key.encode()))
        if len(shape) > 1:
            values = random.standard_normal(shape) * np.sqrt(gain / np.prod(shape[1:]))
        else:
            values = random.uniform(
                *((0.5, 1.5) if key.endswith((".weight", ".running_var")) else (-0.1, 0.1)), shape
            )
        state[key] = torch.from_numpy(values).float()
    if name == "totnet":
        state["temp_reduce.block.1.bias"].fill_(6.0)
    return state


@pytest.fixture
def imported(tmp_path, write_checkpoint):
    def run(name, arch, gain):
        import_weights(
            write_checkpoint(arch, fixture_weights(name, gain)), arch, tmp_path / "out.safetensors"
        )
        return tmp_path / "out.safetensors", dict(np.load(FIXTURES / f"{name}.npz"))

    return run


def assert_matches(actual, expected, tolerance=2e-4):
    np.testing.assert_allclose(actual.detach().reshape(expected.shape), expected, atol=tolerance, rtol=0)


# The fixtures hold frames as each network takes them; ours always take RGB, oldest first.
@pytest.mark.parametrize(
    ("name", "arch", "gain", "flipped", "read", "expected"),
    [
        ("tracknet_v1", "tracknet_v1", 2, (1, 2), lambda n, x: n.level_logits(x), lambda f: f["output"]),
        ("tracknet_v2_wasb", "tracknet_v2", 1.5, (), lambda n, x: n(x), lambda f: f["output"]),
        ("tracknet_v3", "tracknet_v3", 2, (), lambda n, x: n(x).sigmoid(), lambda f: f["output"]),
        ("racketvision", "racketvision", 2, (2,), lambda n, x: n(x).sigmoid(), lambda f: f["output"][:, 3]),
        ("wasb", "wasb", 1, (), lambda n, x: n(x), lambda f: f["output"]),
        ("blurball", "blurball", 1, (), lambda n, x: n(x), lambda f: f["output"]),
        ("totnet", "totnet", 1.5, (2,), lambda n, x: n(x) + n.no_ball_score, lambda f: f["scores"]),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
@torch.no_grad()
def test_tracker(imported, name, arch, gain, flipped, read, expected):
    path, fixture = imported(name, arch, gain)
    teacher = Teacher.load(path)
    pictures = torch.from_numpy(fixture["frames"])[None].flip(flipped)
    assert_matches(read(teacher.network, pictures.float()), expected(fixture))

    runner = WholeFrameRunner(
        teacher.network, LOSSES[teacher.card.recipe.loss], torch.device("cpu"), exact=True
    )
    assert_matches(read(runner.fast, pictures.float()), expected(fixture))


def test_inpaintnet(imported):
    path, fixture = imported("inpaintnet", "inpaintnet", 2)
    output = load_inpaint(path)(
        torch.from_numpy(fixture["coords"]), torch.from_numpy(fixture["mask"]).float()
    )
    assert_matches(output, fixture["output"])
