"""Run a student over a workspace's clips, each within its play region."""

from collections.abc import Iterable, Iterator

from data.catalogue import Clip
from data.track import Track
from pipelines.workspace import Workspace
from students.tracker import Tracker


def track_clip(tracker: Tracker, workspace: Workspace, clip: Clip) -> Track:
    return tracker.track(workspace.site.video(clip), workspace.region(clip))


def tracked(
    tracker: Tracker, workspace: Workspace, labelled: Iterable[tuple[Clip, Track]]
) -> Iterator[tuple[Track, Track]]:
    """The student's track of each clip, beside that clip's labels."""
    return ((track_clip(tracker, workspace, clip), labels) for clip, labels in labelled)
