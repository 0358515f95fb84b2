from pathlib import Path

import numpy as np
import pytest

from data.formats import read_labels
from data.label_checks import likely_lag
from data.track import State, Track
from data.video import Video, write_video

FRAMES = 90
BADMINTON = Path(__file__).parents[2].parent / "shared/footage/badminton"


def shifted(track, lag):
    """Frame t gets the label that belongs to frame t + lag."""
    return track[np.clip(np.arange(len(track)) + lag, 0, len(track) - 1)]


@pytest.fixture(scope="module")
def rally(tmp_path_factory):
    turn = np.arange(FRAMES) * 0.2
    xy = np.stack([80 + 60 * np.cos(turn), 45 + 35 * np.sin(turn)], axis=1)
    y, x = np.mgrid[:90, :160]
    court = np.random.default_rng(0).integers(40, 90, (90, 160, 3), np.uint8)
    frames = (np.where((np.hypot(x - bx, y - by) < 2.5)[..., None], np.uint8(240), court) for bx, by in xy)
    path = tmp_path_factory.mktemp("rally") / "a.mp4"
    write_video(path, frames, 30)
    video = Video(path)
    track = Track.unknown(video.times, video.size)
    track.xy, track.state[:] = xy, State.VISIBLE
    return video, track


@pytest.mark.parametrize("lag", [-1, 0, 1])
def test_finds_the_lag(rally, lag):
    video, track = rally
    assert likely_lag(video, shifted(track, lag)) == lag


def test_finds_a_lag_that_lasts_for_part_of_a_clip(rally):
    video, track = rally
    assert likely_lag(video, track.overlaid(shifted(track, 1), np.arange(FRAMES) >= 60)) == 1


def test_too_little_evidence_raises_no_alarm(rally):
    video, track = rally
    assert likely_lag(video, shifted(track, 1).only(np.arange(FRAMES) < 10)) == 0
    assert likely_lag(video, shifted(track, 9)) == 0
    assert likely_lag(video, Track.unknown(video.times, video.size)) == 0


@pytest.mark.skipif(not BADMINTON.exists(), reason="needs the real footage")
@pytest.mark.parametrize("lag", [0, 1])
def test_real_labels(lag):
    video = Video(BADMINTON / "vA_intanon-chen/00029.mp4")
    assert likely_lag(video, shifted(read_labels(video.path.with_suffix(".csv"), video), lag)) == lag
