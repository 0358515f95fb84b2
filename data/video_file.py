"""Frame-exact reading of a video file, through an index of its timestamps."""

import hashlib
import math
from array import array
from bisect import bisect_right
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cached_property
from itertools import dropwhile, islice
from pathlib import Path
from typing import NamedTuple

import av
import numpy as np

from data.containers import check_whole, picture_data
from data.decoding import Clock, Display, from_first_key, nominal_fps, reading, video_stream
from data.errors import InputError

# Playlists are left out: they would open other files and addresses.
_DEMUXERS = "mov,matroska,avi,mpegts,mpeg,flv,asf,mxf,ogg,ivf,nut,yuv4mpegpipe,h264,hevc,m4v"
_ONE_FRAME_A_PACKET = {"h264", "hevc", "vp9", "av1", "mpeg4", "mjpeg", "prores", "ffv1", "rawvideo"}
_UNCODED_MPEG4_BYTES = 8
_MAX_REORDERED_FRAMES = 16


class _Tally:
    """What passing packets tell about the frames that they will decode to."""

    def __init__(self, first_stamp: int | None, uncoded_bytes: int, is_exact: bool) -> None:
        self.is_exact = is_exact
        """False where only decoding can tell."""
        self.shown = array("q")
        """The frames' timestamps, in decoding order."""
        self.seek_to: dict[int, int] = {}
        """By a key frame's timestamp."""
        self._first_stamp, self._uncoded_bytes = first_stamp, uncoded_bytes
        self._last_dts = -math.inf

    def add(self, packet: av.Packet) -> av.Packet:
        pts, dts = packet.pts, packet.dts
        if not packet.size:
            return packet
        if dts is not None:
            self.is_exact &= dts >= self._last_dts
            self._last_dts = dts
        if pts is None or self._first_stamp is None or packet.size <= self._uncoded_bytes:
            self.is_exact = False
        # A cut made with stream copy keeps packets that only later frames need.
        elif pts >= self._first_stamp and not packet.is_discard:
            self.shown.append(pts)
            if packet.is_keyframe:
                # MPEG-TS seeks by decode timestamp. That is never the later one, so it suits all containers.
                self.seek_to[pts] = pts if dts is None else min(pts, dts)
        return packet


class _Key(NamedTuple):
    """A frame from which decoding can start."""

    frame: int
    seek_to: int


class _Index(NamedTuple):
    times: np.ndarray
    stamps: list[int | None]
    keys: list[_Key]


