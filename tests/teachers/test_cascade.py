from collections import Counter

import numpy as np
import pytest

from data.video import Video, write_video
from heatmaps.candidates import Candidates
from teachers.cascade import CASES, Audit, Cascade, run_cascade
from teachers.labeller import FunctionLabeller, NetworkLabeller, Segment
from tests.dots import CPU, SIZE, dot_frames


@pytest.fixture
def work(trained):
    labeller, segment = (
        NetworkLabeller(trained.teacher, CPU, exact=True),
        Segment(trained.videos[1], range(70)),
    )
    return labeller, segment, labeller.whole(segment)


def test_crops_give_the_whole_frames_answers(work):
    labeller, segment, full = work
    found, audit = run_cascade(labeller, segment, full, Cascade(audit=0.2), seed=0)
    sure = full.score[:, 0] > 0.5
    assert sure.sum() > 55 and ((found.score[:, 0] > 0.5) == sure).all()
    np.testing.assert_allclose(found.xy[sure, 0], full.xy[sure, 0], atol=0.2)
    assert (audit.frames.total(), audit.audited.total(), audit.failed(0.15)) == (70, 14, [])


@pytest.mark.parametrize("view", ["mirrored", "reversed"])
def test_another_view_of_a_crop_finds_the_ball_in_the_same_place(work, view):
    labeller, segment, full = work
    found, _ = run_cascade(labeller, segment, full, Cascade(views=(view,), audit=0), seed=0)
    offsets = (found.xy - full.xy)[full.score[:, 0] > 0.5, 0]
    assert 0 < np.abs(offsets).mean() < 0.3 and np.abs(offsets.mean(0)).max() < 0.2


def test_the_audit_catches_a_blind_scout_and_the_fallback_mends_it(work):
    labeller, segment, full = work
    blind, settings = Candidates.empty(70, 4, SIZE), Cascade(audit=0.1)
    _, audit = run_cascade(labeller, segment, blind, settings, seed=0)
    assert audit.failed(0.15) == ["no_candidate"]
    mended, _ = run_cascade(labeller, segment, blind, settings, 0, audit.failed(0.15))
    np.testing.assert_allclose(mended.score, full.score, atol=1e-5)


def test_a_ball_that_the_scout_loses_is_looked_for_along_its_track(work):
    labeller, segment, full = work
    scouted = full[:]
    scouted.score[20:24] = 0
    found, _ = run_cascade(labeller, segment, scouted, Cascade(audit=0, max_doubtful=0), seed=0)
    np.testing.assert_allclose(found.xy[20:24, 0], full.xy[20:24, 0], atol=0.2)


@pytest.mark.parametrize(("share", "is_found"), [(0, False), (0.15, True)])
def test_a_ball_that_the_crops_lose_is_searched_for_in_the_whole_frame(work, share, is_found):
    labeller, segment, full = work
    misled = full[:]
    misled.xy[20:35, :, 0] = np.where(full.xy[20, 0, 0] > 64, 4, 124)
    found, _ = run_cascade(labeller, segment, misled, Cascade(crop=32, audit=0, max_doubtful=share), seed=0)
    assert (found.score[20, 0] > 0.5) == is_found


@pytest.mark.parametrize(
    ("audited", "disagreed", "failed"), [(1, 1, False), (3, 3, True), (100, 15, False), (100, 25, True)]
)
def test_bad_luck_is_no_reason_to_fall_back(audited, disagreed, failed):
    audit = Audit(audited=Counter({CASES[2]: audited}), disagreed=Counter({CASES[2]: disagreed}))
    assert audit.failed(0.15) == [CASES[2]] * failed


def test_no_window_or_background_crosses_a_cut(trained, tmp_path):
    after, truth = dot_frames(SIZE, 20, seed=3)
    before = [255 - picture for picture in dot_frames(SIZE, 30, seed=4)[0]]
    write_video(tmp_path / "two.mp4", before + after, 30, crf=10)
    segment = Segment(Video(tmp_path / "two.mp4"), range(50))
    assert [len(shot.frames) for shot in segment.shots(SIZE, "rgb")] == [30, 20]
    found = NetworkLabeller(trained.teacher, CPU).whole(segment)
    assert np.flatnonzero(found.cut).tolist() == [30]
    np.testing.assert_allclose(found.xy[30:, 0], truth.xy, atol=1.5)


def test_a_users_class_with_a_wrong_answer_is_told_the_shapes(trained):
    with pytest.raises(ValueError, match=r"expected \(frames, K, 2\)"):
        FunctionLabeller(lambda frames: ([0], [0]), SIZE).whole(Segment(trained.videos[0], range(5)))
