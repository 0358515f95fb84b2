"""Run `init --preset cpu` and `dvc repro` on the badminton footage, with a tenth of its training labels."""

import argparse
import os
import tempfile
import time
from pathlib import Path

import yaml

from benchmarks.badminton import FEW_LABELS, copy_with_labels
from benchmarks.processes import measured
from data.catalogue import Catalogue, build_catalogue
from data.scoring import Tolerance, score
from data.track import Track, load_column


def _pseudo_label_quality(workspace: Path, catalogue: Catalogue, withheld: set[str]) -> str:
    fused, taught = [], []
    for clip in withheld:
        file = workspace / "outputs" / "mined" / "all" / f"{clip}.parquet"
        labels, weight = Track.load(file), load_column(file, "weight")
        fused.append((labels, catalogue.labels[clip]))
        taught.append((labels.only(weight > 0), catalogue.labels[clip]))
    every, used = score(fused, Tolerance()), score(taught, Tolerance())
    return (
        f"Against the withheld labels, the fused labels have F1 {every['f1']:.3f}; those that are taught "
        f"have precision {used['precision']:.3f} and cover {used['recall']:.1%} of the balls."
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("footage", type=Path, help="the badminton folder, with its splits.yaml")
    parser.add_argument("workspace", type=Path, help="made if it is not there; else the run goes on")
    parser.add_argument(
        "--labels", choices=("few", "all", "none"), default="few", help="none also withholds validation's"
    )
    arguments = parser.parse_args()
    workspace = arguments.workspace

    catalogue = build_catalogue(arguments.footage, Path(os.devnull))
    training = {clip.id for clip in catalogue.clips if clip.split == "train"}
    validation = {clip.id for clip in catalogue.clips if clip.split == "val"}
    withheld = {"few": training - set(FEW_LABELS), "all": set(), "none": training | validation}[
        arguments.labels
    ]
    began = time.monotonic()
    if not workspace.exists():
        with tempfile.TemporaryDirectory() as footage:
            copy_with_labels(arguments.footage, Path(footage), withheld)
            measured("balldistill", "init", workspace, "--footage", footage, "--preset", "cpu")
        if arguments.labels == "none":
            params = yaml.safe_load((workspace / "params.yaml").read_text())
            del params["students"]["baseline"]
            params["teachers"] = {name: params["teachers"][name] for name in ("scout", "close")}
            (workspace / "params.yaml").write_text(yaml.safe_dump(params, sort_keys=False))
    _, peak = measured("dvc", "repro", every=3, cwd=workspace)
    print(f"\n{(workspace / 'outputs' / 'summary.txt').read_text()}")
    if withheld:
        print(_pseudo_label_quality(workspace, catalogue, withheld & training))
    print(f"{(time.monotonic() - began) / 60:.1f} minutes and {peak / 1e9:.1f} GB on {os.cpu_count()} cores.")


if __name__ == "__main__":
    main()
