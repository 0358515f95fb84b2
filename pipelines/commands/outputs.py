"""Check where a command will write before it starts on its work."""

import mmap
from contextlib import suppress
from pathlib import Path

import numpy as np

from data.errors import InputError
from data.formats import FORMAT_OF_SUFFIX, read_labels
from data.track import HUMAN, Track
from data.video import Video


def check_label_output(
    out: Path, video: Video | None, format: str | None = None, replacement: Track | None = None
) -> None:
    """`--out clip.csv` beside `clip.mp4` is an easy slip, and a person's labels cannot be made again."""
    if format is None and out.suffix.lower() not in FORMAT_OF_SUFFIX:
        raise InputError(f"{out}: the name must end in one of {', '.join(FORMAT_OF_SUFFIX)}")
    if not out.exists() or not out.stat().st_size:
        return
    with suppress(InputError):
        if _is_a_models_output(out) or (
            video is not None and _loses_nothing(read_labels(out, video), replacement)
        ):
            return
    raise InputError(f"{out}: exists and may hold a person's labels; remove it or choose another name")


def _is_a_models_output(path: Path) -> bool:
    """Of ours, for any video."""
    if path.suffix.lower() == ".parquet":
        return not Track.load(path).is_truth.any()
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as text:
        return max(text.find(b"student:"), text.find(b"teacher:")) >= 0 > text.find(HUMAN.encode())


def _loses_nothing(old: Track, new: Track | None) -> bool:
    rows = old.is_truth
    if new is None:
        return not rows.any()
    return bool(new.is_truth[rows].all()) and np.allclose(
        old.xy[rows], new.xy[rows], atol=0.01, equal_nan=True
    )
