"""How each published state dict maps onto our network."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from itertools import accumulate
from typing import Any

import torch
from torch import Tensor, nn

from data.errors import InputError

State = dict[str, Tensor]
Rename = Callable[[str], str | None]
"""Gives the published key for one of ours, or None where the published network has no such weight."""


@dataclass(frozen=True)
class Layout:
    rename: Rename
    options: Callable[[State], dict[str, Any]]
    """Reads the network's arguments off the shapes."""
    unused: str = "(?!)"
    """Matches the start of published keys that never reach the result."""
    adapt: Callable[[State], State] = lambda _: {}
    """Gives new values, by published key, for the tensors that we hold in another arrangement."""

    def fill(self, network: nn.Module, published: State) -> None:
        ours = network.state_dict()
        keys = {theirs: key for key in ours if (theirs := self.rename(key))}
        missing = [key for key in keys if key not in published]
        extra = [key for key in published if key not in keys and not re.match(self.unused, key)]
        if faults := [
            f"{kind} {_some(found)}" for kind, found in (("missing", missing), ("extra", extra)) if found
        ]:
            raise InputError("; ".join(faults))
        published = published | self.adapt(published)
        for theirs, key in keys.items():
            if (shape := published[theirs].shape) != ours[key].shape:
                raise InputError(f"key {theirs} has shape {tuple(shape)}, not {tuple(ours[key].shape)}")
            if not published[theirs].isfinite().all():
                raise InputError(f"key {theirs} holds values that are not finite")
        network.load_state_dict(ours | {key: published[theirs] for theirs, key in keys.items()})


def _some(keys: list[str]) -> str:
    return f"key {', '.join(keys[:3])}" + (f" and {len(keys) - 3} more" if len(keys) > 3 else "")


def _size(state: State, key: str, axis: int = 0) -> int:
    if key not in state:
        raise InputError(f"missing key {key}")
    if state[key].ndim <= axis or not state[key].numel():
        raise InputError(f"key {key} has the wrong shape {tuple(state[key].shape)}")
    return state[key].shape[axis]


def _by_rules(*rules: tuple[str, str | Callable[..., str]]) -> Rename:
    """The first pattern that matches the start of a key replaces it. Numbers in it are passed on as ints."""

    def rename(key: str) -> str | None:
        for pattern, theirs in rules:
            if match := re.match(pattern.replace(".", r"\.").replace("#", r"(\d+)") + r"(?=\.)", key):
                numbers = [int(group) for group in match.groups()]
                return (theirs.format(*numbers) if isinstance(theirs, str) else theirs(*numbers)) + key[
                    match.end() :
                ]
        return None

    return rename


_UNET_DEPTHS = (2, 2, 3, 3, 3, 2, 2)


def _unet(layer: Callable[[int, int, int], str], *head: tuple[str, str]) -> Rename:
    """`layer` names a layer by its block (0 to 6), its unit in the block and its place in the unit."""
    return _by_rules(
        ("down.#.#.#", layer),
        ("bottom.#.#", lambda *place: layer(3, *place)),
        ("up.#.#.#", lambda block, *place: layer(4 + block, *place)),
        *head,
    )


def _v1_layer(block: int, unit: int, place: int) -> str:
    return f"conv{[*accumulate(_UNET_DEPTHS, initial=1)][block] + unit}.block.{place}"


def _v2_layer(block: int, unit: int, place: int) -> str:
    name = "inc" if block == 0 else f"down{block}.maxpool_conv.1" if block < 4 else f"up{block - 3}.conv"
    return f"{name}.{'double' if _UNET_DEPTHS[block] == 2 else 'triple'}_conv.{3 * unit + place}"


def _v3_layer(block: int, unit: int, place: int) -> str:
    name = f"down_block_{block + 1}" if block < 3 else "bottleneck" if block == 3 else f"up_block_{block - 3}"
    return f"{name}.conv_{unit + 1}.{'bn' if place else 'conv'}"


