"""A ball's flight, in metres and seconds: x runs along the table, y across it and z up from the floor."""

import math
from dataclasses import dataclass

import numpy as np

GRAVITY = 9.81
DRAG = 0.11  # deceleration over speed squared, for a ball of 2.7 g and 40 mm
RESTITUTION = 0.89
GRIP = 0.85  # the share of horizontal speed left after a bounce
BALL_RADIUS = 0.02
HALF_LENGTH, HALF_WIDTH, TABLE_HEIGHT = 1.37, 0.7625, 0.76
NET_TOP, NET_HALF_WIDTH = 0.9125, 0.915
STEP = 1 / 200


@dataclass(frozen=True)
class Flight:
    time: np.ndarray
    xyz: np.ndarray
    bounces: list[int]
    """The rows at which the ball touches the table."""

    def first(self, rows: int) -> "Flight":
        return Flight(self.time[:rows], self.xyz[:rows], [row for row in self.bounces if row < rows])

    def clears_net(self) -> bool:
        across = np.sign(self.xyz[:, 0]) != np.sign(self.xyz[0, 0])
        return bool(across.any() and self.xyz[across.argmax(), 2] > NET_TOP + BALL_RADIUS)


def fly(start: np.ndarray, velocity: np.ndarray, seconds: float) -> Flight:
    """Follow a ball under gravity and quadratic drag as it bounces on the table and the floor."""
    # Plain floats: an hour of play is millions of steps, and numpy is slow on three numbers.
    (x, y, z), (vx, vy, vz), t = start.tolist(), velocity.tolist(), 0.0
    rows, bounces = [(t, x, y, z)], []
    while t < seconds:
        over_table = abs(x) <= HALF_LENGTH and abs(y) <= HALF_WIDTH and z > TABLE_HEIGHT
        lowest = BALL_RADIUS + TABLE_HEIGHT * over_table
        drag = DRAG * math.hypot(vx, vy, vz)
        ax, ay, az = -drag * vx, -drag * vy, -drag * vz - GRAVITY
        fall = -(vz + az * STEP / 2) * STEP
        lands = fall > 0 and z - fall < lowest
        # A shortened step ends at the contact, so a bounce is a sharp corner of the path.
        dt = STEP * max((z - lowest) / fall, 0.01) if lands else STEP
        t, x, y = t + dt, x + (vx + ax * dt / 2) * dt, y + (vy + ay * dt / 2) * dt
        z = lowest if lands else z - fall
        vx, vy, vz = vx + ax * dt, vy + ay * dt, vz + az * dt
        if lands:
            vx, vy, vz = GRIP * vx, GRIP * vy, RESTITUTION * abs(vz)
            if over_table:
                bounces.append(len(rows))
        rows.append((t, x, y, z))
    path = np.array(rows)
    return Flight(path[:, 0], path[:, 1:], bounces)


def aim(start: np.ndarray, target_xy: np.ndarray, seconds: float) -> np.ndarray:
    """The velocity that lands near a point of the table in about `seconds`."""
    offset = np.append(target_xy, TABLE_HEIGHT + BALL_RADIUS) - start
    slowing = DRAG * math.hypot(*offset)
    lift = np.array([0, 0, GRAVITY * seconds / 2 * math.exp(-slowing / 3)])
    return (offset / seconds + lift) * math.expm1(slowing) / slowing
