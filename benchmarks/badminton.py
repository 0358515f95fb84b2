"""The few-labels and all-labels benchmarks' footage."""

import shutil
from pathlib import Path

FEW_LABELS = ("vA_intanon-chen/00005", "vD_chen-intanon/00006", "vH_axelsen-naraoka/00009")
"""The training clips that keep their labels in the few-labels benchmark."""


def copy_with_labels(source: Path, target: Path, withheld: set[str]) -> None:
    for file in sorted(source.rglob("*.*")):
        inside = file.relative_to(source)
        if file.suffix != ".csv" or inside.with_suffix("").as_posix() not in withheld:
            (target / inside).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(file, target / inside)
