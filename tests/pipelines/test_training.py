from copy import deepcopy
from dataclasses import replace

import numpy as np
import pytest
import torch

from data.corpus import Corpus
from data.sampling import Sampler
from data.storage import Place
from heatmaps.losses import LOSSES
from heatmaps.network import weights_hash
from heatmaps.recipe import Recipe
from pipelines.cluster import Compute
from pipelines.site import Site
from pipelines.training import survey
from pipelines.training.loop import Training
from pipelines.training.material import as_labelled, as_scenery, choose_pieces, decoded
from pipelines.training.schedule import Schedule
from students.network import Student
from students.step import Step
from students.torch_tracker import TorchTracker
from teachers.labeller import NetworkLabeller, Segment
from teachers.networks import NETWORKS
from teachers.tracks import teacher_track
from teachers.weights import Card, Teacher
from tests.dots import CPU, SIZE, STUDENT, corpus_of, dot_clip

SHORT = Schedule(steps=9, epochs=3, batch=4, crop=32, survey_frames=4)


def centroid(picture):
    light = (picture.astype(float) - 0.5 * (picture.max() + np.median(picture))).clip(0)
    y, x = np.indices(light.shape)
    return np.array([(light * x).sum(), (light * y).sum()]) / light.sum()


@pytest.mark.parametrize("clip", range(3))
@pytest.mark.parametrize("augment", [{}, {"blur": 1}, {"paste": 1}], ids=str)
def test_labels_stay_on_the_ball_in_every_frame_of_a_crop(trained, tmp_path, clip, augment):
    window = NETWORKS["tracknet_v3"].build(width=1, frames=4).window
    sampler = Sampler(corpus_of(trained.labelled[clip : clip + 1], tmp_path, window), 48, **augment)
    batch = sampler.batch(0, 0, range(80))
    inside = np.nonzero((np.abs(batch.xy - 24) < 16).all(2))
    errors = np.array(
        [centroid(batch.pictures[b, 1 + m, ..., 0]) - batch.xy[b, m] for b, m in zip(*inside, strict=True)]
    )
    assert len(errors) > 60
    assert np.abs(np.median(errors, axis=0)).max() < 0.08
    assert np.quantile(np.linalg.norm(errors, axis=1), 0.9) < 0.5


def test_occlusion_hides_the_ball_keeps_its_place_and_leaves_the_other_frames(trained, tmp_path):
    corpus = corpus_of(trained.labelled[:1], tmp_path, NETWORKS["totnet"].build(width=1).window)
    plain, hidden = (Sampler(corpus, 48, occlusion=share).batch(0, 0, range(40)) for share in (0, 1))
    np.testing.assert_array_equal(plain.xy, hidden.xy)
    inside = (np.abs(plain.xy[:, 0] - 24) < 18).all(1)
    assert (hidden.hiddenness[inside] == 2).all() and not plain.hiddenness.any()
    brightest = hidden.pictures[inside].max((2, 3, 4))
    assert (brightest[:, 2] < 140).mean() > 0.9 and (brightest[:, 1] > 160).mean() > 0.8


def test_unknown_frames_are_never_taught(trained, tmp_path):
    clip, truth = trained.labelled[0]
    sparse = truth.only(np.arange(len(truth)) % 5 == 0)
    window = NETWORKS["tracknet_v2"].build(width=1).window
    batch = Sampler(corpus_of([(clip, sparse)], tmp_path, window), 32).batch(0, 0, range(50))
    assert (batch.weight.sum(1) >= 1).all() and (batch.weight == 0).mean() > 0.5
    assert np.isnan(batch.xy[batch.weight == 0]).all()


def test_a_survey_favours_lone_labels_alone_and_takes_no_frame_twice(trained, tmp_path):
    (clip, truth), window = trained.labelled[0], Student().window
    (shot,) = corpus_of(
        [(clip, truth.only(~np.isin(np.arange(len(truth)), (9, 11))))], tmp_path, window
    ).shots
    shot.sampling_weight[[10, 20]] = 4
    corpus, rng = Corpus([shot], window), np.random.default_rng(0)
    drawn = np.bincount(np.concatenate([corpus.draw(corpus.rows, 6, rng) for _ in range(2000)]))
    assert drawn[[10, 20]] / drawn[30:].mean() == pytest.approx([4, 1], rel=0.2)
    assert sorted(corpus.draw(corpus.rows, 1000, rng)) == corpus.rows.tolist()


def test_a_heavier_frame_is_drawn_more_often(trained, tmp_path):
    corpus = corpus_of(trained.labelled[:1], tmp_path, Student().window)
    corpus.sampling_weight[10], corpus.hiddenness[10] = 61, 1
    drawn = Sampler(corpus, 32).batch(0, 0, range(400)).hiddenness.mean()
    assert drawn == pytest.approx(0.55 * 0.5, abs=0.07)


def test_the_frame_cache_keeps_to_its_budget_and_decodes_once(trained, tmp_path):
    site, window = Site(Place.of(tmp_path), tmp_path, Compute(frame_cache_gb=5.5e-3)), Student().window

    def on_disk(labelled):
        with decoded([choose_pieces(as_labelled(labelled), site, SIZE, window)], site, window) as (shots,):
            return len(shots), {path: path.stat().st_mtime_ns for path in tmp_path.rglob("*.npy")}

    count, written = on_disk(trained.labelled)
    assert count == 3 and sum(path.stat().st_size for path in written) < 5.5e6
    assert on_disk(trained.labelled) == (count, written)
    others = [dot_clip(tmp_path / f"{seed}.mp4", SIZE, 100, seed) for seed in (7, 8, 9)]
    count, written = on_disk(others)
    assert count == 2 and sum(path.stat().st_size for path in written) < 5.5e6


