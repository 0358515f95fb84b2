"""Write labels in another format."""

from pathlib import Path

from data.formats import read_labels, write_labels
from data.video import Video
from pipelines.commands.outputs import check_label_output


def run(labels: Path, video: Path, out: Path, format: str | None) -> None:
    source = Video(video)
    track = read_labels(labels, source)
    check_label_output(out, source, format, track)
    write_labels(track, out, format, video.name)
