import contextlib
import os
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import create_autospec

import huggingface_hub
import pytest
import torch
from safetensors import safe_open

from data.errors import InputError
from teachers.hub import public_terms, resolve_weights
from teachers.importing import import_weights
from teachers.layouts import LAYOUTS
from teachers.networks import NETWORKS
from teachers.networks.inpaintnet import InpaintNet
from teachers.weights import Teacher, load_inpaint, read_card


def published(arch, **options):
    """A narrow network's weights under the published keys. The parity tests vouch for those keys."""
    network = (InpaintNet if arch == "inpaintnet" else NETWORKS[arch].build)(width=4, **options)
    state = {
        theirs: value for key, value in network.state_dict().items() if (theirs := LAYOUTS[arch].rename(key))
    }
    if arch == "racketvision":
        state |= {"predictor.weight": torch.randn(4, 4, 1, 1), "predictor.bias": torch.randn(4)}
    if arch == "totnet":
        state = {
            key: value.squeeze(2) if "conv_layers" in key and value.ndim == 5 else value
            for key, value in state.items()
        }
        state["temp_reduce.block.0.weight"] = torch.randn(1, 4, 5, 1, 1)
        state["block2.temp_layers.0.block.0.weight"] = torch.randn(8, 8, 3, 2, 2)
    return state


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out.safetensors"


@pytest.mark.parametrize(
    ("arch", "past", "future", "commercial"),
    [
        ("tracknet_v1", 2, 0, None),
        ("tracknet_v2", 2, 2, True),
        ("tracknet_v3", 7, 7, True),
        ("tracknet_v4", 2, 2, True),
        ("racketvision", 3, 0, True),
        ("wasb", 2, 2, True),
        ("blurball", 2, 2, True),
        ("totnet", 4, 0, False),
    ],
)
def test_every_layout_gets_its_card(arch, past, future, commercial, write_checkpoint, out):
    checkpoint = write_checkpoint(arch, published(arch))
    card = import_weights(checkpoint, arch, out)
    teacher = Teacher.load(out)
    assert teacher.card == card and card.options["width"] == 4 and not card.recipe.rectify
    assert (teacher.network.window.past, teacher.network.window.future) == (past, future)
    assert [terms.commercial for terms in card.terms] == [commercial]
    assert public_terms(str(checkpoint), arch) == public_terms(str(out), None) == card.terms


def test_frames_and_background_are_read_off_the_shapes(write_checkpoint, out):
    checkpoint = write_checkpoint("tracknet_v3", published("tracknet_v3", frames=3, background=False))
    assert import_weights(checkpoint, "tracknet_v3", out).options == {
        "width": 4,
        "frames": 3,
        "background": False,
    }


@pytest.mark.parametrize(
    ("name", "sport", "streak"),
    [
        ("wasb_tennis_best.pth.tar", "tennis", "leading"),
        ("wasb_midpoint_best", "table tennis", "centre"),
        ("mine.pth", "", "centre"),
    ],
)
def test_wasbs_file_name_tells_the_sport(name, sport, streak, write_checkpoint, out):
    card = import_weights(write_checkpoint("wasb", published("wasb"), name), "wasb", out)
    assert (card.sport, card.streak) == (sport, streak)


def test_overrides(write_checkpoint, out):
    checkpoint = write_checkpoint("totnet", published("totnet"))
    given = {
        "sport": "squash",
        "trained_on": ["club"],
        "size": (512, 512),
        "licence": "ours",
        "commercial": True,
    }
    card = import_weights(checkpoint, "totnet", out, options={"causal": False}, **given)
    assert (card.sport, card.trained_on, card.size, card.terms[0].licence, card.terms[0].commercial) == (
        *given.values(),
    )
    assert Teacher.load(out).network.window.future == 2
    with pytest.raises(InputError, match="multiples of 8"):
        import_weights(checkpoint, "totnet", out, size=(500, 300))


def test_totnets_colour_order_can_be_swapped(write_checkpoint, out):
    checkpoint, pictures, maps = (
        write_checkpoint("totnet", published("totnet")),
        255 * torch.rand(1, 5, 3, 16, 16),
        [],
    )
    for bgr in (True, False):
        import_weights(checkpoint, "totnet", out, options={"bgr": bgr})
        maps.append(Teacher.load(out).network.train()(pictures if bgr else pictures.flip(2)))
    assert maps[0].std() > 0
    torch.testing.assert_close(*maps)


def test_another_licence_does_not_inherit_commercial_use(write_checkpoint, out):
    card = import_weights(write_checkpoint("wasb", published("wasb")), "wasb", out, licence="CC BY-NC")
    assert card.terms[0].commercial is None


def test_inpaintnet_stands_alone_and_attaches(write_checkpoint, tmp_path, out):
    state, alone = published("inpaintnet"), tmp_path / "inpaint.safetensors"
    public, tracker = (
        write_checkpoint("inpaintnet", state),
        write_checkpoint("tracknet_v3", published("tracknet_v3")),
    )
    import_weights(public, "inpaintnet", alone)
    with pytest.raises(InputError, match="--inpaint"):
        Teacher.load(alone)
    for checkpoint, inpaint in [(tracker, public), (tracker, alone), (out, alone)]:
        card = import_weights(checkpoint, "tracknet_v3", out, inpaint=inpaint)
        assert card.recipe.rectify and card.max_gap and not card.inpaint_residual and len(card.terms) == 1
        for network in (Teacher.load(out).inpaint, load_inpaint(out), load_inpaint(alone)):
            assert torch.equal(network.head.weight, state["predictor.weight"])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"bn2.bias": None}, "missing key bn2.bias"),
        ({"final_layers.0.weight": None}, "missing key final_layers.0.weight"),
        ({"stage5.weight": torch.ones(1)}, "extra key stage5.weight"),
        ({"bn2.bias": torch.ones(3)}, r"bn2.bias has shape \(3,\)"),
        ({"bn2.bias": torch.full((16,), torch.nan)}, "bn2.bias holds values that are not finite"),
    ],
)
def test_a_key_that_does_not_fit_is_named(change, message, write_checkpoint, out):
    state = {key: value for key, value in (published("wasb") | change).items() if value is not None}
    with pytest.raises(InputError, match=message):
        import_weights(write_checkpoint("wasb", state), "wasb", out)
    assert not out.exists()


