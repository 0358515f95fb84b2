"""Small real video files whose frames show their own number."""

from fractions import Fraction

import av
import numpy as np

from data.formats import read_labels
from data.video import Video

BITS = 8
QUIET = {"libx265": {"x265-params": "log-level=none:pools=none:keyint=10"}, "libsvtav1": {"preset": "12"}}


def numbered(number, size=(64, 64)):
    """Stripes that spell the number in binary."""
    bits = number >> (np.arange(size[0]) * BITS // size[0]) & 1
    return np.broadcast_to((40 + 170 * bits).astype(np.uint8)[None, :, None], (size[1], size[0], 3)).copy()


def number_of(pixels):
    columns = ((np.arange(BITS) + 0.5) * pixels.shape[1] / BITS).astype(int)
    return int((pixels[pixels.shape[0] // 2, columns, 0] > 128) @ (1 << np.arange(BITS)))


def encode(
    path, frames=30, codec="libx264", *, fps=30, pix_fmt="yuv420p", millis=None, prepare=None, **options
):
    """`frames` is a count or pictures; `millis` gives their timestamps; `muxer` holds container options."""
    frames = [numbered(n) for n in range(frames)] if isinstance(frames, int) else frames
    path.parent.mkdir(parents=True, exist_ok=True)
    with av.open(str(path), "w", container_options=options.pop("muxer", {})) as file:
        stream = file.add_stream(
            codec, fps, {"g": "10", "sc_threshold": "0", **QUIET.get(codec, {}), **options}
        )
        stream.height, stream.width = frames[0].shape[:2]
        stream.pix_fmt, stream.codec_context.thread_count = pix_fmt, 1
        if millis is not None:
            stream.codec_context.time_base = Fraction(1, 1000)
        if prepare:
            prepare(stream)
        for number, pixels in enumerate(frames):
            picture = av.VideoFrame.from_ndarray(pixels, "rgb24")
            picture.pts = number if millis is None else int(millis[number])
            file.mux(stream.encode(picture))
        file.mux(stream.encode(None))
    return path


def remux(source, path, skip_packets=0, shift_frames=0):
    """Stream copy. Frames that the shift puts before zero are kept in the file but not shown."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with av.open(str(source)) as old, av.open(str(path), "w") as new:
        stream = old.streams.video[0]
        copy = new.add_stream_from_template(stream)
        shift = int(shift_frames / stream.average_rate / stream.time_base)
        for packet in [packet for packet in old.demux(stream) if packet.size][skip_packets:]:
            packet.pts, packet.dts, packet.stream = packet.pts - shift, packet.dts - shift, copy
            new.mux(packet)
    return path


def write_images(folder, names, size=(64, 64), first=0):
    folder.mkdir(parents=True, exist_ok=True)
    for number, name in enumerate(names, first):
        is_png = name.lower().endswith(".png")
        encoder = av.CodecContext.create("png" if is_png else "mjpeg", "w")
        encoder.width, encoder.height = size
        encoder.pix_fmt, encoder.time_base = "rgb24" if is_png else "yuvj420p", Fraction(1, 30)
        packets = encoder.encode(av.VideoFrame.from_ndarray(numbered(number, size), "rgb24"))
        (folder / name).write_bytes(bytes((packets + encoder.encode(None))[0]))
    return folder


def read_text(path, text, video: Video):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, "utf-8", newline="")
    return read_labels(path, video)
