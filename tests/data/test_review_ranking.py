from collections import Counter

import numpy as np
import pytest

from data.review.ranking import rank
from data.review.signals import Evidence, doubts, signals
from data.scoring import Tolerance
from data.track import FUSED, State, Track
from heatmaps.candidates import Candidates


def flight(frames=200):
    """A sure ball that is neither blurred nor still."""
    track = Track.unknown(np.arange(frames) / 30, (512, 288))
    track.xy[:] = np.c_[20 + 2.0 * np.arange(frames), np.full(frames, 100)]
    track.state[:], track.origin[:], track.confidence[:] = State.VISIBLE, FUSED, 0.99
    return track


def clear(track, rows):
    track.xy[rows], track.state[rows] = np.nan, State.ABSENT


def agreeing(track):
    return Evidence(track, [Candidates.from_track(track), Candidates.from_track(track)], track[:])


@pytest.mark.parametrize(
    ("reason", "spoil"),
    [
        ("student_misses", lambda clip: clear(clip.student, 50)),
        ("student_false_peak", lambda clip: clear(clip.fused, 50)),
        ("student_elsewhere", lambda clip: clip.student.xy[50].fill(9)),
        ("student_unsure", lambda clip: clip.student.confidence.put(50, 0.6)),
        ("lost", lambda clip: [clear(track, 50) for track in (clip.fused, clip.student)]),
        ("teachers_disagree", lambda clip: clip.teachers[1].xy[50].fill(9)),
        ("low_confidence", lambda clip: clip.fused.confidence.put(50, 0.5)),
        ("trajectory_break", lambda clip: [track.xy[50].put(1, 130) for track in (clip.fused, clip.student)]),
        ("occluded", lambda clip: clip.fused.state.put(50, State.HIDDEN)),
        ("blurred", lambda clip: (clip.fused.half_length.put(50, 6), clip.fused.angle.put(50, 0))),
        ("still", lambda clip: [np.copyto(t.xy[49:52], t.xy[50].copy()) for t in (clip.fused, clip.student)]),
    ],
)
def test_each_signal_finds_its_frame(reason, spoil):
    clip = agreeing(flight())
    spoil(clip)
    (pick,) = rank({"a": clip}, 1)
    assert (pick.frame, pick.reasons[0]) == (50, reason)


def test_a_ball_is_lost_only_where_it_has_not_left_the_picture_or_the_shot():
    track = flight()
    track.xy[[99, 110], 1] = 2
    for gap in (np.s_[:5], np.s_[40:50], np.s_[100:110], np.s_[140:150]):
        clear(track, gap)
    clip = agreeing(track)
    clip.teachers[0].cut[[140, 150]] = True
    lost = signals(clip, Tolerance())["lost"]
    assert np.flatnonzero(lost).tolist() == [*range(5), *range(40, 50)]
    assert lost[40:50].min() > 1.5 * lost[:5].max()


def test_one_bad_rally_is_capped_and_frames_lie_apart():
    clips = {name: agreeing(flight()) for name in "abcd"}
    clear(clips["a"].student, slice(None))
    picks = rank(clips, 20)
    assert len(picks) == 20 and Counter(pick.clip for pick in picks)["a"] == 10
    assert np.diff(sorted(pick.frame for pick in picks if pick.clip == "a")).min() > 3
    assert picks == rank(clips, 20) != rank(clips, 20, seed=1)


def test_a_cut_starts_a_rally():
    clip = agreeing(flight())
    clip.teachers[0].cut[[50, 100, 150]] = True
    clear(clip.student, slice(50))
    assert sum(pick.frame < 50 for pick in rank({"a": clip}, 8)) == 4


def test_labelled_and_repeated_frames_are_never_chosen():
    clip = agreeing(flight())
    clip.human = clip.fused.only(~np.isin(np.arange(200), (10, 60, 110)))
    clip.teachers[0].repeat[60] = True
    assert sorted(pick.frame for pick in rank({"a": clip}, 50)) == [10, 110]
    assert rank({}, 5) == []


def test_only_sure_contradictions_are_doubts():
    human, fused = flight(), flight()
    human.xy[[5, 6]] += 30
    human.xy[7] += 5
    fused.confidence[6] = 0.6
    clear(human, 8)
    clear(fused, [9, 10])
    human.state[10] = State.HIDDEN
    expected = {5: "models see the ball elsewhere", 8: "models see a ball", 9: "models see no ball"}
    assert doubts(human, fused, Tolerance()) == expected
