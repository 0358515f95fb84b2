"""Run an exported student, frame by frame. This needs ONNX Runtime, not torch."""

import json
import logging
import time
from array import array
from collections import deque
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import onnxruntime

from data.errors import InputError
from data.geometry import Size, rescale, rescale_streak
from data.region import Region, cells_outside, check_region
from data.track import State, Track
from data.video import Frame, Video, prefetch

log = logging.getLogger(__name__)
FORMAT_VERSION = 1
CARD_KEY = "balldistill.card"
_BLOCK = 4096
_SLOWEST_SHARE = 0.39
"""Training skips frames and zooms, which covers rates down to this share of its own."""
_STATE_TYPES = {"tensor(uint8)": np.uint8, "tensor(float)": np.float32}


class Sighting(NamedTuple):
    """In the pixels of the frame that was given. `x` and `y` are NaN when there is no ball."""

    x: float
    y: float
    confidence: float
    """The probability that there is a ball at the best place found."""
    half_length: float
    angle: float
    hidden: bool
    """Whether the ball is not seen, and its position is predicted from its track."""


class Tracker:
    def __init__(self, model: Path | str | bytes, threads: int = 1) -> None:
        """`model` is a student's ONNX file, or that file's bytes."""
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = threads, 3
        name = "the model" if isinstance(model, bytes) else model
        try:
            content = model if isinstance(model, bytes) else Path(model).read_bytes()
            self._session = onnxruntime.InferenceSession(content, options, providers=["CPUExecutionProvider"])
            self.card = json.loads(self._session.get_modelmeta().custom_metadata_map[CARD_KEY])
        except Exception as error:  # ONNX Runtime's errors share no narrower base
            raise InputError(f"{name}: not a balldistill student ({error})") from error
        if self.card["version"] > FORMAT_VERSION:
            raise InputError(f"{name}: this student needs a newer balldistill")
        if "hidden" not in (port.name for port in self._session.get_outputs()):
            raise InputError(f"{name}: this student has no output `hidden`; export it again with `dvc repro`")
        self.size: Size = (self.card["size"][0], self.card["size"][1])
        self._names = [port.name for port in self._session.get_inputs()]
        self.reset()

    def reset(self, fps: float | None = None, region: Region | None = None) -> None:
        """Forget the frames so far, as before a new video. No ball is reported outside a `region`.

        At several times the training frame rate, as many states take turns, so that each sees the ball
        move as it did in training.
        """
        slowest, fastest = self.card["fps"]
        if fps and fps < slowest * _SLOWEST_SHARE:
            log.warning(
                "this student learnt at %.0f fps; at %.0f the ball moves farther than it has seen",
                slowest,
                fps,
            )
        fresh = [np.zeros(port.shape, _STATE_TYPES[port.type]) for port in self._session.get_inputs()[1:]]
        if region:
            check_region(region)
            cells = fresh[self._names.index("outside") - 1]
            cells[:] = cells_outside(region, cells.shape)
        self._states = deque([fresh] * max(round((fps or 0) / fastest), 1))

    def step(self, frame: np.ndarray) -> Sighting:
        """Take the next frame: uint8, (H, W, 3) RGB or (H, W, 1) grey. Grey at `size` is the fastest."""
        if frame.dtype != np.uint8 or frame.ndim != 3 or frame.shape[2] not in (1, 3):
            raise ValueError(
                f"expected a uint8 frame of shape (H, W, 3) or (H, W, 1), got {frame.dtype} {frame.shape}"
            )
        inputs = dict(zip(self._names, (frame, *self._states[0]), strict=True))
        position, confidence, blur, hidden, *self._states[0] = self._session.run(None, inputs)
        self._states.rotate(-1)
        return Sighting._make((*position.tolist(), confidence.item(), *blur.tolist(), hidden.item() > 0))

    def track(self, video: Video | Path | str, region: Region | None = None) -> Track:
        """Track a whole video."""
        video = video if isinstance(video, Video) else Video(Path(video))
        return self.track_frames(self.frames_of(video), video.size, video.fps, region)

    def frames_of(self, video: Video) -> Iterator[Frame]:
        """Decoded and scaled ahead, in other threads."""
        return prefetch(video.frames(self.size, "grey", threads=2))

    def track_frames(
        self,
        frames: Iterable[Frame],
        source_size: Size,
        fps: float | None = None,
        region: Region | None = None,
    ) -> Track:
        """Track frames that have been scaled to `size`, and answer in the pixels of their source."""
        self.reset(fps, region)
        rows = array("d")
        for frame in frames:
            rows.extend((frame.time, *self.step(frame.pixels)))
        table = np.frombuffer(rows).reshape(-1, 1 + len(Sighting._fields))
        track = Track.unknown(table[:, 0], source_size)
        # In blocks, so that an hour's track is not held several times over.
        for start in range(0, len(table), _BLOCK):
            part = slice(start, start + _BLOCK)
            xy, confidence, blur = table[part, 1:3], table[part, 3], table[part, 4:6]
            seen = ~np.isnan(xy[:, 0])
            track.xy[part] = rescale(xy, self.size, source_size).clip(0, np.subtract(source_size, 1))
            track.state[part] = np.select(
                [table[part, 6] > 0, seen], [State.HIDDEN, State.VISIBLE], State.ABSENT
            )
            track.confidence[part] = np.where(seen, confidence, 1 - confidence)
            streak = rescale_streak(blur[:, 0], blur[:, 1], self.size, source_size)
            track.half_length[part], track.angle[part] = streak
        track.origin[:], track.absent_includes_hidden = f"student:{self.card['name']}", True
        track.streak = self.card["streak"]
        return track

    def latencies_ms(self, frames: Iterable[np.ndarray]) -> np.ndarray:
        """The time that each step takes, after a short warm-up."""
        times = []
        for frame in frames:
            start = time.perf_counter()
            self.step(frame)
            times.append(time.perf_counter() - start)
        return np.array(times[len(times) // 10 :]) * 1000