def test_resuming_gives_the_same_weights(trained, tmp_path):
    def start():
        torch.manual_seed(0)
        student = Student(**STUDENT)
        return Training(
            student,
            Recipe(hlsm=True),
            SHORT,
            corpus_of(trained.labelled, tmp_path, student.window),
            None,
            CPU,
        )

    whole, cut_off, resumed = start(), start(), start()
    list(whole.epochs())
    next(cut_off.epochs())
    torch.save(cut_off.state(), tmp_path / "state.pt")
    resumed.restore(torch.load(tmp_path / "state.pt", weights_only=True))
    assert [figures["step"] for figures in resumed.epochs()] == [6, 9]
    torch.testing.assert_close(resumed.network.state_dict(), whole.network.state_dict())


def test_hlsm_softens_the_badly_localised_samples_from_its_epoch_on(trained, tmp_path):
    corpus = corpus_of(trained.labelled[:1], tmp_path, trained.student.window)
    corpus.xy[20:30] += (3, 0)
    schedule = Schedule(steps=6, epochs=6, batch=16, crop=32, learning_rate=1e-9, survey_frames=0)
    training = Training(deepcopy(trained.student), Recipe(hlsm=True), schedule, corpus, None, CPU)
    counts = [figures["soft_targets"] for figures in training.epochs()]
    assert counts[:3] == [0, 0, 0] and 10 <= counts[3] <= 13
    assert training.sampler.soft[20:30].all()


def test_with_no_labels_a_teacher_learns_the_real_ball_from_drawn_ones(trained, tmp_path):
    torch.manual_seed(0)
    teacher = Teacher.untrained(trained.teacher.card)
    window, clips = teacher.network.window, [clip for clip, _ in trained.labelled]
    corpus = corpus_of(clips, tmp_path, window, as_scenery)
    assert not len(corpus.ball_rows)
    schedule = Schedule(steps=150, epochs=2, batch=24, crop=32, learning_rate=0.01, survey_frames=10)
    list(Training(teacher.network, Recipe(), schedule, corpus, None, CPU).epochs())
    found = NetworkLabeller(teacher, CPU).whole(Segment(trained.videos[0], range(50)))
    assert (np.linalg.norm(found.xy[:, 0] - trained.labelled[0][1].xy[:50], axis=1) < 2).mean() > 0.9


def test_with_no_labels_the_real_ball_is_not_mined_as_a_false_peak(trained, tmp_path):
    network, ((clip, truth), *_) = trained.teacher.network.eval(), trained.labelled
    corpus = corpus_of([clip], tmp_path, network.window, as_scenery)
    peaks = survey.false_peaks(network, LOSSES["softmax"], corpus, corpus.rows[10:40])
    sure = peaks[peaks[:, 3] > 0.5]
    away = np.linalg.norm(sure[:, 1:3] - truth.xy[sure[:, 0].astype(int)], axis=1)
    assert len(sure) > 20 and (away > 4).mean() > 0.9


@pytest.mark.parametrize("arch", NETWORKS)
def test_every_teacher_goes_through_the_loop_and_gives_a_track(trained, tmp_path, arch):
    options = {"width": 4, "stem_stride": 2} | ({"view": (32, 32)} if arch == "ttnet" else {})
    teacher = Teacher.untrained(Card(arch, arch, options, SIZE, NETWORKS[arch].recipe))
    corpus, before = (
        corpus_of(trained.labelled[:1], tmp_path, teacher.network.window),
        weights_hash(teacher.network),
    )
    figures = list(
        Training(teacher.network, teacher.card.recipe, replace(SHORT, steps=3), corpus, corpus, CPU).epochs()
    )
    assert (
        np.isfinite([epoch["val_loss"] for epoch in figures]).all()
        and weights_hash(teacher.network) != before
    )
    found = NetworkLabeller(teacher, CPU).whole(Segment(trained.videos[0], range(7)))
    assert teacher_track(teacher, found, np.arange(7)).origin.tolist() == [f"teacher:{arch}"] * 7


@pytest.mark.parametrize(
    ("target", "loss"), [("disc", "wbce"), ("segment", "quality_focal"), ("gaussian", "xy_bce")]
)
def test_a_student_learns_with_other_targets_and_losses(trained, tmp_path, target, loss):
    torch.manual_seed(0)
    student = Student(**STUDENT)
    corpus = corpus_of(trained.labelled[:1], tmp_path, student.window)
    schedule = Schedule(steps=80, epochs=1, batch=16, crop=32, learning_rate=0.01)
    list(Training(student, Recipe(target, loss), schedule, corpus, None, CPU).epochs())
    missed, near = survey.on_balls(student, LOSSES[loss], corpus, corpus.ball_rows, None)
    assert ((missed < 1) & ~near).mean() > 0.8


def test_a_student_learns_the_blur_that_its_labels_give(trained, tmp_path):
    clip, truth = trained.labelled[0]
    truth, student = truth[:], deepcopy(trained.student)
    truth.half_length[:], truth.angle[:] = 4, 90
    corpus = corpus_of([(clip, truth)], tmp_path, student.window)
    list(Training(student, Recipe(), Schedule(60, 1, 16, 32, 0.01), corpus, None, CPU).epochs())
    tracker = TorchTracker(Step(student, Recipe(), SIZE), 0.0, CPU)
    *_, answer = (
        tracker.step(frame.pixels[..., 0]) for frame in trained.videos[0].frames(SIZE, "grey", stop=9)
    )
    np.testing.assert_allclose(answer[3:5], (-4, 0), atol=1)
