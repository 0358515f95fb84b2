"""A player's body, clothes and racket as tapered capsules."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from data.simulator.play import Player

_SKINS = [(226, 178, 146), (200, 148, 110), (158, 108, 76), (104, 70, 50)]
_SHIRTS = [(196, 40, 46), (30, 90, 190), (24, 140, 110), (40, 42, 52), (120, 56, 160), (20, 140, 180)]
_DARKS = [(28, 28, 34), (24, 34, 72), (58, 40, 30)]
_RUBBERS = [(190, 30, 36), (26, 26, 28)]


@dataclass(frozen=True)
class Kit:
    skin: np.ndarray
    hair: np.ndarray
    shirt: np.ndarray
    shorts: np.ndarray
    rubber: np.ndarray
    spots: np.ndarray
    """The colour of the ball-like marks on the shirt and shoes."""
    badge_height: float

    @classmethod
    def random(cls, rng: np.random.Generator, ball_colour: np.ndarray) -> Self:
        skin, hair, shirt, shorts, rubber = (
            rng.choice(palette) * rng.uniform(0.85, 1.05)
            for palette in (_SKINS, _DARKS, _SHIRTS, _DARKS, _RUBBERS)
        )
        spots = ball_colour * rng.uniform(0.7, 0.9)
        return cls(skin, hair, shirt, shorts, rubber, spots, badge_height=rng.uniform(0.5, 0.9))


class Capsule(NamedTuple):
    """Two spheres, each (frames, 3), and the skin between them."""

    start: np.ndarray
    stop: np.ndarray
    radii: tuple[float, float]
    colour: np.ndarray


def pose(player: Player, kit: Kit, time: np.ndarray, eye: np.ndarray) -> list[Capsule]:
    """The player's parts at each time, with the ball-like marks turned towards `eye`."""
    ahead, right, up = np.diag([-player.end, player.end, 1.0])
    stance = player.stance.eased(time, 0.1)
    step = np.sin(9 * time + player.end)[:, None]
    facing = (eye - stance) / np.linalg.norm(eye - stance, axis=1, keepdims=True)
    racket = stance + player.racket.eased(time, 0.04)
    free_hand = stance + player.free_hand.eased(time, 0.04)
    hips = stance + (0.88 + 0.012 * step) * up - 0.08 * ahead
    chest = hips + 0.4 * up + 0.1 * ahead + 0.15 * (racket - hips)
    head = chest + 0.26 * up + 0.07 * ahead
    badge = hips + kit.badge_height * (chest - hips) + 0.17 * facing + 0.05 * right
    grip = racket + 0.13 * (chest - racket) / np.linalg.norm(chest - racket, axis=1, keepdims=True)
    hair = head + 0.045 * up - 0.025 * ahead
    parts = [
        Capsule(hips + 0.1 * up, chest, (0.14, 0.16), kit.shirt),
        Capsule(hips - 0.05 * right, hips + 0.05 * right, (0.115, 0.115), kit.shorts),
        Capsule(chest + 0.14 * up, head, (0.045, 0.045), kit.skin * 0.9),
        Capsule(head - 0.04 * up + 0.01 * ahead, head + 0.01 * up, (0.07, 0.088), kit.skin),
        Capsule(hair, hair - 0.03 * up - 0.01 * ahead, (0.092, 0.078), kit.hair),
        Capsule(badge, badge, (0.014, 0.014), kit.spots),
        Capsule(racket, racket + 0.2 * (grip - racket), (0.074, 0.066), kit.rubber),
    ]
    for side, hand in ((1, grip), (-1, free_hand)):
        outward = side * right
        shoulder = chest + 0.16 * outward + 0.06 * up
        elbow = (shoulder + hand) / 2 + 0.07 * outward - 0.1 * up - 0.05 * ahead
        # One foot leads the body and the other trails it, which reads as footwork.
        foot = player.stance.eased(time + 0.08 * side, 0.1) + 0.3 * outward
        foot += (0.05 + 0.025 * np.maximum(side * step, 0)) * up
        hip = hips + 0.08 * outward - 0.04 * up
        knee = (hip + foot) / 2 + 0.16 * ahead + 0.04 * outward
        spot = foot + 0.06 * facing + 0.06 * ahead
        parts += [
            Capsule(shoulder, (shoulder + elbow) / 2 + 0.03 * facing, (0.062, 0.054), kit.shirt),
            Capsule((shoulder + elbow) / 2, elbow, (0.045, 0.04), kit.skin),
            Capsule(elbow, hand, (0.04, 0.033), kit.skin),
            Capsule(hip, 0.4 * hip + 0.6 * knee + 0.2 * facing, (0.095, 0.082), kit.shorts),
            Capsule((hip + knee) / 2, knee, (0.07, 0.058), kit.skin),
            Capsule(knee, foot + 0.06 * up, (0.058, 0.036), kit.skin),
            Capsule(foot - 0.03 * ahead, foot + 0.14 * ahead - 0.01 * up, (0.05, 0.04), kit.shirt * 0.7),
            Capsule(spot, spot, (0.013, 0.013), kit.spots),
        ]
    return parts
