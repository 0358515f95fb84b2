import pickle
import struct
import threading
from fractions import Fraction
from itertools import count

import av
import numpy as np
import pytest

from data.errors import InputError
from data.geometry import rescale
from data.video import Video, prefetch, write_video
from tests.data.clips import encode, number_of, numbered, remux, write_images


def assert_frames(path, numbers, times):
    """The same frames and times without the index, with it, and from every start."""
    video = Video(path)
    streamed = list(video.frames(threads=2))
    assert [number_of(frame.pixels) for frame in streamed] == list(numbers)
    assert [frame.time for frame in streamed] == video.times.tolist()
    np.testing.assert_allclose(video.times, times, atol=1e-3)
    for start in range(len(video) + 1):
        part = list(video.frames(start=start, stop=start + 3))
        assert [frame.time for frame in part] == video.times[start : start + 3].tolist()
        assert all(np.array_equal(a.pixels, b.pixels) for a, b in zip(part, streamed[start:], strict=False))


@pytest.mark.parametrize(
    ("name", "codec", "options"),
    [
        ("a.mp4", "libx264", {}),
        ("open_gop.mp4", "libx264", {"x264-params": "open-gop=1:b-adapt=0"}),
        ("fragments.mp4", "libx264", {"muxer": {"movflags": "frag_keyframe+empty_moov"}}),
        ("interlaced.mp4", "libx264", {"flags": "+ildct"}),
        ("a.MOV", "libx264", {"fps": 240}),
        ("決勝 set 1: 100%d.mkv", "libx264", {"fps": 24}),
        ("a.ts", "libx264", {"fps": 50}),
        ("a.m2ts", "libx264", {}),
        ("a.avi", "libx264", {}),
        ("b_frames.avi", "mpeg4", {"bf": "2", "sc_threshold": "1000000000"}),
        ("mpeg4.avi", "mpeg4", {}),
        ("mjpeg.avi", "mjpeg", {"pix_fmt": "yuvj420p"}),
        ("mpeg2.ts", "mpeg2video", {"bf": "2"}),
        ("hevc.mp4", "libx265", {}),
        ("hevc.ts", "libx265", {}),
        ("hevc_10bit.mkv", "libx265", {"pix_fmt": "yuv420p10le"}),
        ("h264_10bit.mp4", "libx264", {"pix_fmt": "yuv420p10le", "fps": 120}),
        ("vp9.webm", "libvpx-vp9", {"cpu-used": "8"}),
        ("av1.mp4", "libsvtav1", {}),
    ],
)
def test_every_kind_of_file_is_frame_exact(tmp_path, name, codec, options):
    path = encode(tmp_path / name, 25, codec, **options)
    fps = options.get("fps", 30)
    assert_frames(path, range(25), np.arange(25) / fps)
    assert Video(path).fps == pytest.approx(fps, rel=0.01)


@pytest.mark.parametrize("suffix", ["mp4", "mkv", "ts"])
def test_variable_frame_rate_keeps_true_times(tmp_path, suffix):
    millis = 500 + np.cumsum(np.random.default_rng(0).choice([8, 17, 33, 90], 30))
    path = encode(tmp_path / f"a.{suffix}", millis=millis)
    assert_frames(path, range(30), (millis - millis[0]) / 1000)


@pytest.mark.parametrize("frames", [1, 2, 7])
def test_short_clips(tmp_path, frames):
    assert_frames(encode(tmp_path / "a.mp4", frames), range(frames), np.arange(frames) / 30)


@pytest.mark.parametrize(
    ("name", "cut", "first"),
    [
        pytest.param("cut.mp4", {"shift_frames": 4}, 4, id="edit list, so the header counts too many"),
        pytest.param("cut.mkv", {"skip_packets": 3}, 10, id="starts between key frames"),
        pytest.param("cut.mp4", {"skip_packets": 3}, 10, id="starts between key frames, MP4"),
    ],
)
def test_a_stream_copy_cut_gives_the_frames_that_decode(tmp_path, name, cut, first):
    path = remux(encode(tmp_path / "a.mp4"), tmp_path / name, **cut)
    assert_frames(path, range(first, 30), np.arange(30 - first) / 30)


