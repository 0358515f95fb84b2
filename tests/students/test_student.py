import re
import subprocess
import sys
from copy import deepcopy
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import onnx
import pytest
import torch

from data.errors import InputError
from data.scoring import Tolerance
from data.shots import Shot
from data.simulator import simulate_clip
from data.track import State
from data.video import Frame
from heatmaps.losses import LOSSES
from pipelines.training.lessons import to_pictures
from students.export import to_onnx
from students.readout import READOUTS
from students.refine import refined
from students.step import Step
from students.torch_tracker import TorchTracker
from students.tracker import Tracker
from students.tuning import Stretch, tune_threshold
from tests.dots import CPU, SIZE, dot_clip, dot_frames

ROOT = Path(__file__).parents[2]


def grey_dots(frames, seed=7, absent=()):
    pictures, truth = dot_frames(SIZE, frames, seed, absent)
    return [np.ascontiguousarray(picture[..., :1]) for picture in pictures], truth


def answers(tracker, frames, fps=None):
    tracker.reset(fps)
    return np.array([tracker.step(frame) for frame in frames])


def test_later_frames_cannot_change_earlier_answers(trained):
    frames, _ = grey_dots(30)
    other, _ = grey_dots(30, seed=8)
    tracker = Tracker(trained.files.student)
    first, second = (
        tracker.track_frames((Frame(i / 30, pixels) for i, pixels in enumerate(clip)), SIZE)
        for clip in (frames, frames[:18] + other[18:])
    )
    np.testing.assert_array_equal(first.xy[:18], second.xy[:18])
    np.testing.assert_array_equal(first.confidence[:18], second.confidence[:18])
    assert not np.allclose(first.xy[18:], second.xy[18:], equal_nan=True)


def test_onnx_and_pytorch_agree(trained):
    frames, _ = grey_dots(40, absent=range(20, 26))
    exported = answers(Tracker(trained.files.student), frames)
    in_torch = TorchTracker(Step(trained.student, trained.card.recipe, SIZE), 0.0, CPU)
    expected = np.array([in_torch.step(frame[..., 0]) for frame in frames])
    seen = expected[:, 2] > 0.5
    assert 25 < seen.sum() < 40
    np.testing.assert_allclose(exported[:, 2], expected[:, 2], atol=1e-3)
    np.testing.assert_allclose(exported[seen, :2], expected[seen, :2], atol=1e-2)
    assert np.isnan(exported[~seen, :2]).all()


def test_streaming_sees_what_training_saw(trained):
    frames, truth = grey_dots(20)
    shot = Shot(0, np.stack(frames), range(20), False)
    window = np.concatenate([shot.background("running")[-1:], shot.frames[-4:]])
    with torch.no_grad():
        peaks = trained.student.peaks(to_pictures(window[None], CPU), LOSSES["softmax"], 1)
    streamed = answers(Tracker(trained.files.student), frames)[-1, :2]
    np.testing.assert_allclose(streamed, peaks.xy_NK2[0, 0], atol=0.1)
    np.testing.assert_allclose(streamed, truth.xy[-1], atol=1)


def test_a_ball_in_flight_is_found_before_the_history_has_filled(trained):
    for seed in range(5):
        frames, truth = grey_dots(3, seed)
        np.testing.assert_allclose(
            answers(Tracker(trained.files.student), frames)[1:, :2], truth.xy[1:], atol=1.5
        )


def test_the_search_has_a_say_in_the_confidence(trained):
    frames, _ = grey_dots(8)
    doubting = deepcopy(trained.student)
    doubting.search[-1].bias.data -= 40

    def last_answer(student):
        tracker = TorchTracker(Step(student, trained.card.recipe, SIZE), 0.0, CPU)
        return [tracker.step(frame[..., 0]) for frame in frames][-1]

    assert last_answer(doubting)[2] < 0.5 < last_answer(trained.student)[2]