def _first_layer(key: str, background: bool = False) -> Callable[[State], dict[str, Any]]:
    return lambda state: {"width": _size(state, key), "frames": _size(state, key, 1) // 3 - background}


def _v3_options(state: State) -> dict[str, Any]:
    frames, inputs = _size(state, "predictor.weight"), _size(state, _V3_FIRST, 1)
    if inputs not in (3 * frames, 3 * frames + 3):
        raise InputError(f"{inputs} input channels for {frames} frames; bg_mode must be 'concat' or none")
    return {"width": _size(state, _V3_FIRST), "frames": frames, "background": inputs > 3 * frames}


def _upsampled_first(state: State) -> State:
    keys = [f"{_v2_layer(block, 0, 0)}.weight" for block in (4, 5, 6)]
    return {key: torch.roll(state[key], -(_size(state, key, 1) // 3), 1) for key in keys}


def _last_map_only(state: State) -> State:
    return {key: state[key][_size(state, key) - 1 :] for key in ("predictor.weight", "predictor.bias")}


def _conv_or_bn(unit: int, place: int) -> str:
    return f"{'bn' if place else 'conv'}{unit + 1}"


def _totnet_layer(block: int, temporal: bool, unit: int, place: int) -> str:
    name = "bottle_neck" if block == 3 else f"block{block + 1}"
    after_dead_layer = temporal and block in (1, 2, 3)
    return f"{name}.{'temp' if temporal else 'conv'}_layers.{unit + after_dead_layer}.block.{place - 1}"


def _totnet_rules(part: str) -> list[tuple[str, Callable[..., str]]]:
    temporal = part == "temporal"
    return [
        (f"down.#.{part}.#.#", lambda block, *place: _totnet_layer(block, temporal, *place)),
        (f"bottom.{part}.#.#", lambda *place: _totnet_layer(3, temporal, *place)),
        (f"up.#.{part}.#.#", lambda block, *place: _totnet_layer(4 + block, temporal, *place)),
    ]


def _totnet_arranged(state: State) -> State:
    """Every kernel has a time axis, but the head's, where time is merged with the channels."""
    kernels = {key: value[:, :, None] for key, value in state.items() if value.ndim == 4}
    return kernels | {"temp_reduce.block.0.weight": state["temp_reduce.block.0.weight"].reshape(1, -1, 1, 1)}


_V3_FIRST = "down_block_1.conv_1.conv.weight"
_V3 = _unet(_v3_layer, ("head.0", "predictor"))
_V2 = Layout(
    _unet(_v2_layer, ("head.0", "outc.conv")),
    _first_layer("inc.double_conv.0.weight"),
    adapt=_upsampled_first,
)
_HRNET = Layout(
    _by_rules(
        ("stem.#", lambda place: _conv_or_bn(0, place)),
        ("trunk.0.#", lambda place: _conv_or_bn(1, place)),
        ("trunk.1.body.#.#", lambda *place: f"layer1.0.{_conv_or_bn(*place)}"),
        ("trunk.1.shortcut", "layer1.0.downsample"),
        ("finest", "transition1.0"),
        ("coarser.#", lambda level: f"transition{level + 1}.{level + 1}.0"),
        ("stages.#.branches.#.#.body.2.gate", lambda s, b, n: f"stage{s + 2}.0.branches.{b}.{n}.se.fc"),
        (
            "stages.#.branches.#.#.body.#.#",
            lambda s, b, n, *place: f"stage{s + 2}.0.branches.{b}.{n}.{_conv_or_bn(*place)}",
        ),
        ("stages.#.exchanges", lambda s: f"stage{s + 2}.0.fuse_layers"),
        ("head", "final_layers"),
    ),
    lambda state: {
        "width": _size(state, "final_layers.0.weight", 1),
        "frames": _size(state, "final_layers.0.weight"),
    },
    unused=r"stage4\.0\.fuse_layers\.[123]\.",
)

LAYOUTS: dict[str, Layout] = {
    "tracknet_v1": Layout(_unet(_v1_layer, ("head", "conv18.block")), _first_layer("conv1.block.0.weight")),
    "tracknet_v2": _V2,
    "tracknet_v3": Layout(_V3, _v3_options),
    "tracknet_v4": _V2,  # It has no weights of its own; its paper fine-tunes V2's.
    "racketvision": Layout(_V3, _first_layer(_V3_FIRST, background=True), adapt=_last_map_only),
    "wasb": _HRNET,
    "blurball": _HRNET,
    "totnet": Layout(
        _by_rules(*_totnet_rules("spatial"), *_totnet_rules("temporal"), ("head", "temp_reduce.block")),
        lambda state: {"width": _size(state, "block1.conv_layers.0.block.0.weight"), "causal": True},
        unused=r"(block2|block3|bottle_neck)\.temp_layers\.0\.",
        adapt=_totnet_arranged,
    ),
    "inpaintnet": Layout(
        _by_rules(
            ("down.#.0", lambda n: f"down_{n + 1}.conv"),
            ("bottom.#.0", lambda n: f"buttleneck.conv_{n + 1}.conv"),
            ("up.#.0", lambda n: f"up_{n + 1}.conv"),
            ("head", "predictor"),
        ),
        lambda state: {"width": _size(state, "down_1.conv.weight")},
    ),
}
