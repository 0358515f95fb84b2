from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from data.geometry import rescale
from data.mining import Mining, mine
from data.motion import hard_cases, one_convention, to_centre
from data.scoring import Tolerance, score
from data.shots import Shot, find_cuts, median, segments
from data.track import FUSED, State
from tests.dots import track_of

NONE = (np.nan, np.nan)
seeded = settings(derandomize=True, deadline=None, max_examples=50)
sizes = st.tuples(st.integers(16, 4096), st.integers(16, 4096))


def test_each_outcome_counts_where_it_should():
    truth = track_of([(10, 10), (50, 50), (90, 90), NONE, NONE, (7, 7)])
    truth = truth.only(np.arange(6) < 5)
    predicted = track_of([(10, 14), (50, 55), NONE, (1, 1), NONE, (200, 200)])
    scores = score([(predicted, truth)], Tolerance())
    expected = {
        "frames": 5,
        "precision": 1 / 3,
        "recall": 1 / 3,
        "f1": 1 / 3,
        "accuracy": 2 / 5,
        "median_error": 4.5,
    }
    assert {key: scores[key] for key in expected} == pytest.approx(expected)


@pytest.mark.parametrize(
    ("tolerance", "f1"), [(Tolerance(), 1), (Tolerance(4, "source"), 0), (Tolerance(3.7), 0)]
)
def test_the_tolerance_is_measured_in_its_own_space(tolerance, f1):
    predicted, truth = (track_of([(x, 500)], (1920, 1080)) for x in (114, 100))
    assert score([(predicted, truth)], tolerance)["f1"] == f1


def test_slices_are_scored_only_where_the_labels_tell():
    truth = track_of([(5, 5), (5, 5), (5, 5), (45, 5), (85, 5), (125, 5)])
    predicted = truth.only(np.arange(6) < 4)
    scores = score([(predicted, truth)], Tolerance())
    assert (scores["still_recall"], scores["blurred_recall"]) == (1, 0.5)
    assert "occluded_recall" not in scores
    truth.state[3:5] = State.HIDDEN
    assert score([(predicted, truth)], Tolerance())["occluded_recall"] == 0.5


def test_leading_ends_move_to_the_centre_only_when_they_meet_centres():
    centre = track_of([(100 + 20 * i, 50) for i in range(5)])
    centre.half_length[:], centre.angle[:] = 8, 180
    leading = replace(track_of(np.add(centre.xy, (8, 0))), streak="leading")
    assert score([(centre, leading)], Tolerance())["median_error"] == pytest.approx(0, abs=1e-9)
    assert (to_centre(leading).xy[:, 0] < leading.xy[:, 0]).all()
    assert [track.streak for track in one_convention([leading, leading])] == ["leading"] * 2
    assert [track.streak for track in one_convention([leading, centre])] == ["centre"] * 2


@seeded
@given(sizes, sizes)
def test_rescaling_keeps_the_pictures_edges_and_comes_back(source, target):
    edges = np.array([(-0.5, -0.5), np.subtract(source, 0.5)])
    np.testing.assert_allclose(rescale(edges, source, target), [(-0.5, -0.5), np.subtract(target, 0.5)])
    track = track_of([(3.25, 7.5)], source)
    track.half_length[:], track.angle[:] = 6, 40
    back = track.resized(target).resized(source)
    np.testing.assert_allclose([*back.xy[0], *back.half_length, *back.angle], [3.25, 7.5, 6, 40])


@seeded
@given(st.integers(1, 5000))
def test_segments_cover_each_frame_once(frames):
    parts = segments(frames)
    assert [frame for part in parts for frame in part] == list(range(frames))
    assert min(frames, 128) <= min(map(len, parts)) <= max(map(len, parts)) <= 256


@seeded
@given(st.integers(0, 99), st.sampled_from([1, 3, 5, 15]))
def test_the_quick_median_is_the_median(seed, count):
    pictures = np.random.default_rng(seed).integers(0, 256, (count, 4, 5), np.uint8)
    np.testing.assert_array_equal(median(list(pictures)), np.median(pictures, axis=0))


def test_a_cut_is_found_and_a_pan_is_not():
    one, other = np.random.default_rng(0).integers(0, 256, (2, 64, 64, 1), np.uint8)
    assert find_cuts(np.stack([one] * 5 + [other] * 4)) == [5]
    assert find_cuts(np.stack([np.roll(one, shift, 1) for shift in range(9)])) == []


def test_a_repeated_frame_is_found():
    frames = np.zeros((5, 16, 16, 1), np.uint8)
    for frame, x in zip(frames, (1, 4, 4, 7, 10), strict=True):
        frame[5:7, x : x + 2] = 200
    assert Shot(0, frames, range(5), False).repeats.tolist() == [False, False, True, False, False]


def test_each_mined_frame_has_its_reason():
    labels = track_of([(5, 5)] * 2 + [(5 + 3 * i, 5) for i in range(5)] + [(60, 5), NONE], origin=FUSED)
    labels.state[3], labels.confidence[4] = State.HIDDEN, 0.6
    labels.origin[5] = "human"
    weight, reason = mine(labels.only(np.arange(9) < 8), Mining(occluded=5, blurred=4, still=3, human=2))
    assert weight.tolist() == [3, 3, 1, 5, 0, 8, 4, 4, 0]
    assert reason.tolist() == [
        "still",
        "still",
        "",
        "occluded",
        "unsure",
        "human+lone_label",
        "blurred",
        "blurred",
        "unknown",
    ]
    assert hard_cases(labels)["occluded"].sum() == 1


def test_dead_time_is_capped():
    weight, reason = mine(track_of([(i, 9) for i in range(140)] + [NONE] * 2000), Mining(max_idle_share=0.3))
    assert (weight[140:] > 0).sum() == 60 and (reason == "idle").sum() == 1940
