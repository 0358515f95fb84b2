import csv
import json
import os
import re
import threading
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
import pytest

from data.formats import read_labels, write_labels
from data.geometry import rescale
from data.track import Track
from data.video import Video
from pipelines.cli import main
from students.tracker import CARD_KEY
from teachers.weights import read_card
from tests.data.clips import encode
from tests.dots import PICTURE_SIZES, SIZE, dot_clip, dot_frames

MODELS = ["student", "teacher"]


def call(*arguments):
    return main([str(argument) for argument in arguments])


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("frames", [1, 7, 37])
def test_one_row_a_frame(trained, tmp_path, model, frames):
    clip, _ = dot_clip(tmp_path / "clip.mp4", (160, 90), frames)
    assert (
        call("track", clip.video, "--model", getattr(trained.files, model), "--out", tmp_path / "out.csv")
        == 0
    )
    header, *rows = csv.reader((tmp_path / "out.csv").read_text().splitlines())
    assert header[:4] == ["Frame", "Visibility", "X", "Y"]
    assert [int(row[0]) for row in rows] == list(range(frames))


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("size", PICTURE_SIZES)
def test_no_shift_in_time_or_position_from_labels_to_output(trained, tmp_path, model, size):
    clip, truth = dot_clip(tmp_path / "clip.mp4", size, 60, seed=9)
    call("track", clip.video, "--model", getattr(trained.files, model), "--out", tmp_path / "out.parquet")
    track = Track.load(tmp_path / "out.parquet")
    error = (rescale(track.xy, size, SIZE) - rescale(truth.xy, size, SIZE))[track.has_ball]
    assert len(error) > 50
    assert np.abs(np.median(error, axis=0)).max() < 0.15
    assert np.median(np.linalg.norm(error, axis=1)) < 0.5
    np.testing.assert_allclose(track.time, truth.time, atol=1e-3)
    assert not track.is_truth.any()


def test_refine_refuses_a_leading_end_student(trained, tmp_path, capsys, caplog):
    clip, _ = dot_clip(tmp_path / "clip.mp4", (160, 90), 9)
    model = onnx.load(trained.files.student)
    onnx.helper.set_model_props(model, {CARD_KEY: replace(trained.card, streak="leading").to_json()})
    onnx.save(model, leading := tmp_path / "leading.onnx")
    options = [clip.video, "--out", tmp_path / "o.csv", "--refine", "--model"]
    assert call("track", *options, leading) == 1 and not (tmp_path / "o.csv").exists()
    assert "leading end" in capsys.readouterr().err + caplog.text
    assert call("track", *options, trained.files.student) == 0


def test_overlay_has_every_frame(trained, tmp_path):
    clip, _ = dot_clip(tmp_path / "clip.mp4", (160, 90), 9)
    options = ["--model", trained.files.student, "--out", tmp_path / "o.csv", "--overlay"]
    assert call("track", clip.video, *options, tmp_path / "o.mp4") == 0
    assert len(Video(tmp_path / "o.mp4")) == 9
    assert call("track", clip.video, *options, clip.video) == 1


def test_a_persons_labels_are_never_overwritten(trained, tmp_path, capsys):
    clip, truth = dot_clip(tmp_path / "clip.mp4", (160, 90), 9)
    write_labels(truth, labels := tmp_path / "clip.csv")
    before = labels.read_bytes()
    assert call("track", clip.video, "--model", trained.files.student, "--out", labels) == 1
    assert "clip.csv: exists and may hold a person's labels" in capsys.readouterr().err
    assert labels.read_bytes() == before


@pytest.mark.parametrize(("content", "cause"), [(None, "no such file"), (0, "empty"), (0.6, "cut off")])
def test_a_bad_video_is_named_and_leaves_no_output(trained, tmp_path, capsys, content, cause):
    whole = dot_clip(tmp_path / "whole.mp4", (160, 90), 30)[0].video
    if content is not None:
        data = Path(whole).read_bytes()
        (tmp_path / "bad.mp4").write_bytes(data[: int(len(data) * content)])
    assert (
        call("track", tmp_path / "bad.mp4", "--model", trained.files.student, "--out", tmp_path / "o.csv")
        == 1
    )
    message = capsys.readouterr().err
    assert "bad.mp4" in message and cause in message
    assert not (tmp_path / "o.csv").exists()


def test_convert_then_score(tmp_path, capsys):
    clip, truth = dot_clip(tmp_path / "clip.mp4", (256, 144), 10, absent=[9])
    write_labels(truth, tmp_path / "truth.csv")
    assert call("convert", tmp_path / "truth.csv", "--video", clip.video, "--out", tmp_path / "copy.xml") == 0
    moved = read_labels(tmp_path / "copy.xml", Video(clip.video))
    moved.xy[:3, 0] += 3
    moved.save(tmp_path / "moved.parquet")
    for options, f1 in (([], 6 / 9), (["--space", "source"], 1), (["--tolerance", "7"], 1)):
        call(
            "score",
            tmp_path / "moved.parquet",
            tmp_path / "truth.csv",
            "--video",
            clip.video,
            "--json",
            *options,
        )
        assert json.loads(capsys.readouterr().out)["f1"] == pytest.approx(f1)


def test_init_overwrites_nothing(tmp_path, capsys):
    (tmp_path / "params.yaml").write_text("mine")
    assert call("init", tmp_path) == 1
    assert "params.yaml: exists already" in capsys.readouterr().err
    assert (tmp_path / "params.yaml").read_text() == "mine"


def test_a_live_source_is_followed_and_its_dropped_frames_are_counted(trained, tmp_path, capsys):
    recording = encode(tmp_path / "recording.ts", dot_frames(SIZE, 40)[0])
    os.mkfifo(pipe := tmp_path / "live")
    threading.Thread(target=pipe.write_bytes, args=[recording.read_bytes()], daemon=True).start()
    assert call("track", pipe, "--model", trained.files.student, "--out", tmp_path / "o.parquet") == 0
    tracked, dropped = map(
        int, re.search(r"tracked (\d+) frames and dropped (\d+)", capsys.readouterr().err).groups()
    )
    assert (tracked, tracked + dropped) == (len(Track.load(tmp_path / "o.parquet")), 40)


def test_a_command_can_be_repeated_over_its_own_output(trained, tmp_path):
    clip, truth = dot_clip(tmp_path / "clip.mp4", SIZE, 5)
    write_labels(truth, tmp_path / "truth.csv")
    for _ in range(2):
        assert call("track", clip.video, "--model", trained.files.student, "--out", tmp_path / "o.csv") == 0
        assert (
            call("convert", tmp_path / "truth.csv", "--video", clip.video, "--out", tmp_path / "t.parquet")
            == 0
        )
    assert call("convert", tmp_path / "o.csv", "--video", clip.video, "--out", tmp_path / "t.parquet") == 1


def test_importing_weights_takes_the_cards_fields(trained, tmp_path):
    options = [
        "--arch",
        "scout",
        "--out",
        tmp_path / "t.safetensors",
        "--sport",
        "padel",
        "--trained-on",
        "a set",
    ]
    assert call("import-weights", trained.files.teacher, *options) == 0
    card = read_card(tmp_path / "t.safetensors")
    assert (card.sport, card.trained_on) == ("padel", ["a set"])
