"""What FFmpeg does not tell about a container: whether it is cut off, and which bytes are pictures."""

from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from data.errors import InputError

_TS_PACKET_BYTES = (188, 192, 204)


def check_whole(path: Path, demuxer: str) -> None:
    """`demuxer` is FFmpeg's name for the container."""
    measure = {"mov": _mp4_end, "matroska": _matroska_end, "avi": _avi_end, "mpegts": _ts_end}
    if stated_end := measure.get(demuxer.split(",")[0]):
        length = path.stat().st_size
        with path.open("rb") as file:
            end = stated_end(file, length)
        if end > length:
            raise InputError(f"{path}: cut off: it has {length} bytes and should have at least {end}")


def _mp4_end(file: BinaryIO, length: int) -> int:
    start = 0
    while start + 8 <= length:
        file.seek(start)
        header = file.read(16)
        size = int.from_bytes(header[:4])
        size = int.from_bytes(header[8:]) if size == 1 else size
        if size < 8:
            break
        start += size
        # Some phones append data that is no box.
        if start > length and header[4:8] in (b"mdat", b"moof", b"moov"):
            return start
    return length


def _matroska_end(file: BinaryIO, length: int) -> int:
    while len(element := file.read(4)) == 4 and (first := file.read(1)):
        width = 9 - first[0].bit_length()
        all_ones = (1 << 7 * width) - 1
        size = int.from_bytes(first + file.read(width - 1)) & all_ones
        if size == all_ones:  # a live recording states no length
            break
        if element == b"\x18\x53\x80\x67":  # the segment, which holds everything
            return file.tell() + size
        file.seek(min(file.tell() + size, length))
    return length


def _avi_end(file: BinaryIO, length: int) -> int:
    end = 0
    while (header := file.read(8)).startswith(b"RIFF"):
        size = int.from_bytes(header[4:], "little")
        if size == 0xFFFFFFFF:  # written to a pipe
            break
        end = file.tell() + size
        file.seek(end + end % 2)
    return end


def _ts_end(file: BinaryIO, length: int) -> int:
    """A transport stream states no length, but is made of whole packets."""
    head = file.read(8 * max(_TS_PACKET_BYTES))
    for size in _TS_PACKET_BYTES:
        sync_offset = 4 if size == 192 else 0
        if set(head[sync_offset::size]) == {0x47}:
            return length + -length % size
    return length


def picture_data(packet: bytes, codec: str, is_length_prefixed: bool) -> Iterator[bytes]:
    """A packet without the framing and headers that H.264 and HEVC gain or lose between containers."""
    if codec not in ("h264", "hevc"):
        yield packet
        return
    for unit in _length_prefixed(packet) if is_length_prefixed else packet.split(b"\0\0\1"):
        is_slice = unit and (1 <= unit[0] & 0x1F <= 5 if codec == "h264" else unit[0] >> 1 < 32)
        if is_slice:
            yield unit.rstrip(b"\0")


def _length_prefixed(packet: bytes) -> Iterator[bytes]:
    end = 0
    while (start := end + 4) < len(packet):
        end = start + int.from_bytes(packet[start - 4 : start])
        yield packet[start:end]
