"""Write the folder that a reviewer works from."""

import csv
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from tempfile import TemporaryDirectory

import cv2
import numpy as np

from data.formats.csv_writer import as_text
from data.review.questions import Question
from data.review.signals import doubts
from data.review.tools import PICTURES, WRITERS
from data.scoring import Tolerance
from data.track import Track
from data.video import Video

_DOUBT_COLUMNS = ("Video", "Frame", "Doubt", "X", "Y", "ModelX", "ModelY", "Confidence")
_JPEG_QUALITY = 97


def doubt_rows(video: str, human: Track, fused: Track, tolerance: Tolerance) -> Iterator[list[object]]:
    for frame, doubt in sorted(doubts(human, fused, tolerance).items()):
        numbers = np.r_[human.xy[frame], fused.xy[frame], fused.confidence[frame]].round(3)
        yield [as_text(video), frame, doubt, *("" if np.isnan(n) else n for n in numbers.tolist())]


def write_export(
    out: Path,
    format: str,
    pictures: dict[str, Question],
    videos: Mapping[str, Video],
    doubted: Iterable[list[object]],
) -> None:
    """`out` appears whole or not at all. `videos` is by clip id."""
    out.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(prefix=".", dir=out.parent) as scratch:
        folder = Path(scratch, out.name)
        (folder / PICTURES).mkdir(parents=True)
        (folder / ".gitignore").write_text("*\n")
        for name, question in pictures.items():
            (frame,) = videos[question.source.clip].frames(start=question.frame, stop=question.frame + 1)
            _, jpeg = cv2.imencode(".jpg", frame.pixels[..., ::-1], (cv2.IMWRITE_JPEG_QUALITY, _JPEG_QUALITY))
            (folder / PICTURES / name).write_bytes(jpeg.tobytes())
        WRITERS[format](pictures, folder)
        # Without the byte-order mark, Excel does not read UTF-8.
        with (folder / "doubted.csv").open("w", encoding="utf-8-sig", newline="") as file:
            csv.writer(file).writerows([_DOUBT_COLUMNS, *doubted])
        if out.exists():
            out.rmdir()
        folder.rename(out)
