from dataclasses import replace
from itertools import islice

import av
import numpy as np
import pytest
import yaml

from data.errors import InputError
from data.geometry import streak_vector
from data.simulator import Simulation, simulate_clip, write_footage
from data.simulator import physics as ph
from data.simulator.play import Play
from data.simulator.render import View, film, label
from data.simulator.venue import build_venue
from data.track import SIMULATED, State, Track

SMALL = (128, 72)
TIME = np.arange(1200) / 60
WHITE = np.full(3, 255.0)


@pytest.fixture(scope="module")
def scene():
    venue = replace(build_venue(0, (512, 288), clutter=False), exposure_s=1 / 60, noise=0.0)
    play = Play(np.random.default_rng(0), TIME[-1], 0.1, venue.courts[0].camera.sees)
    return venue, play, label(venue, play, TIME)


def test_free_fall_follows_the_closed_form_for_quadratic_drag():
    flight = ph.fly(np.array([5.0, 0, 100]), np.zeros(3), 3.0)
    fallen = np.log(np.cosh(flight.time * np.sqrt(ph.GRAVITY * ph.DRAG))) / ph.DRAG
    np.testing.assert_allclose(100 - flight.xyz[:, 2], fallen, rtol=0.003)


def test_each_bounce_is_lower_than_the_last():
    flight = ph.fly(np.array([0.5, 0, ph.TABLE_HEIGHT + 0.32]), np.zeros(3), 2.0)
    heights = np.array([arc.max() for arc in np.split(flight.xyz[:, 2], flight.bounces)[:-1]])
    heights -= ph.TABLE_HEIGHT + ph.BALL_RADIUS
    assert heights[1] == pytest.approx(0.23, abs=0.01)  # the laws of the game: 30 cm gives about 23
    assert len(heights) > 3 and (np.diff(heights) < 0).all()


def test_rallies_pass_through_neither_table_nor_net(scene):
    _, play, _ = scene
    time = play.start + np.arange(0, TIME[-1], 0.001)
    x, y, z = play.ball.at(time[play.in_play(time[:, None])]).T
    over_table = (abs(x) < ph.HALF_LENGTH) & (abs(y) < ph.HALF_WIDTH)
    assert z[over_table].min() == pytest.approx(ph.TABLE_HEIGHT + ph.BALL_RADIUS, abs=0.001)
    assert z[abs(x) < 0.01].min() > ph.NET_TOP


def test_labels_match_the_drawn_streak(scene):
    venue, play, track = scene
    court = venue.courts[0]
    view = View(replace(court, net_opacity=0 * court.net_opacity), play, TIME, venue.exposure_s)
    ends = play.ball.at(play.start + TIME[:, None] + venue.exposure_s * np.array([-0.5, 0.5]))
    straight = np.linalg.norm(ends.mean(axis=1) - play.ball.at(play.start + TIME), axis=1) < 0.001
    frames = np.flatnonzero(straight & (track.state == State.VISIBLE) & (track.half_length > 2))[::4]
    errors = []
    for frame in frames:
        picture = np.zeros_like(venue.background)
        view.draw_ball(picture, frame, WHITE)
        y, x = np.nonzero(picture[..., 0])
        weights = picture[y, x, 0].astype(float)
        centroid = np.average([x, y], axis=1, weights=weights)
        (across, along), axes = np.linalg.eigh(np.cov([x, y], aweights=weights, bias=True))
        drawn = axes[:, 1] * np.sqrt(3 * (along - across))  # a segment's variance is half_length² / 3
        labelled = streak_vector(track.half_length[frame], track.angle[frame])
        streak_error = min(np.linalg.norm(drawn - sign * labelled) for sign in (-1, 1))
        errors.append((np.linalg.norm(centroid - track.xy[frame]), streak_error))
    assert len(errors) > 30
    # A visible ball may be clipped a little by a player, which shifts the worst few.
    assert (np.percentile(errors, 90, axis=0) < (0.06, 0.15)).all()
    assert (np.max(errors, axis=0) < 1).all()


@pytest.mark.parametrize("state", [State.VISIBLE, State.PARTLY_HIDDEN, State.HIDDEN, State.ABSENT])
def test_only_balls_labelled_as_seen_leave_a_trace(scene, state):
    venue, play, track = scene
    time = TIME[track.state == state][::2][:15]
    white, black = (
        film(replace(venue, ball_colour=colour), [play], time, np.random.default_rng(0))
        for colour in (WHITE, 0 * WHITE)
    )
    traces = {bool((one != other).any()) for one, other in zip(white, black, strict=True)}
    assert traces == {state in (State.VISIBLE, State.PARTLY_HIDDEN)}


def test_a_track_is_complete_and_has_the_hard_cases(scene):
    *_, track = scene
    assert track.known.all() and (track.origin == SIMULATED).all()
    np.testing.assert_array_equal(track.has_ball, track.state != State.ABSENT)
    assert 0.04 < (track.state[track.has_ball] != State.VISIBLE).mean() < 0.2
    assert (track.half_length == 0).sum() > 20


@pytest.mark.parametrize("idle_share", [0.0, 0.5])
def test_idle_share_is_the_share_of_frames_with_no_ball(idle_share):
    _, track = simulate_clip(0, 0, 600, SMALL, fps=10, idle_share=idle_share)
    assert (track.state == State.ABSENT).mean() == pytest.approx(idle_share, abs=0.07)


def test_seeds_decide_everything():
    def clip(venue, rally):
        frames, track = simulate_clip(venue, rally, 40, SMALL, idle_share=0)
        return np.stack(list(islice(frames, 3))).tobytes(), track.xy.tobytes()

    first = clip(1, 2)
    assert clip(1, 2) == first
    for other in (clip(1, 3), clip(2, 2)):
        assert other[0] != first[0] and other[1] != first[1]


def test_clutter_changes_the_picture_and_no_label():
    (plain, plain_track), (busy, busy_track) = (
        simulate_clip(3, 0, 60, SMALL, clutter=clutter) for clutter in (False, True)
    )
    assert (next(plain) != next(busy)).any()
    np.testing.assert_array_equal(plain_track.xy, busy_track.xy)


def test_one_frame_of_an_odd_upright_size():
    frames, track = simulate_clip(0, 0, 1, (45, 81))
    assert [(frame.shape, frame.dtype) for frame in frames] == [((81, 45, 3), np.uint8)]
    assert (len(track), track.size) == (1, (45, 81))


def test_footage_is_h264_with_labels_spread_over_the_matches(tmp_path):
    settings = Simulation(train_matches=2, val_matches=0, labelled_train_clips=2, frames=4, size=SMALL)
    write_footage(tmp_path, settings)
    labelled = sorted(tmp_path.glob("*/*.parquet"))
    assert [path.parent.name for path in labelled] == ["test_00", "test_00", "train_00", "train_01"]
    assert len(list(tmp_path.glob("*/*.mp4"))) == 6
    assert yaml.safe_load((tmp_path / "splits.yaml").read_text()) == {
        "train": ["train_*"],
        "test": ["test_*"],
    }
    with av.open(labelled[0].with_suffix(".mp4")) as video:
        assert video.streams.video[0].codec_context.name == "h264"
        assert len(list(video.decode(video=0))) == len(Track.load(labelled[0])) == 4


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("frames", 0),
        ("fps", 0.0),
        ("idle_share", 1.0),
        ("size", (511, 288)),
        ("seed", -1),
        ("train_matches", 0),
        ("labelled_train_clips", 9),
    ],
)
def test_a_bad_setting_is_named(name, value):
    with pytest.raises(InputError, match=f"^{name}="):
        Simulation(**{name: value})