def test_a_wrong_count_in_the_header_is_ignored(tmp_path):
    path = encode(tmp_path / "a.avi", 12, "mpeg4")
    data = bytearray(path.read_bytes())
    for chunk, offset in ((b"avih", 24), (b"strh", 40)):
        struct.pack_into("<I", data, data.index(chunk) + offset, 99)
    path.write_bytes(data)
    assert_frames(path, range(12), np.arange(12) / 30)


def test_joined_streams_whose_timestamps_restart(tmp_path):
    parts = [
        encode(tmp_path / "a.ts", [numbered(n + first) for n in range(12)]).read_bytes() for first in (0, 12)
    ]
    (tmp_path / "a.ts").write_bytes(b"".join(parts))
    assert_frames(tmp_path / "a.ts", range(24), np.arange(24) / 30)


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.ts", "a.avi"])
def test_a_late_start_does_not_decode_from_the_first_frame(tmp_path, name):
    video = Video(encode(tmp_path / name, 60))
    len(video)
    video._source._from_first = None
    assert [number_of(next(video.frames(start=start)).pixels) for start in range(10, 60)] == list(
        range(10, 60)
    )


def test_reading_from_the_first_frame_needs_no_index(tmp_path):
    video = Video(encode(tmp_path / "a.mp4"))
    assert len(list(video.frames())) == 30
    assert "_index" not in vars(video._source)
    assert len(pickle.loads(pickle.dumps(video))) == 30


def test_images_come_in_numeric_order(tmp_path):
    folder = write_images(tmp_path / "clip", ["img_1.png", "img_2.JPG", "img_10.png", "img_100.jpeg"])
    (folder / "._img_1.png").write_text("a Mac's notes")
    assert_frames(folder, range(4), np.arange(4) / 30)


def spot(size, xy):
    y, x = np.mgrid[: size[1], : size[0]]
    glow = 220 * np.exp(-((x - xy[0]) ** 2 + (y - xy[1]) ** 2) / (2 * (max(size) / 40) ** 2))
    return np.repeat(glow.round().astype(np.uint8)[..., None], 3, axis=2)


def centroid(pixels):
    weight = np.maximum(pixels.mean(axis=2) - 10, 0)
    y, x = np.indices(weight.shape)
    return np.array([(weight * x).sum(), (weight * y).sum()]) / weight.sum()


@pytest.mark.parametrize("colour", ["rgb", "grey"])
@pytest.mark.parametrize("source", [(320, 180), (180, 320), (320, 240), (211, 157)])
def test_scaling_moves_nothing(tmp_path, source, colour):
    xy = np.array([70.3, 50.6])
    video = Video(encode(tmp_path / "a.mkv", [spot(source, xy)], "ffv1"))
    assert video.size == source
    for size in (source, (128, 72), (77, 51), (512, 288)):
        pixels = next(video.frames(size, colour)).pixels
        assert pixels.shape == (size[1], size[0], 3 if colour == "rgb" else 1)
        assert pixels.dtype == np.uint8 and pixels.flags.c_contiguous
        np.testing.assert_allclose(centroid(pixels), rescale(xy, source, size), atol=0.06)


def test_a_small_ball_survives_shrinking_from_4k(tmp_path):
    pixels = np.zeros((2160, 3840, 3), np.uint8)
    pixels[1001:1005, 2001:2005] = 255
    video = Video(encode(tmp_path / "a.mp4", [pixels], preset="ultrafast", qp="0"))
    small = next(video.frames((480, 270), "grey")).pixels
    assert video.size == (3840, 2160)
    assert small.sum() == pytest.approx(255 * 16 / 64, rel=0.1)


