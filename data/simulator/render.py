"""Frames and labels. Both ask `View` what is left of the ball, so they cannot disagree."""

from collections.abc import Iterator

import cv2
import numpy as np

from data.geometry import streak_polar
from data.simulator.figure import pose
from data.simulator.paint import blend, capsule_outlines, fill, streak_opacity
from data.simulator.physics import BALL_RADIUS, HALF_LENGTH, HALF_WIDTH, TABLE_HEIGHT
from data.simulator.play import Play
from data.simulator.venue import Court, Venue
from data.track import SIMULATED, State, Track

_INSTANTS = 15  # odd, so that one of them is the middle of the exposure
_HIDDEN_BELOW, _VISIBLE_FROM = 0.1, 0.85  # shares of the streak that nothing covers
_CHUNK = 256  # frames whose geometry is worked out at once
_NOISE_MARGIN = 64


class View:
    """One court's players and ball, projected into the picture for a few frames."""

    def __init__(self, court: Court, play: Play, time: np.ndarray, exposure_s: float) -> None:
        self._court, camera = court, court.camera
        time = time + play.start
        instants = time[:, None] + exposure_s * (np.arange(_INSTANTS) - _INSTANTS // 2) / _INSTANTS
        ball = play.ball.at(instants)
        centre = ball[:, _INSTANTS // 2]
        self._path, _ = camera.project(ball)
        self.xy, ball_depth = camera.project(centre)
        self.present = play.in_play(instants) & camera.sees(centre)
        # The instants are the middles of equal slices, so the outer ones stop half a slice short.
        self.half_streak = (self._path[:, -1] - self._path[:, 0]) / 2 * _INSTANTS / (_INSTANTS - 1)
        self._radius = BALL_RADIUS * camera.focal_px / ball_depth
        self._ball_behind_table = self._behind_table(centre)
        self._ball_behind_net = centre[:, 0] * camera.position[0] < 0

        pairs = zip(play.players.values(), court.kits, strict=True)
        parts = [part for player, kit in pairs for part in pose(player, kit, time, camera.position)]
        ends = np.array([(part.start, part.stop) for part in parts]).transpose(2, 0, 1, 3)
        self._ends, depth = camera.project(ends)
        self._radii = np.array([part.radii for part in parts]) * camera.focal_px / depth
        self._colours = np.array([part.colour for part in parts])
        self._depth = depth.mean(axis=2)
        self._part_behind_table = self._behind_table(ends.mean(axis=2))

        reach = self._radii.max(axis=2, keepdims=True) + self._radius[:, None, None] + 2
        overlap = (self._ends.min(axis=2) - reach < self._path.max(axis=1)[:, None]) & (
            self._ends.max(axis=2) + reach > self._path.min(axis=1)[:, None]
        )
        self._may_hide = overlap.all(axis=2) & (self._depth < ball_depth[:, None])

    def _behind_table(self, xyz: np.ndarray) -> np.ndarray:
        """Whether the table hides points that it overlaps in the picture."""
        towards_camera = xyz[..., :2] * np.sign(self._court.camera.position[:2])
        return (xyz[..., 2] < TABLE_HEIGHT) & (towards_camera < (HALF_LENGTH, HALF_WIDTH)).all(axis=-1)

    def states(self) -> np.ndarray:
        states = np.where(self.present, State.VISIBLE, State.ABSENT)
        for frame in np.flatnonzero(self.present & (self._may_hide.any(axis=1) | self._ball_behind_table)):
            states[frame] = self._ball(int(frame))[0]
        return states

    def _ball(self, frame: int) -> tuple[State, tuple[slice, slice], np.ndarray]:
        """The ball's state, the window around its streak, and its opacity there."""
        path, radius, hiding = self._path[frame], self._radius[frame], self._may_hide[frame]
        left, top = np.maximum(path.min(axis=0) - radius - 1, 0).astype(int)
        right, bottom = np.minimum(path.max(axis=0) + radius + 3, self._court.camera.size).astype(int)
        window = np.s_[top:bottom, left:right]
        whole = streak_opacity(path, radius, window)
        cover = self._court.table_mask[window] * np.uint8(255 * self._ball_behind_table[frame])
        for outline in capsule_outlines(self._ends[frame, hiding] - (left, top), self._radii[frame, hiding]):
            fill(cover, outline, 255)
        opacity = whole * (1 - cover / 255)
        if opacity.sum() < _HIDDEN_BELOW * whole.sum():
            return State.HIDDEN, window, np.zeros_like(opacity)
        state = State.VISIBLE if opacity.sum() >= _VISIBLE_FROM * whole.sum() else State.PARTLY_HIDDEN
        return state, window, opacity * (1 - self._ball_behind_net[frame] * self._court.net_opacity[window])

    def draw_players(self, picture: np.ndarray, frame: int, background: np.ndarray) -> None:
        ends, radii = self._ends[frame], self._radii[frame]
        outlines = capsule_outlines(ends, radii)
        highlights = capsule_outlines(ends - 0.22 * radii[..., None], 0.62 * radii)
        far_first = np.argsort(-self._depth[frame])
        behind = self._part_behind_table[frame, far_first]

        def draw(parts: np.ndarray) -> None:
            for part in parts:
                fill(picture, outlines[part], 0.86 * self._colours[part])
                fill(picture, highlights[part], self._colours[part])

        draw(far_first[behind])
        cv2.copyTo(background, self._court.table_mask, picture)
        draw(far_first[~behind])

    def draw_ball(self, picture: np.ndarray, frame: int, colour: np.ndarray) -> None:
        if self.present[frame]:
            _, window, opacity = self._ball(frame)
            blend(picture[window], opacity, colour)


def label(venue: Venue, play: Play, time: np.ndarray) -> Track:
    """The exact track of the ball on the nearest court."""
    court = venue.courts[-1]
    track = Track.unknown(time, court.camera.size)
    track.origin[:], track.confidence[:] = SIMULATED, 1.0
    for start in range(0, len(time), _CHUNK):
        chunk = slice(start, start + _CHUNK)
        view = View(court, play, time[chunk], venue.exposure_s)
        rows = start + np.flatnonzero(view.present)
        track.state[chunk] = view.states()
        track.xy[rows], track.uncertainty[rows] = view.xy[view.present], 0.0
        track.half_length[rows], track.angle[rows] = streak_polar(view.half_streak[view.present])
    return track


def film(venue: Venue, plays: list[Play], time: np.ndarray, rng: np.random.Generator) -> Iterator[np.ndarray]:
    """RGB frames of one play on each court."""
    height, width, _ = venue.background.shape
    # Fresh noise would cost more than all the rest, so each frame takes a window of one sheet.
    sheet = rng.standard_normal((height + _NOISE_MARGIN, width + _NOISE_MARGIN, 3), np.float32)
    noise = np.rint(128 + venue.noise * sheet).astype(np.uint8)
    for start in range(0, len(time), _CHUNK):
        chunk = time[start : start + _CHUNK]
        views = [View(*pair, chunk, venue.exposure_s) for pair in zip(venue.courts, plays, strict=True)]
        for frame in range(len(chunk)):
            picture = venue.background.copy()
            for view in views:
                view.draw_players(picture, frame, venue.background)
                view.draw_ball(picture, frame, venue.ball_colour)
            lit = cv2.multiply(picture, venue.light, scale=rng.normal(1, 0.002) / 255)
            top, left = rng.integers(_NOISE_MARGIN, size=2)
            yield cv2.addWeighted(lit, 1, noise[top : top + height, left : left + width], 1, -128)