class VideoFile:
    def __init__(self, path: Path) -> None:
        self.path, self.files = path, [path]
        if path.stat().st_size == 0:
            raise InputError(f"{path}: the file is empty")
        with self._open() as (container, stream):
            self._demuxer = container.format.name
            check_whole(path, self._demuxer)
            first = next(self._decode(container.demux(stream)), None)
            if first is None:
                raise InputError(f"{path}: holds no frame that can be decoded")
            self.display = Display.of(first, float(stream.sample_aspect_ratio or 1))
            self.fps = nominal_fps(stream)
            self.header_frames = stream.frames or None
            self._tick, self._first_stamp = float(stream.time_base or 1), first.pts
            self._codec = stream.codec_context.codec.canonical_name
            # AVI stores no display times, and interlaced video may spend a packet on each field.
            self._packets_mislead = first.interlaced_frame or (
                self._demuxer == "avi" and stream.codec_context.has_b_frames
            )

    @property
    def times(self) -> np.ndarray:
        return self._index.times

    def pictures(self, start: int, threads: int) -> Iterator[tuple[float, av.VideoFrame]]:
        if start == 0 and "_index" not in vars(self):
            return self._from_first(threads)
        return self._from(self._index, start, threads)

    def content_key(self) -> str:
        digest = hashlib.sha256()
        with self._open() as (container, stream):
            is_length_prefixed = (stream.codec_context.extradata or b"").startswith(b"\x01")
            for packet in container.demux(stream):
                for part in picture_data(bytes(packet), self._codec, is_length_prefixed):
                    digest.update(part)
        return digest.hexdigest()

    @contextmanager
    def _open(self, threads: int = 1) -> Iterator[tuple[av.container.InputContainer, av.VideoStream]]:
        # An absolute path keeps a colon in the name from being read as a protocol.
        address, options = str(self.path.absolute()), {"format_whitelist": _DEMUXERS}
        with (
            reading(self.path),
            av.open(address, container_options=options, metadata_errors="ignore") as file,
        ):
            yield file, video_stream(file, self.path, threads)

    def _decode(self, packets: Iterable[av.Packet]) -> Iterator[av.VideoFrame]:
        for packet in from_first_key(packets):
            for picture in packet.decode():
                assert isinstance(picture, av.VideoFrame)
                if picture.is_corrupt:
                    raise InputError(f"{self.path}: damaged or cut off near {picture.time or 0:.2f} s")
                yield picture

    def _from_first(self, threads: int) -> Iterator[tuple[float, av.VideoFrame]]:
        clock = Clock(self._tick, self.fps)
        reordered_avi = self._demuxer == "avi" and self._packets_mislead
        tally, decoded = self._tally(), 0
        with self._open(threads) as (container, stream):
            for picture in self._decode(map(tally.add, from_first_key(container.demux(stream)))):
                decoded += 1
                yield clock(picture.dts if reordered_avi else picture.pts), picture
        if tally.is_exact and decoded != len(tally.shown):
            raise self._frames_lost(decoded, len(tally.shown))

    def _tally(self) -> _Tally:
        is_exact = self._codec in _ONE_FRAME_A_PACKET and not self._packets_mislead
        return _Tally(self._first_stamp, _UNCODED_MPEG4_BYTES if self._codec == "mpeg4" else 0, is_exact)

    def _frames_lost(self, decoded: int, expected: int) -> InputError:
        return InputError(f"{self.path}: cut off or damaged: {decoded} of {expected} frames decode")

    def _from(self, index: _Index, start: int, threads: int) -> Iterator[tuple[float, av.VideoFrame]]:
        if start >= len(index.times):
            return
        frame = start
        for picture in self._seek(index, start, threads):
            # A lost frame would move every later label by one.
            if frame == len(index.times) or (index.keys and picture.pts != index.stamps[frame]):
                raise InputError(f"{self.path}: damaged: frame {frame} is not where the file says")
            yield float(index.times[frame]), picture
            frame += 1
        if frame < len(index.times):
            raise self._frames_lost(frame, len(index.times))

    def _seek(self, index: _Index, start: int, threads: int) -> Iterator[av.VideoFrame]:
        """Try the two nearest key frames, since not every one can be entered, and then the file's start."""
        nearest = bisect_right(index.keys, start, key=lambda key: key.frame)
        for key in reversed(index.keys[max(1, nearest - 2) : nearest]):
            with self._open(threads) as (container, stream):
                pictures = self._decode(self._packets_from(container, stream, key, index.stamps[key.frame]))
                lead_in = islice(pictures, start - key.frame + _MAX_REORDERED_FRAMES)
                try:
                    first = next(picture for picture in lead_in if picture.pts == index.stamps[start])
                except (StopIteration, av.FFmpegError, InputError):
                    continue
                yield first
                yield from pictures
                return
        yield from (picture for _, picture in islice(self._from_first(threads), start, None))

    @staticmethod
    def _packets_from(
        container: av.container.InputContainer, stream: av.VideoStream, key: _Key, stamp: int | None
    ) -> Iterator[av.Packet]:
        container.seek(key.seek_to, stream=stream)
        yield from dropwhile(lambda packet: packet.pts != stamp, container.demux(stream))

    @cached_property
    def _index(self) -> _Index:
        tally = self._tally()
        with self._open() as (container, stream):
            for packet in from_first_key(container.demux(stream)):
                tally.add(packet)
        stamps: list[int | None] = [*sorted(set(tally.shown))]
        if tally.is_exact and 0 < len(stamps) == len(tally.shown):
            times = list(map(Clock(self._tick, self.fps), stamps))
        else:
            decoded = [(time, picture.pts) for time, picture in self._from_first(threads=1)]
            times, stamps = [time for time, _ in decoded], [stamp for _, stamp in decoded]
        index = _Index(np.array(times), stamps, _keys(tally.seek_to, stamps))
        if self._demuxer == "mpegts":  # only decoding shows whether its last frames are whole
            list(self._from(index, len(stamps) - 1, threads=1))
        return index


def _keys(seek_to: dict[int, int], stamps: list[int | None]) -> list[_Key]:
    """The first frame and every later key frame, or nothing if timestamps do not tell frames apart."""
    if None in stamps or len(set(stamps)) < len(stamps):
        return []
    later = (_Key(frame, seek_to[stamp]) for frame, stamp in enumerate(stamps) if frame and stamp in seek_to)
    return [_Key(0, 0), *later]
