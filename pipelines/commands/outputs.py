"""Check where a command will write before it starts on its work."""

from pathlib import Path

from data.errors import InputError
from data.formats import FORMAT_OF_SUFFIX, read_labels
from data.track import HUMAN, Track
from data.video import Video


def check_label_output(out: Path, video: Video | None, format: str | None = None) -> None:
    """`--out clip.csv` beside `clip.mp4` is an easy slip, and a person's labels cannot be made again."""
    if format is None and out.suffix.lower() not in FORMAT_OF_SUFFIX:
        raise InputError(f"{out}: the name must end in one of {', '.join(FORMAT_OF_SUFFIX)}")
    if not out.exists() or not out.stat().st_size:
        return
    try:
        replaceable = not read_labels(out, video).is_truth.any() if video else False
    except InputError:
        replaceable = False
    if not (replaceable or _is_our_output(out)):
        raise InputError(f"{out}: exists and may hold a person's labels; remove it or choose another name")


def _is_our_output(path: Path) -> bool:
    """Of a model, for any video."""
    if path.suffix.lower() == ".parquet":
        return not Track.load(path).is_truth.any()
    content = path.read_bytes()
    return (b"student:" in content or b"teacher:" in content) and HUMAN.encode() not in content
