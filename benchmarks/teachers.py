"""How fast whole-frame inference is, against the plain eager float32 network run window by window.

Weights are random, which changes no timing. With the temporal ensemble, a frame costs one window.
"""

import argparse
import math
import re
import shlex
import subprocess
import time
from collections.abc import Callable

import numpy as np
import torch

from benchmarks.hardware import hardware
from data.geometry import Size
from heatmaps.losses import LOSSES, Loss
from heatmaps.network import HeatmapNetwork
from teachers.networks import NETWORKS
from teachers.whole_frame import WholeFrameRunner

SIZES = {"small": (128, 64), "large": (512, 288)}
DEFAULT_NETWORKS = ["tracknet_v3", "totnet", "wasb", "tracknet_v3:16:2", "tracknet_v3:16:4", "totnet:8:4"]
_MOST_WINDOWS = 256


def seconds_a_window(run: Callable[[int], object], seconds: float) -> float:
    """`run` takes a number of windows. Runs grow until one is long enough; the first only warms up."""
    run(1)
    count = 1
    while True:
        start = time.perf_counter()
        run(count)
        elapsed = time.perf_counter() - start
        if elapsed > seconds / 2 or count == _MOST_WINDOWS:
            return elapsed / count
        count = min(math.ceil(count * seconds / elapsed), _MOST_WINDOWS)


def _noise(pictures: int, size: Size, channels: int) -> np.ndarray:
    return np.random.default_rng(0).integers(0, 256, (pictures, size[1], size[0], channels), np.uint8)


def eager(network: HeatmapNetwork, loss: Loss, size: Size, device: torch.device) -> Callable[[int], object]:
    noise = _noise(network.window.pictures, size, network.window.channels)
    pictures = torch.from_numpy(noise).permute(0, 3, 1, 2).contiguous()[None]

    @torch.no_grad()
    def run(count: int) -> None:
        for _ in range(count):
            loss.probability(network(pictures.float().to(device))).cpu()

    return run


def ours(runner: WholeFrameRunner, size: Size) -> Callable[[int], object]:
    window = runner.network.window
    frames = _noise(_MOST_WINDOWS + window.frames, size, window.channels)
    background = None if window.background == "none" else frames[-1]

    def run(count: int) -> object:
        wanted = np.arange(window.answered[0], count + window.answered[-1])
        answers = runner.frames(frames[: count + window.frames - 1], background, wanted)
        return torch.stack([answer.amax() for answer in answers]).cpu()  # waits for a GPU

    return run


def peer_seconds(peer: str, size: Size, device: torch.device, seconds: float) -> float | None:
    """None for an ONNX file of another size."""
    if len(words := shlex.split(peer)) > 1 or not peer.endswith(".onnx"):
        command = [word.replace("{width}", str(size[0])).replace("{height}", str(size[1])) for word in words]
        return float(
            subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout.split()[-1]
        )
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = torch.get_num_threads()
    session = onnxruntime.InferenceSession(words[0], options, [f"{device.type.upper()}ExecutionProvider"])
    (port,) = session.get_inputs()
    free = [1] * (len(port.shape) - 2) + [size[1], size[0]]
    shape = [n if isinstance(n, int) else default for n, default in zip(port.shape, free, strict=True)]
    if shape[-2:] != free[-2:]:
        return None
    feed = {port.name: np.random.default_rng(0).random(shape, np.float32)}
    return seconds_a_window(lambda count: [session.run(None, feed) for _ in range(count)], seconds)


def _arguments(given: list[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "networks", nargs="*", default=DEFAULT_NETWORKS, help="ARCH or ARCH:WIDTH:STEM_STRIDE"
    )
    parser.add_argument("--device", type=torch.device, default="cpu")
    parser.add_argument("--sizes", nargs="+", choices=SIZES, default=list(SIZES))
    parser.add_argument("--seconds", type=float, default=2.0, help="the length of each timed run")
    parser.add_argument(
        "--peer",
        action="append",
        default=[],
        metavar="NAME=COMMAND|FILE.onnx",
        help="another implementation of the network NAME; a command is given {width} and {height}, "
        "and prints its seconds a window last",
    )
    arguments = parser.parse_args(given)
    for name in arguments.networks:
        if not re.fullmatch(rf"({'|'.join(NETWORKS)})(:[1-9]\d*){{0,2}}", name):
            parser.error(f"unknown network {name!r}; choose from {', '.join(NETWORKS)}")
    arguments.peer = dict(peer.partition("=")[::2] for peer in arguments.peer)
    if not all(name in arguments.networks and peer for name, peer in arguments.peer.items()):
        parser.error(
            f"--peer takes NAME=COMMAND or NAME=FILE.onnx, with NAME among {', '.join(arguments.networks)}"
        )
    if arguments.device.type == "cuda" and not torch.cuda.is_available():
        parser.error("torch sees no CUDA device")
    return arguments


def main(given: list[str] | None = None) -> None:
    arguments = _arguments(given)
    device, seconds = arguments.device, arguments.seconds
    print(hardware(device))
    # All baselines come first, because a runner also changes how the process allocates memory.
    cases = []
    for name in arguments.networks:
        arch, *numbers = name.split(":")
        options = dict(zip(("width", "stem_stride"), map(int, numbers), strict=False))
        network, loss = NETWORKS[arch].build(**options).to(device).eval(), LOSSES[NETWORKS[arch].recipe.loss]
        for size in (SIZES[key] for key in arguments.sizes):
            cases.append(
                (name, network, loss, size, seconds_a_window(eager(network, loss, size, device), seconds))
            )
    print("\n| network | size | run by | ms a window | vs eager | vs peer |\n|---|---|---|--:|--:|--:|")
    for name, network, loss, size, baseline in cases:
        peer = peer_seconds(arguments.peer[name], size, device, seconds) if name in arguments.peer else None
        costs = {"eager float32": baseline} | ({"peer": peer} if peer else {})
        for exact in (True, False):
            runner = WholeFrameRunner(network, loss, device, exact)
            if exact or runner.reduced:
                costs["ours float32" if exact else "ours bfloat16"] = seconds_a_window(
                    ours(runner, size), seconds
                )
        for who, cost in costs.items():
            ratios = f"{baseline / cost:.2f}x | {f'{peer / cost:.2f}x' if peer else ''}"
            print(f"| {name} | {size[0]}x{size[1]} | {who} | {1000 * cost:.1f} | {ratios} |", flush=True)


if __name__ == "__main__":
    main()
