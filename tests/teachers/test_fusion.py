from dataclasses import replace

import numpy as np
import pytest
import torch

from data.mining import Mining
from data.motion import flying
from data.scoring import Tolerance, score
from data.track import FILLED, FUSED, State
from heatmaps.candidates import Candidates, log_odds
from heatmaps.linking import LINKERS
from teachers.fusion import Trust, calibrate, fuse, pool
from teachers.networks.inpaintnet import InpaintNet
from teachers.rectification import MAX_GAP, rectify, train_rectifier
from tests.dots import track_of

SIZE = (512, 288)


def flight(frames, seed=0):
    t = np.arange(frames)[:, None]
    return (256, 144) + (200, 100) * np.sin(t * (0.05, 0.13) + np.random.default_rng(seed).uniform(0, 6, 2))


def guesses(xy, right, seed, scores=(0.6, 0.99)):
    """A teacher that is right on a share of the frames, and as sure of itself when it is wrong."""
    rng, found = np.random.default_rng(seed), Candidates.empty(len(xy), 2, SIZE)
    found.xy[:] = rng.uniform(0, SIZE, found.xy.shape)
    hit = rng.random(len(xy)) < right
    found.xy[hit, 0] = xy[hit] + rng.normal(0, 0.5, (hit.sum(), 2))
    found.score[:] = np.c_[rng.uniform(*scores, len(xy)), rng.uniform(0, 0.1, len(xy))]
    return found


@pytest.fixture(scope="module")
def inpaint():
    torch.manual_seed(0)
    network = InpaintNet(8)
    assert train_rectifier(network, [track_of(flight(200))], seed=0)
    return network


def with_gap(gap):
    xy = flight(120, seed=1)
    xy[gap] = np.nan
    return track_of(xy, origin="teacher:a")


def test_a_short_gap_is_filled_better_than_by_a_line_and_marked(inpaint):
    truth, errors = flight(120, seed=1), []
    for start in range(10, 100, 9):
        gap = np.arange(start, start + 6)
        filled = rectify(with_gap(gap), np.zeros(120, bool), MAX_GAP, inpaint)
        assert np.flatnonzero(filled.origin == FILLED).tolist() == gap.tolist()
        assert (filled.state[gap] == State.HIDDEN).all()
        line = np.linspace(truth[start - 1], truth[start + 6], 8)[1:-1]
        errors.append([np.abs(xy - truth[gap]).mean() for xy in (filled.xy[gap], line)])
    ours, straight = np.mean(errors, axis=0)
    assert ours < straight / 2


@pytest.mark.parametrize(
    ("gap", "cut", "max_gap"),
    [
        pytest.param(slice(30, 90), None, 100, id="60 frames, whatever the setting"),
        pytest.param(slice(30, 35), None, 4, id="longer than the setting"),
        pytest.param(slice(0, 3), None, 8, id="before the first detection"),
        pytest.param(slice(117, 120), None, 8, id="after the last"),
        pytest.param(slice(30, 33), 33, 8, id="across a cut"),
    ],
)
def test_other_gaps_are_not_filled(inpaint, gap, cut, max_gap):
    track = with_gap(gap)
    np.testing.assert_array_equal(rectify(track, np.arange(120) == cut, max_gap, inpaint).xy, track.xy)


def test_a_ball_that_left_the_picture_is_not_filled(inpaint):
    track = track_of([(20, 90), (8, 90), (np.nan, np.nan), (6, 95), (20, 95)])
    assert not rectify(track, np.zeros(5, bool), 8, inpaint).has_ball[2]


@pytest.mark.parametrize("linker", ["online", "path"])
def test_linking_beats_a_stronger_peak_far_away(linker):
    found = Candidates.empty(20, 2, SIZE)
    found.xy[:, 0], found.score[:, 0] = flight(20), 0.8
    found.xy[10, 1], found.score[10, 1] = (found.xy[10, 0] + (256, 144)) % SIZE, 0.95
    assert LINKERS["best"](found, log_odds(found.score)).argmax(1)[10] == 1
    probability = LINKERS[linker](found, log_odds(found.score))
    assert (probability.argmax(1) == 0).all()
    np.testing.assert_allclose(probability.sum(1), 1)