@pytest.mark.parametrize(
    ("codec", "pix_fmt"), [("libx264", "yuv420p"), ("libx264", "yuv420p10le"), ("mjpeg", "yuvj420p")]
)
def test_grey_is_full_range(tmp_path, codec, pix_fmt):
    levels = [0, 128, 255]
    frames = [np.full((32, 32, 3), level, np.uint8) for level in levels]
    video = Video(encode(tmp_path / "a.mkv", frames, codec, pix_fmt=pix_fmt))
    for size in (None, (16, 16)):
        np.testing.assert_allclose([f.pixels.mean() for f in video.frames(size, "grey")], levels, atol=2)


@pytest.mark.parametrize("mirrored", [False, True])
@pytest.mark.parametrize("turns", range(4))
def test_a_rotation_tag_is_applied(tmp_path, turns, mirrored):
    stored = spot((96, 64), (20, 12))
    tag = lambda stream: stream.set_display_rotation(90 * turns, hflip=mirrored)  # noqa: E731
    video = Video(encode(tmp_path / "a.mov", [stored], prepare=tag, qp="0"))
    shown = np.rot90(stored, turns)[:, :: -1 if mirrored else 1]
    assert video.size == shown.shape[1::-1]
    np.testing.assert_allclose(next(video.frames()).pixels, shown, atol=3)
    half = next(video.frames((40, 30), "grey")).pixels
    np.testing.assert_allclose(centroid(half), rescale(centroid(shown), video.size, (40, 30)), atol=0.1)


def test_a_photo_is_turned_by_its_exif_tag(tmp_path):
    image = write_images(tmp_path, ["0.jpg"], (64, 32), first=1) / "0.jpg"
    exif = b"Exif\0\0II*\0" + struct.pack("<IHHHIII", 8, 1, 0x112, 3, 1, 6, 0)
    image.write_bytes(b"\xff\xd8\xff\xe1" + struct.pack(">H", len(exif) + 2) + exif + image.read_bytes()[2:])
    pixels = next(Video(tmp_path).frames()).pixels
    np.testing.assert_allclose(pixels, np.rot90(numbered(1, (64, 32)), -1), atol=6)


def test_wide_pixels_are_made_square(tmp_path):
    def widen(stream):
        stream.codec_context.sample_aspect_ratio = Fraction(3, 2)

    video = Video(encode(tmp_path / "a.mp4", 2, prepare=widen))
    assert video.size == (96, 64)
    assert next(video.frames()).pixels.shape == (64, 96, 3)


def noise(frames):
    return list(np.random.default_rng(0).integers(0, 256, (frames, 64, 64, 3), np.uint8))


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("a.mp4", {}),
        ("faststart.mp4", {"muxer": {"movflags": "faststart"}}),
        ("fragments.mp4", {"muxer": {"movflags": "frag_keyframe+empty_moov"}}),
        ("a.mkv", {}),
        ("a.avi", {}),
        ("a.ts", {}),
    ],
)
@pytest.mark.parametrize("share", [0.3, 0.6, 0.9])
def test_a_cut_off_file_is_refused_as_it_opens(tmp_path, name, options, share):
    path = encode(tmp_path / name, noise(20), **options)
    path.write_bytes(path.read_bytes()[: int(share * path.stat().st_size) | 1])
    with pytest.raises(InputError, match=f"{name}: .*cut off"):
        Video(path)


def test_a_transport_stream_cut_between_its_packets_is_refused(tmp_path):
    path = encode(tmp_path / "a.ts", noise(15))
    path.write_bytes(path.read_bytes()[: -3 * 188])
    for use in (len, lambda video: list(video.frames())):
        with pytest.raises(InputError, match="cut off"):
            use(Video(path))


@pytest.mark.parametrize("threads", [1, 2])
@pytest.mark.parametrize("name", ["a.mp4", "a.mkv"])
def test_damage_in_the_middle_is_refused(tmp_path, name, threads):
    path = encode(tmp_path / name, noise(30))
    data = bytearray(path.read_bytes())
    middle = len(data) // 2
    data[middle : middle + 5000] = bytes(5000)
    path.write_bytes(data)
    with pytest.raises(InputError, match=f"{name}: .*damaged"):
        list(Video(path).frames(threads=threads))


