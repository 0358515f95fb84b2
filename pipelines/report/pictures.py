"""A moment as two inline pictures: the whole frame, and a close look at the ball."""

import base64
import time
from collections.abc import Iterable
from functools import cache
from typing import NamedTuple

import cv2
import numpy as np

from data.geometry import Size, rescale
from data.video import Video
from pipelines.report.moments import Moment
from pipelines.site import Site

GALLERY_SECONDS = 3.0
"""Seeking in long or large videos is slow, so a gallery makes do with the pictures that it has by then."""
_LABEL_RGB, _PREDICTION_RGB = (255, 230, 0), (255, 60, 60)
_WHOLE_PX, _CLOSE_PX = 512, 192
_CLOSE_SHARE = 1 / 10


class Picture(NamedTuple):
    moment: Moment
    whole: str
    close: str


def _marked(pixels: np.ndarray, size: Size, label_xy: np.ndarray, predicted_xy: np.ndarray, mark: int) -> str:
    """A JPEG data address. The marks leave the ball itself uncovered."""
    source = pixels.shape[1], pixels.shape[0]
    pixels = cv2.resize(pixels, size, interpolation=cv2.INTER_AREA if size < source else cv2.INTER_CUBIC)
    label, predicted = (rescale(xy, source, size).round() for xy in (label_xy, predicted_xy))
    if np.isfinite(label).all():
        cv2.circle(pixels, label.astype(int).tolist(), mark, _LABEL_RGB, 2, cv2.LINE_AA)
    if np.isfinite(predicted).all():
        cv2.drawMarker(
            pixels, predicted.astype(int).tolist(), _PREDICTION_RGB, cv2.MARKER_SQUARE, 2 * mark, 2
        )
    _, jpeg = cv2.imencode(".jpg", pixels[..., ::-1], [cv2.IMWRITE_JPEG_QUALITY, 85])
    return f"data:image/jpeg;base64,{base64.b64encode(jpeg.tobytes()).decode()}"


def _picture(video: Video, moment: Moment) -> Picture:
    ((_, pixels),) = video.frames(start=moment.frame, stop=moment.frame + 1)
    points = np.stack([moment.label_xy, moment.predicted_xy])
    width, height = (max(side * _WHOLE_PX // max(video.size), 1) for side in video.size)
    side = min(round(max(video.size) * _CLOSE_SHARE), *video.size)
    centre = points[np.isfinite(points[:, 0])][0]
    left, top = (centre - side / 2).round().clip(0, np.subtract(video.size, side)).astype(int)
    label, predicted = points - (left, top)
    return Picture(
        moment,
        _marked(pixels, (width, height), moment.label_xy, moment.predicted_xy, 11),
        _marked(pixels[top : top + side, left : left + side], (_CLOSE_PX, _CLOSE_PX), label, predicted, 28),
    )


def gallery(site: Site, moments: Iterable[Moment]) -> list[Picture]:
    pictures, video, deadline = [], cache(site.video), time.monotonic() + GALLERY_SECONDS
    for moment in moments:
        pictures.append(_picture(video(moment.clip), moment))
        if time.monotonic() > deadline:
            break
    return pictures