def test_no_path_crosses_a_cut():
    found = guesses(flight(40), 0.8, seed=0)
    found.cut[25] = True
    whole, after = (LINKERS["path"](part, log_odds(part.score)) for part in (found, found[25:]))
    np.testing.assert_allclose(whole[25:], after)


def fused_with(rights, inpaint=None):
    clips = []
    for seed in (0, 10):
        xy = flight(300, seed)
        clips.append((pool([guesses(xy, right, seed + i) for i, right in enumerate(rights)]), track_of(xy)))
    trust = calibrate(clips[:1], Tolerance(), inpaint)
    clip, truth = clips[1]
    return trust, fuse(clip, trust, truth.time, inpaint), truth


def test_fusion_beats_each_teacher_and_trusts_the_better_more():
    trust, fused, truth = fused_with((0.8, 0.7, 0.05))
    scores = score([(fused, truth)], Tolerance())
    assert scores["f1"] > 0.9 and scores["precision"] > 0.98
    assert trust.weights[2] < min(trust.weights[:2]) / 2
    assert set(fused.origin[fused.known]) == {FUSED}
    assert 0.2 < np.nanmean(fused.uncertainty) < 0.7


def test_frames_stay_unknown_where_the_teachers_cannot_be_trusted():
    _, fused, _ = fused_with((0.0, 0.0))
    assert (fused.state == State.UNKNOWN).all()


def test_fusion_leaves_a_long_gap_empty_and_a_short_one_not_absent(inpaint):
    found = guesses(flight(150), 1, seed=0)
    found.score[40:100] = found.score[120:122] = 0
    trust = replace(Trust.equal(1), absent=0.9, filled=0.8)
    assert (fuse(pool([found]), trust, np.arange(150), inpaint).state[40:100] == State.ABSENT).all()
    assert (fuse(pool([found]), trust, np.arange(150), inpaint).origin[120:122] == FILLED).all()
    assert (fuse(pool([found]), trust, np.arange(150)).state[120:122] == State.UNKNOWN).all()


@pytest.mark.parametrize(("gaps", "taught"), [(3, False), (25, True)])
def test_a_few_lucky_gaps_do_not_get_fills_taught(inpaint, gaps, taught):
    found = guesses(xy := flight(300), 1, seed=0)
    for start in range(20, 20 + 10 * gaps, 10):
        found.score[start : start + 2] = 0
    trust = calibrate([(pool([found]), track_of(xy))], Tolerance(), inpaint)
    assert (trust.filled >= Mining().min_confidence) == taught


def test_a_leading_end_teacher_is_moved_to_the_centre_and_blur_survives():
    xy = np.c_[np.arange(20, 420, 20), np.full(20, 100)].astype(float)
    centre, leading = (Candidates.from_track(track_of(at)) for at in (xy, np.add(xy, (9, 0))))
    leading.point, leading.streak[:] = "leading", (9, 0)
    fused = fuse(pool([centre, leading]), Trust.equal(2), np.arange(20))
    assert fused.streak == "centre"
    np.testing.assert_allclose(fused.xy, xy, atol=1e-3)
    np.testing.assert_allclose(fused.half_length, 9)


def test_candidates_come_back_from_their_file(tmp_path):
    found = replace(guesses(flight(9), 0.5, seed=0), point="leading")
    found.cut[3] = found.repeat[5] = True
    found.save(tmp_path / "found.parquet")
    np.testing.assert_equal(vars(Candidates.load(tmp_path / "found.parquet")), vars(found))


def test_only_a_ball_that_goes_somewhere_is_flying():
    flown, twitching = flight(20), 100 + np.random.default_rng(0).normal(0, 2, (20, 2))
    track = track_of(np.concatenate([flown, [(np.nan, np.nan)] * 5, twitching, [(400, 9), (430, 9)]]))
    assert np.flatnonzero(flying(track)).tolist() == list(range(20))
