"""A workspace's students against peers given as ONNX files, on one thread, in turns within one run."""

import argparse
import json
import time
from collections import defaultdict
from pathlib import Path

import numpy as np
import onnxruntime
import torch

from benchmarks.hardware import hardware
from data.video import Video
from students.tracker import Tracker

_ROUNDS = 10


def _peer_latencies_ms(session: onnxruntime.InferenceSession) -> np.ndarray:
    """A peer answers a block of frames at once; its cost is shared among them."""
    (port,) = session.get_inputs()
    feed = {
        port.name: np.random.default_rng(0).random(
            [n if isinstance(n, int) else 1 for n in port.shape], np.float32
        )
    }
    times = []
    for _ in range(6):
        began = time.perf_counter()
        heatmaps, *_ = session.run(None, feed)
        times.append((time.perf_counter() - began) / heatmaps.shape[1])
    return np.array(times[1:]) * 1000


def _plot(path: Path, medians: dict[str, float], peers: list[str], models: dict[str, dict]) -> None:
    from matplotlib.figure import Figure

    axes = (figure := Figure((6.4, 3.6), layout="constrained")).subplots()
    for name, figures in models.items():
        if "latency_ms" in figures:
            point = medians.get(name, figures["latency_ms"]), figures["test_f1"]
            axes.plot(*point, "o", color="C0" if figures["role"] == "student" else "C1")
            axes.annotate(name, point, (-6, -3), textcoords="offset points", ha="right")
    for name in peers:
        axes.axvline(medians[name], color="grey", linestyle=":")
        axes.text(
            medians[name],
            0.98,
            name,
            rotation=90,
            color="grey",
            transform=axes.get_xaxis_transform(),
            ha="right",
            va="top",
        )
    axes.set(xscale="log", xlabel="milliseconds a frame, one thread", ylabel="test F1")
    axes.set_title("Students (blue), teachers (orange) and the speed of peers (dotted)", fontsize=10)
    axes.xaxis.set_major_formatter("{x:g}")
    axes.margins(0.15)
    figure.savefig(path, dpi=120)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workspace", type=Path)
    parser.add_argument("video", type=Path, help="whose frames are timed")
    parser.add_argument("--peer", action="append", default=[], metavar="NAME=FILE.onnx")
    parser.add_argument("--plot", type=Path, help="write F1 against latency to this picture")
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    peers = {
        name: onnxruntime.InferenceSession(file, options)
        for name, _, file in (peer.partition("=") for peer in arguments.peer)
    }
    outputs = arguments.workspace / "outputs"
    students = {file.parent.name: Tracker(file) for file in sorted(outputs.glob("students/*/student.onnx"))}
    video = Video(arguments.video)
    frames = {
        s.size: [frame.pixels for frame in video.frames(s.size, "grey", stop=300)] for s in students.values()
    }

    timings = defaultdict(list)
    for _ in range(_ROUNDS):
        for name, tracker in students.items():
            timings[name].extend(tracker.latencies_ms(frames[tracker.size]))
        for name, session in peers.items():
            timings[name].extend(_peer_latencies_ms(session))
    medians = {name: float(np.median(times)) for name, times in timings.items()}
    print(f"{hardware(torch.device('cpu'))}, ONNX Runtime {onnxruntime.__version__}\n")
    print(
        "| model | median ms a frame | 99th percentile |" + "".join(f" share of {name} |" for name in peers)
    )
    print("|---|--:|--:|" + "--:|" * len(peers))
    for name, times in timings.items():
        shares = "".join(f" {medians[name] / medians[peer]:.2f} |" for peer in peers)
        print(f"| {name} | {medians[name]:.2f} | {np.percentile(times, 99):.2f} |{shares}")
    if arguments.plot:
        _plot(
            arguments.plot, medians, list(peers), json.loads((outputs / "metrics.json").read_text())["models"]
        )


if __name__ == "__main__":
    main()
