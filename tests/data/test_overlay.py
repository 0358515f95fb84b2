import numpy as np
import pytest

from data.errors import InputError
from data.overlay import INFERRED_RGB, SEEN_RGB, write_overlay
from data.track import FILLED, State, Track
from data.video import Video, write_video


@pytest.fixture
def video(tmp_path):
    write_video(tmp_path / "a.mp4", [np.zeros((96, 1320, 3), np.uint8)] * 5, 30)
    return Video(tmp_path / "a.mp4")


def mark(pixels, x):
    """Which colour, if any, is drawn around a point of the ball's row."""
    patch = pixels[28:68, x - 20 : x + 20].reshape(-1, 3).astype(int)
    colours = {"seen": SEEN_RGB, "inferred": INFERRED_RGB}
    return next((name for name, rgb in colours.items() if np.abs(patch - rgb).max(axis=1).min() < 90), None)


def test_seen_and_inferred_positions_differ_and_leave_a_trail(tmp_path, video):
    track = Track.unknown(video.times, video.size)
    track.xy[1:4] = (100, 48), (200, 48), (300, 48)
    track.state[1:4] = State.VISIBLE, State.VISIBLE, State.HIDDEN
    track.origin[2] = FILLED
    write_overlay(video, track, tmp_path / "overlay.mp4")
    frames = [frame.pixels for frame in Video(tmp_path / "overlay.mp4").frames()]
    assert len(frames) == 5 and frames[0].max() < 10
    assert [mark(frames[1], x) for x in (100, 200)] == ["seen", None]
    assert [mark(frames[3], x) for x in (100, 200, 300)] == ["seen", "inferred", "inferred"]
    assert frames[1][48, 100].max() < 30, "the ball stays uncovered"


def test_refuses_another_videos_track_and_its_own_input(tmp_path, video):
    track = Track.unknown(video.times, video.size)
    with pytest.raises(InputError, match="the track has 3"):
        write_overlay(video, track[:3], tmp_path / "overlay.mp4")
    with pytest.raises(InputError, match="would replace"):
        write_overlay(video, track, video.path)
