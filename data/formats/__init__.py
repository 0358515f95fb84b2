"""Label files of other tools, read into a `Track` and written from one. See docs/formats.md."""

import csv
import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pyarrow as pa

from data.errors import InputError
from data.files import atomic
from data.formats import csv_reader, csv_writer, cvat, labelstudio, openttgames, tta
from data.formats.builder import TrackBuilder
from data.track import Track
from data.video import Video

MAX_LABEL_BYTES = 256 * 2**20

_TEXT_WRITERS = {
    "csv": csv_writer.write_csv,
    "tracknet": csv_writer.write_tracknet,
    "blurball": csv_writer.write_blurball,
    "cvat": cvat.write,
    "labelstudio": labelstudio.write,
}
FORMATS = ("parquet", *_TEXT_WRITERS)
FORMAT_OF_SUFFIX = {".parquet": "parquet", ".csv": "csv", ".xml": "cvat", ".json": "labelstudio"}


def read_labels(path: Path, video: Video) -> Track:
    """One row for each frame of `video`. Frames that the file leaves out are unknown."""
    path = Path(path)
    builder = TrackBuilder(path, video)
    with explaining(path, builder.error):
        check_length(path.stat().st_size)
        if path.suffix.lower() == ".parquet":
            builder.add_track(Track.load(path))
        else:
            _read_text(path.read_text("utf-8-sig"), builder)
    return builder.track


def check_length(length: int) -> None:
    if length > MAX_LABEL_BYTES:
        raise ValueError(f"{length} bytes is past the limit of {MAX_LABEL_BYTES >> 20} MiB a label file")


@contextmanager
def explaining(path: Path, failure: Callable[[str], InputError] | None = None) -> Iterator[None]:
    """Turn whatever a bad file raises into an InputError. `failure` may add the place to the cause."""
    failure = failure or (lambda cause: InputError(f"{path}: {cause}"))
    try:
        yield
    except OSError as error:
        raise InputError(f"{path}: cannot be read ({error.strerror})") from error
    except UnicodeDecodeError as error:
        raise InputError(f"{path}: not UTF-8 text; save it as UTF-8") from error
    except (ValueError, SyntaxError, csv.Error, pa.ArrowException) as error:
        raise failure(str(error)) from error
    except KeyError as error:
        raise failure(f"{error} is missing") from error
    except (TypeError, AttributeError, IndexError, OverflowError, RecursionError) as error:
        raise failure(f"not laid out as its format requires ({error})") from error


def _read_text(text: str, builder: TrackBuilder) -> None:
    text = text.rstrip()
    start = text.lstrip()
    if not start:
        raise ValueError("the file is empty")
    if builder.path.suffix.lower() == ".csv" or start[0] not in "<[{":
        csv_reader.read(text, builder)
    elif start[0] == "<":
        cvat.read(start, builder)
    else:
        document = json.loads(text)
        items = document if isinstance(document, list) else [document]
        if items and "ball_pos" in items[0]:
            tta.read(items, builder)
        elif items and "data" in items[0]:
            labelstudio.read(items, builder)
        elif isinstance(document, dict):
            openttgames.read(document, builder)
        else:
            raise ValueError("this JSON is not from OpenTTGames, TTA or Label Studio's full export")


def write_labels(track: Track, path: Path, format: str | None = None, video_name: str | None = None) -> None:
    """Write one of `FORMATS`, by default the suffix's. Labelling tools are told to open `video_name`."""
    path = Path(path)
    name = format or FORMAT_OF_SUFFIX.get(path.suffix.lower())
    if name not in FORMATS:
        raise InputError(
            f"{path}: unknown format {format or path.suffix!r}; use one of {', '.join(FORMATS)}, "
            f"or one of the suffixes {', '.join(FORMAT_OF_SUFFIX)}"
        )
    if np.isinf(track.xy).any():
        raise ValueError(f"the track for {path} has infinite positions")
    try:
        if name == "parquet":
            track.save(path)
            return
        with atomic(path) as scratch, scratch.open("w", encoding="utf-8", newline="") as file:
            _TEXT_WRITERS[name](track, file, video_name or f"{path.stem}.mp4")
    except OSError as error:
        raise InputError(f"{path}: cannot be written ({error.strerror or error})") from error
