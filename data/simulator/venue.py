"""What stays the same for a whole match: the camera, the hall, the tables and the kits."""

import math
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import ArrayLike

from data.geometry import Size
from data.simulator.camera import Camera
from data.simulator.figure import Kit
from data.simulator.paint import blend, fill
from data.simulator.physics import (
    BALL_RADIUS,
    HALF_LENGTH,
    HALF_WIDTH,
    NET_HALF_WIDTH,
    NET_TOP,
    TABLE_HEIGHT,
)

_FLOORS = [(150, 58, 56), (58, 84, 132), (164, 120, 78), (84, 88, 98), (62, 112, 96), (112, 62, 104)]
_TABLES = [(28, 74, 160), (22, 104, 78), (34, 52, 112), (44, 46, 58)]
_BOARDS = [(22, 52, 120), (20, 84, 66), (30, 30, 40), (120, 28, 40), (16, 96, 132)]
_WALLS = [(52, 56, 72), (112, 116, 120), (122, 100, 78), (44, 66, 78), (34, 34, 42)]
_BALLS = [(250, 250, 246), (255, 168, 48)]
_WORDS = ["TOPSPIN", "OPEN", "RALLY", "LOOP", "DEUCE", "PING", "PONG", "CLUB 40+"]
_LINE = (228, 230, 232)
# Degrees from side-on at which a right-hander hides the ball about a tenth of the time.
_AZIMUTHS = [(38, 47), (-79, -71)]
_TEXELS_PER_M = 64
_NEAR_M = 7.0  # how far the floor and the walls run on the camera's side


@dataclass(frozen=True)
class Court:
    """One table, with the camera in that table's coordinates."""

    camera: Camera
    kits: tuple[Kit, Kit]
    table_mask: np.ndarray
    net_opacity: np.ndarray


@dataclass(frozen=True)
class Venue:
    background: np.ndarray
    courts: list[Court]
    """From far to near: the last is the labelled one."""
    ball_colour: np.ndarray
    light: np.ndarray
    """The gain of each pixel and channel, where 255 is 1."""
    exposure_s: float
    noise: float
    """The sensor's standard deviation, in grey levels."""


def build_venue(seed: int, size: Size, clutter: bool) -> Venue:
    rng = np.random.default_rng(seed)
    camera = _camera(rng, size)
    ball_colour = np.array(_BALLS[int(rng.random() < 0.35)], float)
    floor, table, board, wall = (
        rng.choice(palette) * rng.uniform(0.95, 1.2, 3) for palette in (_FLOORS, _TABLES, _BOARDS, _WALLS)
    )
    exposure_s, noise, light = rng.uniform(0.007, 0.015), rng.uniform(1.0, 3.0), _light(rng, size)
    kits = [Kit.random(rng, ball_colour) for _ in range(4)]

    far_end = -np.sign(camera.position[0])
    far_x, far_y = (8.5, 6.0) if clutter else (4.2, 2.8)
    corner = np.array([far_end * far_x, far_y, 0])
    along, across, up = np.diag([-far_end, -1, 1.0])
    length, width = far_x + _NEAR_M, far_y + _NEAR_M
    picture = np.full((size[1], size[0], 3), wall, np.uint8)
    _hang(picture, camera, _floor(rng, floor, length, width, ball_colour), corner, along, across)
    for direction, metres in ((along, length), (across, width)):
        texture = _wall(rng, wall, board, metres, ball_colour)
        top_left = corner + up * len(texture) / _TEXELS_PER_M
        if np.cross(direction, up) @ (camera.position - corner) < 0:  # or the words would be mirrored
            top_left, direction = top_left + direction * metres, -direction
        _hang(picture, camera, texture, top_left, direction, -up)

    cameras = [camera]
    if clutter:
        cameras.insert(0, camera.moved(np.array([far_end * 3.6, 3.6, 0])))
        spares = rng.uniform((-4, -2.5, BALL_RADIUS), (4, 3, BALL_RADIUS), (24, 3))
        for xy, depth in zip(*camera.project(spares), strict=True):
            rim = np.exp(2j * np.pi * np.arange(12) / 12) * BALL_RADIUS * camera.focal_px / depth
            fill(picture, xy + 0.8 * np.column_stack([rim.real, rim.imag]), ball_colour)
    courts = [
        Court(view, (kits.pop(), kits.pop()), _draw_table(picture, view, table), _draw_net(picture, view))
        for view in cameras
    ]
    return Venue(picture, courts, ball_colour, light, exposure_s, noise)