@pytest.mark.parametrize(
    ("arch", "message"), [("wasb", "extra key .*se.fc"), ("ttnet", "no public layout"), ("x", "totnet")]
)
def test_the_wrong_arch_is_refused(arch, message, write_checkpoint, out):
    with pytest.raises(InputError, match=message):
        import_weights(write_checkpoint("blurball", published("blurball")), arch, out)


@pytest.mark.parametrize(
    "content", [None, b"", b"<html>Quota exceeded</html>", b"PK\x03\x04cut short", [1, 2]]
)
def test_a_file_that_is_no_checkpoint(content, tmp_path, out):
    path = tmp_path / "bad.pth"
    if content is not None:
        path.write_bytes(content) if isinstance(content, bytes) else torch.save(content, path)
    with pytest.raises(InputError, match=r"bad\.pth"):
        import_weights(path, "wasb", out)


def test_the_older_torch_format_opens(write_checkpoint, out):
    checkpoint = write_checkpoint(
        "racketvision", published("racketvision"), _use_new_zipfile_serialization=False
    )
    assert import_weights(checkpoint, "racketvision", out).options["frames"] == 4


class Call:
    def __init__(self, function, *arguments):
        self.call = function, arguments

    def __reduce__(self):
        return self.call


@pytest.mark.parametrize("zipped", [True, False])
@pytest.mark.parametrize(
    "payload",
    [
        lambda path: Call(os.mkdir, str(path)),
        lambda path: Call(exec, f"open({str(path)!r}, 'w').close()"),
        lambda path: Call(Path.touch, path),
    ],
    ids=["os", "exec", "method"],
)
def test_a_callable_in_a_checkpoint_is_not_run(payload, zipped, tmp_path, out):
    checkpoint, marker = tmp_path / "wasb.pth", tmp_path / "ran"
    content = {"model_state_dict": published("wasb"), "note": payload(marker)}
    torch.save(content, checkpoint, _use_new_zipfile_serialization=zipped)
    with contextlib.suppress(InputError):
        import_weights(checkpoint, "wasb", out)
    assert not marker.exists()
    torch.load(checkpoint, weights_only=False)
    assert marker.exists()


def test_a_local_checkpoint_is_imported_once_and_again_when_it_changes(write_checkpoint, tmp_path):
    checkpoint, cache = str(write_checkpoint("wasb", published("wasb"))), tmp_path / "cache"
    first = resolve_weights(checkpoint, "wasb", cache)
    inode = first.stat().st_ino
    assert resolve_weights(checkpoint, "wasb", cache).stat().st_ino == inode
    assert resolve_weights(str(first), None, cache) == first
    write_checkpoint("wasb", published("wasb"))
    assert resolve_weights(checkpoint, "wasb", cache) != first
    with pytest.raises(InputError, match="which `arch`"):
        resolve_weights(checkpoint, None, cache)
    with pytest.raises(InputError, match="holds wasb, not totnet"):
        resolve_weights(str(first), "totnet", cache)


@pytest.fixture
def hub(monkeypatch):
    """Stands in for the Hugging Face client: `files` maps (repository, revision, path) to a local file."""
    hub = SimpleNamespace(files={}, downloads=0)

    def download(repository, path, *, revision, cache_dir):
        hub.downloads += 1
        return str(hub.files[repository, revision, path])

    def header(repository, path, *, revision):
        with safe_open(hub.files[repository, revision, path], "pt") as file:
            return SimpleNamespace(metadata=file.metadata())

    for name, stand_in in [("hf_hub_download", download), ("parse_safetensors_file_metadata", header)]:
        monkeypatch.setattr(
            huggingface_hub, name, create_autospec(getattr(huggingface_hub, name), side_effect=stand_in)
        )
    return hub


def test_weights_from_the_hub(hub, write_checkpoint, tmp_path):
    repository, path = "linfeng302/RacketVision-Models", "checkpoints/balltrack_best.pth"
    hub.files[repository, None, path] = write_checkpoint("racketvision", published("racketvision"))
    terms = public_terms(f"hf://{repository}/{path}", None)
    assert terms[0].licence == "MIT" and hub.downloads == 0
    imported = resolve_weights(f"hf://{repository}/{path}", None, tmp_path / "cache")
    assert read_card(imported).terms == terms

    hub.files["club/teachers", "v2", "ours.safetensors"] = imported
    assert public_terms("hf://club/teachers@v2/ours.safetensors", None) == terms and hub.downloads == 1
    assert resolve_weights("hf://club/teachers@v2/ours.safetensors", None, tmp_path / "cache") == imported


@pytest.mark.parametrize(
    ("reference", "message"), [("hf://a/b", "owner/repo/path"), ("hf://a/b/c.pth", "cannot be fetched")]
)
def test_a_bad_hub_reference(reference, message, hub, tmp_path):
    with pytest.raises(InputError, match=message):
        resolve_weights(reference, "wasb", tmp_path)