def test_a_frame_that_the_decoder_passes_over_in_silence_is_noticed(tmp_path):
    path = encode(tmp_path / "a.mp4", 12, "libx265", bf="0")
    with av.open(str(path)) as file:
        last = [packet.pos for packet in file.demux() if packet.size][-1]
    data = bytearray(path.read_bytes())
    data[last + 4] = 41 << 1  # a reserved kind of unit
    path.write_bytes(data)
    indexed = Video(path)
    assert len(indexed) == 12
    for video in (Video(path), indexed):
        with pytest.raises(InputError, match="damaged"):
            list(video.frames())


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (None, "no such file"),
        (b"", "empty"),
        (b"some text" * 99, "not a video"),
        pytest.param(b"ffconcat version 1.0\nfile b.mp4\n", "not a video", id="playlist"),
    ],
)
def test_what_is_no_video_is_refused(tmp_path, content, cause):
    encode(tmp_path / "b.mp4", 2)
    if content is not None:
        (tmp_path / "a.mp4").write_bytes(content)
    with pytest.raises(InputError, match=f"a.mp4: .*{cause}"):
        Video(tmp_path / "a.mp4")


def test_a_picture_past_the_limit_is_refused(tmp_path):
    with pytest.raises(InputError, match="8200x16 is past the limit"):
        Video(encode(tmp_path / "a.mkv", [np.zeros((16, 8200, 3), np.uint8)], "ffv1"))


def test_bad_images_are_named(tmp_path):
    with pytest.raises(InputError, match="no images"):
        Video(tmp_path)
    write_images(tmp_path, ["0.jpg"])
    write_images(tmp_path, ["1.jpg"], (32, 32))
    with pytest.raises(InputError, match=r"1.jpg: its size \(32, 32\)"):
        list(Video(tmp_path).frames())
    (tmp_path / "1.jpg").write_bytes((tmp_path / "0.jpg").read_bytes()[:-40])
    with pytest.raises(InputError, match=r"1.jpg: .*cut off"):
        list(Video(tmp_path).frames())


def test_written_video_is_repeatable_and_true_in_colour(tmp_path):
    colours = [(255, 128, 0), (20, 200, 90), (0, 0, 0), (255, 255, 255)]
    frames = [np.full((33, 47, 3), colour, np.uint8) for colour in colours]
    frames += [pixels[:33, :47] for pixels in noise(20)]
    for name in ("a.mp4", "b.mp4"):
        write_video(tmp_path / name, iter(frames), 30000 / 1001)
    data = (tmp_path / "a.mp4").read_bytes()
    assert data == (tmp_path / "b.mp4").read_bytes()
    assert data.index(b"moov") < data.index(b"mdat")
    with av.open(str(tmp_path / "a.mp4")) as file:
        assert (file.streams[0].name, file.streams[0].format.name) == ("h264", "yuv420p")
    video = Video(tmp_path / "a.mp4")
    assert (video.size, len(video), video.fps) == ((48, 34), 24, 30000 / 1001)
    np.testing.assert_allclose([frame.pixels[9, 9] for frame in video.frames(stop=4)], colours, atol=3)


def failing(items):
    yield from items
    raise KeyError("source failed")


def test_a_failed_write_leaves_nothing(tmp_path):
    with pytest.raises(KeyError):
        write_video(tmp_path / "a.mp4", failing(noise(3)), 30)
    assert not list(tmp_path.iterdir())


def test_prefetch_keeps_order_and_passes_errors_on():
    assert list(prefetch([None, 1, ValueError], 1)) == [None, 1, ValueError]
    received = []
    with pytest.raises(KeyError, match="source failed"):
        received.extend(prefetch(failing(range(9)), 2))
    assert received == list(range(9))


@pytest.mark.parametrize("depth", [1, 3])
def test_prefetch_is_bounded_and_stops_its_thread(depth):
    before, source = threading.active_count(), count()
    ahead = prefetch(source, depth)
    assert next(ahead) == 0
    ahead.close()
    assert threading.active_count() == before
    assert next(source) <= depth + 2