def _camera(rng: np.random.Generator, size: Size) -> Camera:
    azimuth = np.radians(rng.uniform(*_AZIMUTHS[int(rng.random() < 0.4)]))
    elevation, distance = np.radians(rng.uniform(13, 21)), rng.uniform(8, 11)
    target = np.array([0.25 * np.sign(azimuth), 0, 0.7]) + rng.uniform(-1, 1, 3) * (0.15, 0.15, 0.05)
    position = target + distance * np.array([np.sin(azimuth), -np.cos(azimuth), np.tan(elevation)])
    px_per_m = rng.uniform(92, 106) * math.sqrt(size[0] * size[1] / (512 * 288))
    return Camera.looking_at(target, position, px_per_m * float(np.linalg.norm(position - target)), size)


def _light(rng: np.random.Generator, size: Size) -> np.ndarray:
    x, y = np.meshgrid(*(np.linspace(-1, 1, side) - rng.uniform(-0.3, 0.3) for side in size))
    vignette = 1 - rng.uniform(0.03, 0.11) * (x**2 + y**2)
    return (vignette[..., None] * rng.uniform(0.95, 1, 3) * rng.uniform(242, 255)).astype(np.uint8)


def _surface(rng: np.random.Generator, colour: np.ndarray, width_m: float, height_m: float) -> np.ndarray:
    """A colour with broad stains and a fine grain."""
    size = round(width_m * _TEXELS_PER_M), round(height_m * _TEXELS_PER_M)
    shade = np.ones(size[::-1], np.float32)
    for texels, strength in ((90, 0.035), (3, rng.uniform(0.01, 0.04))):
        cells = rng.standard_normal((size[1] // texels + 2, size[0] // texels + 2), np.float32)
        shade += strength * cv2.resize(cells, size, interpolation=cv2.INTER_CUBIC)
    return cv2.merge([cv2.convertScaleAbs(shade, alpha=channel) for channel in colour])


def _sprinkle(rng: np.random.Generator, texture: np.ndarray, colour: np.ndarray, count: int) -> None:
    """Spots of about the ball's size and colour: scuffs, bolts and small lights."""
    for x, y in rng.integers(0, texture.shape[1::-1], (count, 2)).tolist():
        shade = (colour * rng.uniform(0.65, 1)).tolist()
        cv2.circle(texture, (x, y), 1, shade, -1, cv2.LINE_AA)


def _floor(
    rng: np.random.Generator, colour: np.ndarray, length: float, width: float, ball_colour: np.ndarray
) -> np.ndarray:
    texture = _surface(rng, colour, length, width)
    seams = texture[:: int(rng.integers(12, 110))]
    seams[:] = seams * 0.86
    for line in rng.integers(0, len(texture), rng.integers(0, 3)):  # another sport's markings
        texture[line : line + 3] = (colour + _LINE) / 2
    _sprinkle(rng, texture, ball_colour, round(length * width / 5))
    return texture


def _wall(
    rng: np.random.Generator, colour: np.ndarray, board: np.ndarray, metres: float, ball_colour: np.ndarray
) -> np.ndarray:
    """Panels with lamps, above a row of advertising boards."""
    texture = _surface(rng, colour, metres, 4.0)
    joints = texture[:, :: int(rng.integers(20, 70))]
    joints[:] = joints * 0.7
    _sprinkle(rng, texture, ball_colour, round(metres * 2))
    lamp_y = len(texture) - int(rng.integers(62, 85))
    for x in range(20, texture.shape[1], int(rng.integers(70, 130))):
        for radius, glow in ((5, colour * 0.6 + 70), (2, np.array([255, 250, 230]))):
            cv2.circle(texture, (x, lamp_y), radius, glow.tolist(), -1, cv2.LINE_AA)
    boards, pitch = texture[-46:], 140
    boards[:], boards[:2], boards[-2:], boards[:, ::pitch] = board, board * 0.5 + 70, board * 0.4, board * 0.4
    for x in range(0, texture.shape[1], pitch):
        ink = (np.array(_LINE) * rng.uniform(0.75, 0.95)).tolist()
        cv2.circle(boards, (x + 20, 23), 9, ink, 1, cv2.LINE_AA)
        cv2.circle(boards, (x + 22, 21), 2, ball_colour.tolist(), -1, cv2.LINE_AA)
        cv2.putText(
            boards, rng.choice(_WORDS), (x + 36, 29), cv2.FONT_HERSHEY_DUPLEX, 0.6, ink, 1, cv2.LINE_AA
        )
    return texture


def _hang(
    picture: np.ndarray,
    camera: Camera,
    texture: np.ndarray,
    top_left: np.ndarray,
    right: np.ndarray,
    down: np.ndarray,
) -> None:
    """Draw a flat texture whose rows and columns follow two unit vectors."""
    axes = np.column_stack([right / _TEXELS_PER_M, down / _TEXELS_PER_M, top_left])
    homography = camera.matrix @ np.vstack([axes, [0, 0, 1]])
    # Warping at twice the size keeps a floor seen at a shallow angle from aliasing.
    doubled = np.array([[2, 0, 0.5], [0, 2, 0.5], [0, 0, 1]]) @ homography
    width, height = camera.size
    warped = cv2.warpPerspective(cv2.cvtColor(texture, cv2.COLOR_RGB2RGBA), doubled, (2 * width, 2 * height))
    layer = cv2.resize(warped, camera.size, interpolation=cv2.INTER_AREA)
    picture[:] = cv2.add(
        cv2.multiply(picture, cv2.merge([255 - layer[..., 3]] * 3), scale=1 / 255), layer[..., :3]
    )


def _rectangle(camera: Camera, low: ArrayLike, high: ArrayLike) -> np.ndarray:
    """The pixels of an axis-aligned rectangle's corners, given two opposite ones."""
    first_side = np.arange(3) == np.argmax(np.not_equal(low, high))
    corners = [low, np.where(first_side, high, low), high, np.where(first_side, low, high)]
    return camera.project(np.array(corners))[0]


def _coverage(camera: Camera, *rectangles: tuple[ArrayLike, ArrayLike]) -> np.ndarray:
    mask = np.zeros(camera.size[::-1], np.uint8)
    for low, high in rectangles:
        fill(mask, _rectangle(camera, low, high), 255)
    return mask.astype(np.float32) / 255


def _draw_table(picture: np.ndarray, camera: Camera, colour: np.ndarray) -> np.ndarray:
    """Draw a table with its shadow, and return the mask of what it hides."""
    x, y, z = HALF_LENGTH, HALF_WIDTH, TABLE_HEIGHT
    shadow = _coverage(camera, ((-x, -y, 0), (x, y, 0)))
    blend(picture, 0.4 * cv2.GaussianBlur(shadow, (0, 0), camera.size[0] / 120), np.zeros(3))
    near_x, steel = np.copysign(x, camera.position[0]), (34, 36, 42)
    legs = [(leg_x, leg_y) for leg_x in (-1.1, -0.2, 0.2, 1.1) for leg_y in (-0.6, 0.6)]
    faces: list[tuple[ArrayLike, ArrayLike, ArrayLike]] = [
        *(((leg_x - 0.03, leg_y, 0), (leg_x + 0.03, leg_y, z), steel) for leg_x, leg_y in legs),
        *(((leg_x, -0.6, 0.25), (leg_x, 0.6, 0.28), steel) for leg_x, _ in legs[::2]),
        ((-x, -y, z - 0.07), (x, -y, z), colour * 0.45),
        ((near_x, -y, z - 0.07), (near_x, y, z), colour * 0.6),
        ((-x, -y, z), (x, y, z), _LINE),
        ((0.03 - x, 0.03 - y, z), (x - 0.03, y - 0.03, z), colour),
        ((0.03 - x, -0.002, z), (x - 0.03, 0.002, z), (colour + _LINE) / 2),
    ]
    for low, high, shade in faces:
        fill(picture, _rectangle(camera, low, high), shade)
    return (_coverage(camera, *(face[:2] for face in faces)) > 0.5).astype(np.uint8)


def _draw_net(picture: np.ndarray, camera: Camera) -> np.ndarray:
    """Draw a net, and return how much it dims what lies behind."""
    y, low, top = NET_HALF_WIDTH, TABLE_HEIGHT, NET_TOP
    mesh = 0.35 * _coverage(camera, ((0, -y, low), (0, y, top)))
    posts = _coverage(camera, *(((0, at - 0.012, low - 0.05), (0, at + 0.012, top)) for at in (-y, y)))
    blend(picture, np.maximum(mesh, posts), np.full(3, 20))
    blend(picture, 0.8 * _coverage(camera, ((0, -y, top - 0.006), (0, y, top))), np.array(_LINE))
    return mesh