def test_it_says_no_ball(trained):
    frames, truth = grey_dots(40, absent=range(15, 30))
    found = ~np.isnan(answers(Tracker(trained.files.student), frames)[:, 0])
    assert (found == truth.has_ball).mean() > 0.9


def test_the_file_scales_and_greys_any_frame_itself(trained):
    pictures, truth = dot_frames((400, 226), 20, seed=7)
    error = answers(Tracker(trained.files.student), pictures)[4:, :2] - truth.xy[4:]
    assert np.abs(error.mean(0)).max() < 1


def test_a_higher_frame_rate_is_tracked_at_the_pace_of_training(trained):
    frames, _ = grey_dots(16)
    tracker = Tracker(trained.files.student)
    fourfold = answers(tracker, [frame for frame in frames for _ in range(4)], fps=120)
    np.testing.assert_array_equal(fourfold[2::4], answers(tracker, frames, fps=30))


def test_a_much_lower_frame_rate_is_reported(trained, caplog):
    Tracker(trained.files.student).reset(fps=8)
    assert "learnt at 30 fps" in caplog.text


def test_the_documented_lines_run_it_without_our_packages(trained, tmp_path):
    (code,) = [
        c
        for c in re.findall(r"```python\n(.*?)```", (ROOT / "docs/deploying.md").read_text(), re.S)
        if "onnxruntime" in c
    ]
    assert len([line for line in code.splitlines() if line]) <= 10
    _, truth = dot_clip(tmp_path / "match.mp4", (320, 180), 12, seed=7)
    (tmp_path / "student.onnx").write_bytes(trained.files.student.read_bytes())
    barred = "import sys; sys.modules.update(dict.fromkeys(['data', 'students', 'heatmaps', 'torch']))\n"
    printed = subprocess.run(
        [sys.executable, "-c", barred + code], cwd=tmp_path, check=True, capture_output=True, text=True
    )
    np.testing.assert_allclose(
        [float(word) for word in printed.stdout.splitlines()[-1].split()[:2]], truth.xy[-1], atol=3
    )


def test_the_file_is_valid_and_names_no_local_path(trained):
    onnx.checker.check_model(str(trained.files.student))
    assert b".py" not in trained.files.student.read_bytes()


def test_blur_comes_out_in_the_frames_own_pixels(trained):
    student = deepcopy(trained.student)
    angle, half_length = np.radians(30), 5.0
    with torch.no_grad():
        student.blur.weight.zero_()
        student.blur.bias.copy_(torch.tensor([np.cos(2 * angle), np.sin(2 * angle)]) * half_length / 4)
    model = to_onnx(student, replace(trained.card, predicts_blur=True))
    pictures, _ = dot_frames((256, 96), 8, seed=7)
    x, y = 2 * half_length * np.cos(angle), half_length * np.sin(angle)
    blur = answers(Tracker(model.SerializeToString()), pictures)[-1, 3:5]
    np.testing.assert_allclose(blur, [np.hypot(x, y), np.degrees(np.arctan2(y, x))], rtol=1e-3)


@pytest.mark.parametrize("name", READOUTS)
@pytest.mark.parametrize("normalised", [True, False])
def test_readouts_find_the_centre(name, normalised):
    y, x = torch.meshgrid(torch.arange(40.0), torch.arange(40.0), indexing="ij")
    logits = 1 - ((x - 12.5) ** 2 + (y - 30) ** 2) / 2
    xy, logit = READOUTS[name](logits[None], normalised)
    np.testing.assert_allclose(xy[0], (12.5, 30), atol=0.01)
    assert logit.item() == pytest.approx(1 + np.log(2 * np.pi) if normalised else 0.875, abs=0.01)


def flying_blind(trained):
    """A student whose follower trusts a coasting track, as one does that has learnt from hidden balls."""
    student = deepcopy(trained.student)
    student.follower.labelled.bias.data[:] = 3
    student.follower.fate.bias.data[:] = torch.tensor([-3.0, 0.0])
    return Tracker(to_onnx(student, replace(trained.card, predicts_blur=True)).SerializeToString())


