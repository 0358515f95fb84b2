from copy import deepcopy

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from heatmaps.recipe import Recipe
from pipelines.training.following import Seen, fit, teach_following, watch
from pipelines.training.schedule import Schedule
from students.follow import Follower, fresh_memory, motion
from students.network import OUT_OF_PLAY
from tests.dots import SIZE, corpus_of


@pytest.fixture
def follower():
    torch.manual_seed(0)
    return Follower().requires_grad_(False)


def followed(follower, xy_NTK2, logit_NTK):
    """The answers (N, T, 2), their confidence (N, T), and the last memory."""
    memory, answers = fresh_memory(len(xy_NTK2)), []
    for xy, logit in zip(xy_NTK2.unbind(1), logit_NTK.unbind(1), strict=True):
        rivals = follower(xy, logit, memory)
        answers.append(rivals.best())
        memory = rivals.memory_BMC
    answers = torch.stack(answers, 1)
    return answers[..., :2], answers[..., 2], memory


def test_before_learning_it_prefers_the_sighting_that_continues_the_track(follower):
    xy = torch.tensor([[[[x, 50], [200, 9]] for x in (10.0, 20.0, 30.0, 40.0)]])
    logit = torch.tensor([[[4.0, -9]] * 3 + [[-1, 1]]])
    answers, confidence, _ = followed(follower, xy, logit)
    assert answers[0, -1].tolist() == [40, 50] and confidence[0, -1] > 0.5
    assert followed(follower, xy[:, -1:], logit[:, -1:])[0][0, 0].tolist() == [200, 9]


def test_a_ball_seen_in_two_crops_is_no_surer_than_in_one(follower):
    logit = torch.tensor([[[1.0, 1.0]]])
    twice = followed(follower, torch.tensor([[[[40.0, 50], [40.3, 50]]]]), logit)[1]
    once = followed(follower, torch.tensor([[[[40.3, 50]]]]), logit[..., :1])[1]
    assert twice.item() == pytest.approx(once.item(), rel=0.01)


def test_a_sighting_out_of_play_is_never_taken(follower):
    xy = torch.tensor([[[[10.0 * t, 50]] for t in range(8)]])
    assert followed(follower, xy, torch.full((1, 8, 1), 9.0 - OUT_OF_PLAY))[1].max() < 1e-4


@settings(max_examples=15, derandomize=True, deadline=None)
@given(st.integers(0, 1000), st.integers(1, 6), st.integers(0, 30))
def test_whatever_its_weights_the_tracks_share_one_probability(seed, sightings, spread):
    torch.manual_seed(seed)
    follower = Follower().requires_grad_(False)
    for weight in follower.parameters():
        weight += torch.randn_like(weight) / 4
    xy, logit = torch.rand(4, 30, sightings, 2) * 512, torch.randn(4, 30, sightings) * spread
    _, confidence, memory = followed(follower, xy, logit)
    assert memory.isfinite().all() and (motion(memory)[2].sum(1) <= 1 + 1e-5).all()
    assert ((confidence >= 0) & (confidence <= 1 + 1e-5)).all()


def flights(count, labelled_when_hidden):
    """Straight flights that go unseen for three frames in every eight, among faint false sightings."""
    time = torch.arange(64.0)
    truth = torch.rand(count, 1, 2) * 200 + 200 + time[:, None] * (torch.rand(count, 1, 2) * 6 - 3)
    hidden = (time + torch.randint(8, (count, 1))) % 8 < 3
    xy, logit = torch.rand(count, 64, 3, 2) * 512, torch.full((count, 64, 3), -6.0)
    xy[..., 0, :][~hidden], logit[..., 0][~hidden] = truth[~hidden], 5
    label = truth if labelled_when_hidden else truth.masked_fill(hidden[..., None], torch.nan)
    return Seen(xy, logit, label, torch.ones(count, 64, dtype=torch.bool)), truth, hidden


@pytest.mark.parametrize("labelled_when_hidden", [True, False])
def test_it_learns_from_the_labels_whether_a_hidden_ball_gets_a_position(follower, labelled_when_hidden):
    fit(follower, flights(40, labelled_when_hidden)[0], steps=25, seed=0)
    new, truth, hidden = flights(20, labelled_when_hidden)
    xy, confidence, _ = followed(follower, new.xy_NTK2, new.logit_NTK)
    found = ((confidence > 0.5) & ((xy - truth).norm(dim=2) < 4))[:, 16:].float()
    assert found[~hidden[:, 16:]].mean() > 0.9
    assert found[hidden[:, 16:]].mean() == pytest.approx(float(labelled_when_hidden), abs=0.2)


def test_it_learns_no_ball_though_no_label_says_so(follower):
    seen = flights(40, labelled_when_hidden=True)[0]
    seen.xy_NTK2[:, :, 2], seen.logit_NTK[:, :, 2] = torch.tensor([30.0, 40]), 0
    lamp = seen.xy_NTK2[:1, :, 2:], seen.logit_NTK[:1, :, 2:]
    before = followed(follower, *lamp)[1][0, -1]
    fit(follower, seen, steps=25, seed=0)
    assert followed(follower, *lamp)[1][0, -1] < 0.5 < before


@pytest.mark.parametrize(("linker", "taught"), [("online", True), ("best", False)])
def test_only_the_follower_learns_and_only_if_it_links(trained, tmp_path, linker, taught):
    student, corpus = deepcopy(trained.student), corpus_of(trained.labelled, tmp_path, trained.student.window)
    teach_following(student, Recipe(linker=linker), Schedule(steps=15), corpus)
    before = trained.student.state_dict()
    changed = {
        name.split(".")[0] for name, now in student.state_dict().items() if not now.equal(before[name])
    }
    assert changed == ({"follower"} if taught else set())


def test_sightings_line_up_with_their_labels_either_way_up(trained, tmp_path):
    corpus = corpus_of(trained.labelled, tmp_path, trained.student.window)
    seen = watch(trained.student, Recipe(), corpus, 512, np.random.default_rng(0))
    error = (seen.xy_NTK2 - seen.label_NT2[:, :, None]).norm(dim=3).amin(2) * SIZE[0] / 512
    assert [half.nanmedian() < 0.6 for half in error.chunk(2)] == [True, True]
