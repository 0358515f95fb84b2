"""The commands as users run them: start-up, `track` against bare decoding, and growth with length."""

import argparse
import subprocess
import sys
import tempfile
from itertools import islice
from pathlib import Path

import av
import numpy as np
import torch

from benchmarks.hardware import hardware
from benchmarks.processes import measured
from data.video import Video, write_video

_DECODE_ONLY = """
import sys, av
from av.video.reformatter import VideoReformatter
scale = VideoReformatter().reformat
with av.open(sys.argv[1]) as file:
    file.streams.video[0].thread_count = 1
    for frame in file.decode(video=0):
        scale(frame, 512, 288, "gray", interpolation="BILINEAR", threads=1).to_ndarray()
"""
_QUIET = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}


def _looped(source: Path, target: Path, frames: int) -> Path:
    """The same packets over and over, which takes no encoding."""
    with av.open(str(source)) as given, av.open(str(target), "w") as made:
        stream = given.streams.video[0]
        packets = [(bytes(p), p.pts, p.dts, p.duration, p.is_keyframe) for p in given.demux(stream) if p.size]
        length, out = sum(entry[3] for entry in packets), made.add_stream_from_template(stream)
        for turn in range(max(round(frames / len(packets)), 1)):
            for content, pts, dts, duration, key in packets:
                packet = av.Packet(content)
                packet.pts, packet.dts, packet.duration = pts + turn * length, dts + turn * length, duration
                packet.stream, packet.time_base, packet.is_keyframe = out, stream.time_base, key
                made.mux(packet)
    return target


def _median_seconds(*command: object, runs: int) -> float:
    return float(np.median([measured(*command, every=600, **_QUIET)[0] for _ in range(runs)]))


def start_up_and_overhead(track: list[object], clip: Path, folder: Path) -> None:
    video = Video(clip)
    write_video(folder / "second.mp4", (frame.pixels for frame in islice(video.frames(), 30)), 30, crf=23)
    print(f"--help: {_median_seconds('balldistill', '--help', runs=5):.2f} s")
    print(f"track, 30 frames: {_median_seconds(*track, folder / 'second.mp4', runs=5):.2f} s")
    long = _looped(clip, folder / "long.mp4", 3600)
    # In turns, since a shared machine's speed drifts.
    commands = [sys.executable, "-c", _DECODE_ONLY], track
    turns = np.array([[_median_seconds(*command, long, runs=1) for command in commands] for _ in range(5)])
    ratios = np.sort(turns[:, 1] / turns[:, 0]).round(2)
    print(f"track, {len(Video(long))} frames: {np.median(ratios)}x decoding and scaling alone, of {ratios}")


def growth(track: list[object], arguments: argparse.Namespace, folder: Path) -> None:
    video = Video(arguments.video)
    size = (arguments.growth_height * 16 // 9, arguments.growth_height)
    write_video(folder / "small.mp4", (frame.pixels for frame in video.frames(size)), 30)
    for name in ("track", "label"):
        figures = []
        for minutes in arguments.minutes:
            long = _looped(folder / "small.mp4", folder / f"{minutes}.mp4", round(minutes * 1800))
            label = ["balldistill", "label", "--teacher", arguments.teacher, "--out", folder / "labels"]
            figures.append(measured(*(track if name == "track" else label), long, **_QUIET))
            print(
                f"{name}, {minutes:g} minutes: {figures[-1][0]:.0f} s, {figures[-1][1] / 1e6:.0f} MB",
                flush=True,
            )
        print("{}: time x{:.1f}, memory x{:.2f}".format(name, *np.divide(*figures[::-1])))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("video", type=Path, help="a short 1080p H.264 clip")
    parser.add_argument("--student", type=Path, required=True)
    parser.add_argument("--teacher", type=Path, help="measure instead how `track` and `label` grow")
    parser.add_argument("--minutes", type=float, nargs=2, default=(6, 60), help="at 30 fps")
    parser.add_argument("--growth-height", type=int, default=144, help="of the long videos, to save time")
    arguments = parser.parse_args()
    print(hardware(torch.device("cpu")))
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        track = ["balldistill", "track", "--model", arguments.student, "--out", folder / "out.csv"]
        if arguments.teacher:
            growth(track, arguments, folder)
        else:
            start_up_and_overhead(track, arguments.video, folder)


if __name__ == "__main__":
    main()