def test_a_predicted_position_is_marked_hidden_and_stays_in_the_region(trained):
    frames, _ = grey_dots(40, absent=range(12, 40))
    tracker, clip = flying_blind(trained), [Frame(0, f) for f in frames]
    track = tracker.track_frames(clip, SIZE)
    assert (track.state[2:12] == State.VISIBLE).all() and (track.state[12:15] == State.HIDDEN).all()
    assert np.isnan(track.half_length[12:]).all() and not np.isnan(track.half_length[2:12]).any()
    np.testing.assert_allclose(track.xy[12], grey_dots(13)[1].xy[12], atol=2)

    corners = track.xy[2:12].min(0) - 5, track.xy[2:12].max(0) + 5
    (left, top), (right, bottom) = (np.divide(corner, SIZE).clip(0, 1) for corner in corners)
    fenced = tracker.track_frames(
        clip, SIZE, 30, [(left, top), (right, top), (right, bottom), (left, bottom)]
    )

    def far_outside(xy):
        return ((xy < corners[0] - 5) | (xy > corners[1] + 5)).any()

    assert far_outside(track.xy[12:]) and not far_outside(fenced.xy)


def test_without_linking_each_frame_stands_alone(trained):
    frames, truth = grey_dots(20, absent=range(12, 20))
    step = Step(trained.student, replace(trained.card.recipe, linker="best"), SIZE)
    tracker = TorchTracker(step, 0.0, CPU)
    found = np.array([tracker.step(frame[..., 0]) for frame in frames])
    np.testing.assert_allclose(found[4:12, :2], truth.xy[4:12], atol=1)
    assert (found[4:12, 2] > 0.5).all() and (found[16:, 2] < 0.5).all() and not found[:, 5].any()


def test_another_file_is_refused_by_name(tmp_path):
    (path := tmp_path / "notes.onnx").write_text("hello")
    with pytest.raises(InputError, match=r"notes\.onnx: not a balldistill student"):
        Tracker(path)


def test_no_ball_is_reported_outside_the_region(trained):
    frames, truth = grey_dots(60)
    left_half = [(0, 0), (0.5, 0), (0.5, 1), (0, 1)]
    track = Tracker(trained.files.student).track_frames((Frame(0, f) for f in frames), SIZE, 30, left_half)
    left, right = truth.xy[:, 0] < 60, truth.xy[:, 0] > 68
    assert min(left.sum(), right.sum()) > 15
    assert (
        track.has_ball[left].mean() > 0.9
        and not (track.xy[:, 0] > 64).any()
        and not track.has_ball[right].any()
    )


def test_tuning_moves_the_threshold_to_a_timid_students_answers(trained):
    frames, truth = grey_dots(60, absent=range(20, 40))
    timid = deepcopy(trained.student)
    for head in (timid.heatmap[0], timid.search[-1]):
        head.bias.data -= 7
    step, stretches = Step(timid, trained.card.recipe, SIZE), [Stretch([Frame(0, f) for f in frames], truth)]
    usual, tuned = (tune_threshold(step, stretches, Tolerance(2, SIZE), free, True) for free in (False, True))
    assert usual[0] == 0 and tuned[0] < 0 and tuned[1] > max(usual[1], 0.9)


def test_refining_at_source_resolution_tightens_the_position():
    size = (1280, 720)
    pictures, truth = simulate_clip(3, 0, 40, size, idle_share=0)
    rough = truth[:]
    rough.xy += np.random.default_rng(0).normal(0, 1.5, rough.xy.shape)
    grey = (Frame(0, cv2.cvtColor(picture, cv2.COLOR_RGB2GRAY)[..., None]) for picture in pictures)
    before, after = (np.linalg.norm(track.xy - truth.xy, axis=1) for track in (rough, refined(rough, grey)))
    assert np.nanmedian(after) < 0.5 * np.nanmedian(before)
    np.testing.assert_array_equal(np.isnan(after), np.isnan(before))
