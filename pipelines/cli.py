"""The command line. Commands import what they need as they run, so that the others start quickly."""

import argparse
import importlib
import logging
import sys
from pathlib import Path

from data.errors import InputError

STAGES = ("check", "simulate", "ingest", "teach", "label", "fuse", "mine", "distill", "export", "evaluate")


def _corner(text: str) -> tuple[float, float]:
    x, y = text.split(",")
    return float(x), float(y)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "balldistill", description="Turn recorded footage into a live ball tracker."
    )
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, summary: str) -> argparse.ArgumentParser:
        return commands.add_parser(name, help=summary, description=summary)

    init = command("init", "make a git and DVC workspace, in which `dvc repro` does the job")
    init.add_argument("folder", type=Path)
    init.add_argument("--footage", type=Path, help="copied into the workspace")
    init.add_argument(
        "--preset", choices=("demo", "cpu", "gpu"), help="default: cpu with --footage, else demo"
    )

    track = command("track", "track a video, a camera or a stream with a student or a teacher")
    track.add_argument(
        "video", help="a file, a folder of images, a camera such as /dev/video0, or a stream URL"
    )
    track.add_argument("--model", type=Path, required=True, help="student.onnx or teacher.safetensors")
    track.add_argument(
        "--out", type=Path, required=True, help=".csv, .parquet, .xml (CVAT) or .json (Label Studio)"
    )
    track.add_argument("--overlay", type=Path, help="also write an .mp4 with the track drawn on it")

    track.add_argument(
        "--region",
        nargs="+",
        type=_corner,
        metavar="X,Y",
        help="the corners of the play, as shares of the picture",
    )
    track.add_argument("--refine", action="store_true", help="place the ball again at source resolution")

    label = command("label", "label footage with teachers on Ray, into OUT/<match>/<clip>.parquet")
    label.add_argument("footage", type=Path)
    label.add_argument(
        "--teacher", type=Path, nargs="+", action="extend", required=True, help="several are fused"
    )
    label.add_argument("--scout", type=Path, help="a small teacher that shows the others where to look")
    label.add_argument("--out", type=Path, required=True)
    label.add_argument("--exact", action="store_true", help="keep to float32")

    convert = command("convert", "write labels in another format")
    convert.add_argument("labels", type=Path)
    convert.add_argument("--video", type=Path, required=True)
    convert.add_argument("--out", type=Path, required=True)
    convert.add_argument(
        "--format", help="parquet, csv, tracknet, blurball, cvat or labelstudio; default: by suffix"
    )

    score = command("score", "score predictions against labels")
    score.add_argument("predicted", type=Path)
    score.add_argument("truth", type=Path)
    score.add_argument("--video", type=Path, required=True)
    score.add_argument("--tolerance", type=float, default=4.0, help="in pixels (default: 4)")
    score.add_argument("--space", default="512x288", help="WIDTHxHEIGHT or `source` (default: 512x288)")
    score.add_argument("--json", action="store_true")

    weights = command("import-weights", "turn a public checkpoint into a teacher, without running its code")
    weights.add_argument("checkpoint", type=Path)
    weights.add_argument("--arch", required=True)
    weights.add_argument("--out", type=Path, required=True)
    weights.add_argument("--inpaint", type=Path, help="an InpaintNet checkpoint to attach")
    weights.add_argument("--option", action="append", default=[], metavar="NAME=VALUE", help="of the network")
    weights.add_argument("--size", type=int, nargs=2, metavar=("WIDTH", "HEIGHT"))
    weights.add_argument("--sport")
    weights.add_argument("--streak", choices=("centre", "leading"))
    weights.add_argument("--trained-on", action="append", metavar="DATA_SET")
    weights.add_argument("--source")
    weights.add_argument("--licence")
    weights.add_argument("--commercial", action=argparse.BooleanOptionalAction)

    review = command("review", "have a person check the most useful frames in CVAT or Label Studio")
    actions = review.add_subparsers(dest="action", required=True)
    ask = actions.add_parser("export", help="write pictures, with our guesses and the reasons")
    ask.add_argument("--budget", type=int, required=True, help="how many frames")
    ask.add_argument("--format", choices=("cvat", "labelstudio"), default="cvat")
    ask.add_argument("--out", type=Path, help="a new folder (default: to-review/<number>)")
    ask.add_argument("--student", help="whose mistakes to look for (default: the first)")
    ask.add_argument("--max-frames", type=int, default=30_000, help="to choose among (default: 30000)")
    ask.add_argument("--seed", type=int, default=0)
    take = actions.add_parser("import", help="store changed and confirmed frames as human labels")
    take.add_argument("file", type=Path, help="CVAT for images (.zip or .xml), or Label Studio's .json")

    command("estimate", "estimate this workspace's hours and storage from a short pilot")

    submit = command("submit", "run `dvc repro` as a Ray job, in a workspace on shared storage")
    submit.add_argument("workspace", type=Path, help="as the cluster's head sees it")
    submit.add_argument("targets", nargs="*", help="stages; default: all")
    submit.add_argument(
        "--address", default="http://127.0.0.1:8265", help="of Ray's dashboard (default: %(default)s)"
    )
    submit.add_argument("--no-wait", action="store_true")

    for name, summary, seeds, values in (
        ("sweep", "train a student with every combination of some settings, on Ray Tune", 1, "VALUE,VALUE"),
        ("ablate", "show what pseudo-labels, rectification, HLSM and oversampling each add", 3, "VALUE"),
    ):
        trials = command(name, summary)
        trials.add_argument("student", help="a name in params.yaml")
        trials.add_argument(
            "--set",
            dest="changes",
            action="append",
            default=[],
            metavar=f"NAME={values}",
            help="such as train.steps or mine.still",
        )
        trials.add_argument("--seeds", type=int, default=seeds, help="default: %(default)s")

    ui = command("ui", "open this workspace's runs in MLflow, on loopback")
    ui.add_argument("--port", type=int, default=5000)

    stage = command("stage", "run one stage of dvc.yaml; `dvc repro` calls this")
    stage.add_argument("stage", choices=STAGES)
    stage.add_argument("name", nargs="?")
    return parser


def main(arguments: list[str] | None = None) -> int:
    options = vars(_parser().parse_args(arguments))
    handler = logging.StreamHandler()
    for package in ("data", "students", "pipelines"):
        logging.getLogger(package).setLevel(logging.INFO)
        logging.getLogger(package).handlers = [handler]
    module = importlib.import_module(f"pipelines.commands.{options.pop('command').replace('-', '_')}")
    try:
        module.run(**options)
    except (InputError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    return 0
