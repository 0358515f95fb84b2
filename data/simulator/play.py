"""Rallies one after another: where the ball, the players and their hands are at any moment."""

from collections.abc import Callable
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from data.simulator.physics import HALF_LENGTH, TABLE_HEIGHT, Flight, aim, fly

ENDS = (-1, 1)
"""The sign of x at each end of the table."""
_SWING_S = 0.14


class Curve:
    """A point that moves straight from one key to the next. Add every key before reading it."""

    def __init__(self) -> None:
        self._keys: list[np.ndarray] = []

    def add(self, time: ArrayLike, xyz: ArrayLike) -> None:
        self._keys.append(np.vstack([np.ravel(time), np.reshape(xyz, (-1, 3)).T]))

    @cached_property
    def _columns(self) -> np.ndarray:
        keys = np.hstack(self._keys)
        return np.ascontiguousarray(keys[:, np.argsort(keys[0], kind="stable")])

    def at(self, time: np.ndarray) -> np.ndarray:
        return np.stack([np.interp(time, self._columns[0], axis) for axis in self._columns[1:]], axis=-1)

    def eased(self, time: np.ndarray, seconds: float) -> np.ndarray:
        """The position with the corners rounded over `seconds` each way."""
        return self.at(time[:, None] + np.linspace(-seconds, seconds, 5)).mean(axis=1)


class Player:
    """`stance` is a point of the floor; `racket` and `free_hand` are measured from it."""

    def __init__(self, end: int) -> None:
        self.end = end
        self.stance, self.racket, self.free_hand = Curve(), Curve(), Curve()
        self.rest(-1.0, 0.0)

    def rest(self, time: float, y: float) -> None:
        self.stance.add(time, [self.end * 2.1, y, 0])
        self.racket.add(time, [-self.end * 0.4, self.end * 0.25, 0.98])
        self._lower_hand(time)

    def strike(self, time: float, ball: np.ndarray, reach: float) -> np.ndarray:
        """Swing through the ball, standing `reach` to its left. Returns the stance."""
        stance = np.array([self.end * max(abs(ball[0]) + 0.42, 1.75), ball[1] - self.end * reach, 0])
        contact = ball - stance + [self.end * 0.03, 0, 0]
        swing = np.array([-0.22 * self.end, -0.1 * self.end, 0.14])
        self.stance.add(time, stance)
        self.racket.add(time + _SWING_S * np.array([-1, 0, 1]), [contact - swing, contact, contact + swing])
        return stance

    def hold(self, start: float, stop: float, ball: np.ndarray, stance: np.ndarray) -> None:
        """Stand still with the ball on the open palm."""
        self.stance.add([start - 0.1, stop + 0.1], [stance] * 2)
        self.free_hand.add([start - 0.05, stop + 0.05], [ball - stance - [0, 0, 0.065]] * 2)
        self._lower_hand(start - 0.35)
        self._lower_hand(stop + 0.35)

    def _lower_hand(self, time: float) -> None:
        self.free_hand.add(time, [-self.end * 0.3, -self.end * 0.3, 1.02])


class Play:
    """At least `seconds` of table tennis, joined at a random moment so that short clips are typical.

    `in_view` says which points the camera sees: a dead ball must leave the picture or be caught.
    """

    def __init__(
        self, rng: np.random.Generator, seconds: float, idle_share: float, in_view: Callable[..., np.ndarray]
    ) -> None:
        self._rng, self._in_view = rng, in_view
        self.ball = Curve()
        self.players = {end: Player(end) for end in ENDS}
        self._clock = 0.0
        self._switches: list[float] = []
        self._rally_and_pause(idle_share)
        self.start = rng.uniform(0, self._clock)
        while self._clock < self.start + seconds:
            self._rally_and_pause(idle_share)
        self._switch_times = np.array(self._switches)

    def in_play(self, time: np.ndarray) -> np.ndarray:
        """For exposures (frames, instants), whether one ball is in play from first to last."""
        passed = np.searchsorted(self._switch_times, time[:, [0, -1]])
        return (passed[:, 0] % 2 == 1) & (passed[:, 0] == passed[:, 1])

    def _rally_and_pause(self, idle_share: float) -> None:
        began, end = self._clock, int(self._rng.choice(ENDS))
        ball = self._toss(self.players[end])
        for stroke in range(self._rng.integers(4, 12)):
            flight = self._shot(ball, end, serve=stroke == 0)
            if stroke:
                backhand = self._rng.random() < 0.35
                self.players[end].strike(self._clock, ball, 0.12 if backhand else self._rng.uniform(0.4, 0.6))
            ball, end = self._follow(flight), -end
        self._let_past(self.players[end], flight)
        self._switches += [began, self._clock]
        pause = (self._clock - began) * idle_share / (1 - idle_share)
        for moment in np.arange(0.4, pause - 0.6, 1.2):
            for player in self.players.values():
                player.rest(self._clock + moment, self._rng.uniform(-0.8, 0.8))
        self._clock += pause

    def _follow(self, flight: Flight) -> np.ndarray:
        self.ball.add(self._clock + flight.time, flight.xyz)
        self._clock += flight.time[-1]
        return flight.xyz[-1]

    def _toss(self, server: Player) -> np.ndarray:
        rng, began = self._rng, self._clock
        palm = np.array(
            [server.end * rng.uniform(1.45, 1.6), rng.uniform(-0.6, 0.6), rng.uniform(0.98, 1.06)]
        )
        self._clock += rng.uniform(0.25, 0.55)
        released = self._clock
        self.ball.add(began, palm)
        toss = fly(palm, np.array([0, server.end * 0.2, rng.uniform(2.0, 3.6)]), 1.0)
        ball = self._follow(toss.first(int(np.argmax(toss.xyz[:, 2] < palm[2]))))
        server.hold(began, released, palm, server.strike(self._clock, ball, 0.3))
        return ball

    def _shot(self, ball: np.ndarray, end: int, serve: bool) -> Flight:
        """Try shots until one is legal, and cut it where the opponent meets it."""
        rng, halves = self._rng, [end, -end] if serve else [-end]
        while True:
            target = np.array([halves[0] * rng.uniform(0.45, 1.2), rng.uniform(-0.6, 0.6)])
            seconds = rng.uniform(0.12, 0.25) if serve else rng.uniform(0.2, 0.46)
            flight = fly(ball, aim(ball, target, seconds), seconds + (0.8 if serve else 0.4))
            x, y, z = flight.xyz.T
            reached = -end * x > HALF_LENGTH + rng.uniform(-0.1, 0.5)
            row = int(reached.argmax())
            flight = flight.first(row + 1)
            playable = abs(y[row]) < 1.0 and TABLE_HEIGHT + 0.12 < z[row] < 1.35
            if playable and np.sign(x[flight.bounces]).tolist() == halves and flight.clears_net():
                return flight

    def _let_past(self, receiver: Player, last: Flight) -> None:
        ball = last.xyz[-1]
        loose = fly(ball, (ball - last.xyz[-2]) / (last.time[-1] - last.time[-2]), 0.7)
        gone = ~self._in_view(loose.xyz)
        if gone.any():
            receiver.rest(self._clock, ball[1] - np.copysign(0.8, loose.xyz[-1, 1] - ball[1]))
            self._follow(loose.first(int(gone.argmax()) + 1))
        else:
            stance = np.array([ball[0] + receiver.end * 0.5, ball[1] + receiver.end * 0.2, 0])
            receiver.hold(self._clock, self._clock, ball, stance)
