import os
import socket
import threading

import pytest

from data.errors import InputError
from data.live import LiveSource, is_live
from tests.data.clips import encode, number_of


@pytest.fixture
def stream(tmp_path):
    return encode(tmp_path / "a.ts", 90, bf="0").read_bytes()


def serve(data, hold=None):
    """Send bytes to the first caller on loopback, and hang up once `hold` is set."""
    server = socket.create_server(("127.0.0.1", 0))

    def send():
        with server, server.accept()[0] as connection:
            connection.sendall(data)
            if hold:
                hold.wait(10)

    threading.Thread(target=send, daemon=True).start()
    return f"tcp://127.0.0.1:{server.getsockname()[1]}"


def test_a_slow_consumer_gets_the_newest_frame_and_a_count(tmp_path, stream):
    pipe = tmp_path / "pipe"
    os.mkfifo(pipe)
    threading.Thread(target=pipe.write_bytes, args=[stream], daemon=True).start()
    assert is_live(str(pipe))
    source = LiveSource(str(pipe))
    assert (source.size, source.fps) == ((64, 64), 30)
    frames = source.frames((32, 16), "grey")
    assert next(frames).pixels.shape == (16, 32, 1)
    with source._changed:
        source._changed.wait_for(lambda: source._ended, 10)
    (last,) = frames
    assert (number_of(last.pixels), source.dropped) == (89, 88)
    assert last.time == pytest.approx(89 / 30)


def test_every_frame_is_yielded_or_counted_from_the_first_key_frame_on(stream):
    source = LiveSource(serve(stream[5 * 188 :]))
    for yielded, frame in enumerate(source.frames()):
        assert number_of(frame.pixels) == 10 + yielded + source.dropped
    assert number_of(frame.pixels) == 89


def test_a_stream_that_falls_silent_is_an_error(stream):
    hold = threading.Event()
    with pytest.raises(InputError, match="sent nothing"):
        list(LiveSource(serve(stream, hold), timeout_s=0.3).frames())
    hold.set()


def test_errors_keep_passwords_out():
    with pytest.raises(InputError) as error:
        LiveSource(serve(b"no video").replace("://", "://me:secret@"))
    assert "127.0.0.1" in str(error.value) and "secret" not in str(error.value)


def test_recordings_are_not_live(tmp_path):
    assert all(map(is_live, ["0", "rtsp://127.0.0.1/court", "video=Webcam"]))
    assert not any(map(is_live, [str(tmp_path), "missing.mp4"]))
