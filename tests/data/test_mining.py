from dataclasses import replace

import numpy as np
import pytest

from data.errors import InputError
from data.mining import Mining, mine
from data.region import cells_outside, check_region, inside, region_of
from data.track import FILLED, FUSED, State
from tests.dots import track_of

NONE = (np.nan, np.nan)


def flight(frames, origin=FUSED):
    return track_of(
        [(20 + 3 * (i % 150), 50) if i // 150 % 2 == 0 else (470 - 3 * (i % 150), 50) for i in range(frames)],
        origin=origin,
    )


def test_a_ball_that_teachers_dispute_is_drawn_more_and_one_that_they_doubt_never():
    weight, reason = mine(flight(20), Mining(), np.r_[0.4, 0.6, np.full(18, 0.9)])
    assert weight[:3].tolist() == [0, 2, 1] and reason[:3].tolist() == ["unsure", "disputed", ""]


def test_a_persons_label_needs_no_teachers_consent():
    assert mine(flight(20, "human"), Mining(), np.zeros(20))[0].tolist() == [2] * 20


def test_a_reviewed_frame_stands_for_its_neighbours_and_changes_no_other_weight():
    labels = replace(flight(40).only(np.arange(40) != 30), absent_includes_hidden=True)
    expected = mine(labels, Mining())[0]
    assert expected[[29, 31]].tolist() == [3, 3]
    labels.origin[[5, 10, 11]], expected[[5, 10, 11]] = "human", (8, 2, 2)
    assert mine(labels, Mining())[0].tolist() == expected.tolist()


def test_a_likely_error_is_not_oversampled():
    labels = flight(20)
    labels.state[5:8], labels.confidence[5:8] = State.PARTLY_HIDDEN, (1, 0.75, 0.5)
    assert mine(labels, Mining(min_confidence=0.5, occluded=5))[0][5:8].tolist() == [5, 3, 1]


@pytest.mark.parametrize("filled", [True, False])
def test_filled_positions_are_taught_only_if_asked(filled):
    labels, agreement = flight(20), np.ones(20)
    labels.origin[9], agreement[9] = FILLED, 0
    assert (mine(labels, Mining(filled=filled), agreement)[0][9] > 0) == filled


def test_a_ball_on_the_floor_is_out_of_play_but_one_that_has_just_landed_is_not():
    xy = [*flight(30).xy, *[flight(30).xy[-1]] * 10, *[NONE] * 40, *[(300, 250)] * 50]
    weight, reason = mine(track_of(xy, origin=FUSED), Mining())
    assert (weight[31:39] == 2).all() and not weight[80:].any() and set(reason[80:]) == {"out_of_play"}


def test_one_long_rally_does_not_outweigh_the_others():
    labels = track_of([*flight(900).xy, *[NONE] * 60, *flight(100).xy], origin=FUSED)
    weight, reason = mine(labels.only(labels.has_ball), Mining(max_rally_weight=300))
    assert weight[:900].sum() == pytest.approx(300) and weight[960:].sum() == 100
    assert "long_rally" in reason[0] and reason[-1] == ""


def test_a_region_may_be_any_polygon():
    notched = [(0, 0), (1, 0), (1, 1), (0.5, 0.25), (0, 1)]
    assert inside(notched, np.array([(100, 10), (100, 60), (10, 60), (190, 60)]), (200, 100)).tolist() == [
        1,
        0,
        1,
        1,
    ]
    assert cells_outside([(0, 0), (0.5, 0), (0.5, 0.5), (0, 0.5)], (2, 4)).tolist() == [
        [0, 0, 1, 1],
        [1, 1, 1, 1],
    ]


@pytest.mark.parametrize(
    "region", [[(0, 0), (1, 1)], [(0, 0), (640, 0), (640, 360)], [(0, 0), (0.5, 0.5), (1, 1)]]
)
def test_a_region_that_cannot_be_meant_is_refused(region):
    with pytest.raises(InputError, match="region"):
        check_region(region)


def test_the_first_fitting_pattern_gives_a_clips_region():
    regions = {"hall/cam2*": "second camera", "hall": "hall", "cup [final]": "final"}
    found = [region_of(regions, clip) for clip in ("hall/cam2_1", "hall/cam1", "cup [final]/1", "club/1")]
    assert found == ["second camera", "hall", "final", None]
