"""How the work is spread changes no result."""

import pickle
from dataclasses import replace

import numpy as np
import pytest
import torch
import torch.distributed as dist
from hypothesis import given, settings
from hypothesis import strategies as st

from data.catalogue import Clip
from data.errors import InputError
from data.storage import Place
from heatmaps.recipe import Recipe
from pipelines.cluster import Compute, Need, Supply, connected
from pipelines.labelling.job import label
from pipelines.labelling.plan import Plan, network_source, units_of, within_budget
from pipelines.retrying import persistently
from pipelines.site import Site
from pipelines.training.course import Course, Job
from pipelines.training.material import as_labelled
from pipelines.training.schedule import Schedule
from students.network import Student
from tests.dots import CPU, SIZE, STUDENT, dot_clip


def site_at(folder, **more):
    return Site(Place.of(folder), folder, **more)


@pytest.fixture(scope="module")
def ray():
    with connected(Compute()):
        yield


def test_a_damaged_video_fails_after_the_others_are_kept_unless_it_is_skipped(ray, trained, tmp_path):
    clips = [dot_clip(tmp_path / f"m/{seed}.mp4", SIZE, 20, seed)[0] for seed in range(3)]
    (tmp_path / "m/0.mp4").write_bytes((tmp_path / "m/0.mp4").read_bytes()[:-900])
    plan = Plan(site := site_at(tmp_path), [network_source("small", trained.files.teacher, site)])
    with pytest.raises(InputError, match=r"m/0\.mp4: "):
        label(plan, units_of(clips))
    assert plan.unfinished(units_of(clips)) == units_of(clips[:1])
    skipping = replace(plan, site=site_at(tmp_path, skip_unreadable=True))
    assert label(skipping, units_of(clips)).units == units_of(clips[1:])


def course_of(trained, folder, network=None, optimiser="adamw"):
    torch.manual_seed(0)
    schedule = Schedule(6, 2, batch=7, crop=32, optimiser=optimiser, survey_frames=4, exact=True)
    job = Job(
        "dot", network or Student(**STUDENT), STUDENT, Recipe(mixup=0.5, paste=0.3, hlsm=True), schedule, SIZE
    )
    return Course.plan(job, as_labelled(trained.labelled), [], site_at(folder))


def _one_of_two(rank, course, meeting):
    torch.set_num_threads(1)
    dist.init_process_group("gloo", meeting.as_uri(), world_size=2, rank=rank)
    course.learn(CPU, rank, 2)


def test_two_workers_match_one_when_the_batch_does_not_divide(trained, tmp_path, monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    one, two = (course_of(trained, tmp_path / name, optimiser="muon") for name in ("one", "two"))
    start = torch.nn.utils.parameters_to_vector(one.job.network.parameters()).detach()
    one.learn(CPU)
    torch.multiprocessing.spawn(_one_of_two, (_Pickled(two), tmp_path / "meeting"), 2)
    assert one.collect() == two.collect()
    a, b = (
        torch.cat([w.detach().flatten() for w in course.job.network.parameters()]) for course in (one, two)
    )
    assert (a - b).norm() < 0.02 * (a - start).norm()
    losses = [[epoch["train_loss"] for epoch in course.figures()] for course in (one, two)]
    np.testing.assert_allclose(*losses, rtol=1e-3)
    norms = [course.job.network.merge[1].running_var for course in (one, two)]
    torch.testing.assert_close(*norms, rtol=1e-2, atol=0)


class _Pickled:
    """torch would otherwise let the workers share one copy of the weights."""

    def __init__(self, course):
        self.course = course

    def __reduce__(self):
        return pickle.loads, (pickle.dumps(self.course),)


class Cramped(Student):
    def cost(self, lesson, loss):
        if len(lesson.target_BMHW) > 2:
            raise torch.OutOfMemoryError("CUDA out of memory")
        return super().cost(lesson, loss)


def test_running_out_of_memory_shrinks_the_batch_until_it_fits(trained, tmp_path, monkeypatch):
    monkeypatch.setattr("time.sleep", lambda _: None)
    course = course_of(trained, tmp_path, Cramped(**STUDENT))
    persistently("training", lambda: course.learn(CPU), course.progress)
    assert course.finished and course.passes() == 4


@pytest.mark.parametrize(("progress", "attempts"), [([0] * 9, 3), ([0, 0, 1, 2, 2, 2], 5)])
def test_retries_end_once_they_stop_getting_further(monkeypatch, progress, attempts):
    monkeypatch.setattr("time.sleep", lambda _: None)
    tried = []

    def attempt():
        tried.append(True)
        raise OSError("No space left on device")

    with pytest.raises(InputError, match="labelling failed: OSError: No space left on device"):
        persistently("labelling", attempt, iter(progress).__next__)
    assert len(tried) == attempts


@pytest.mark.parametrize(("gpus", "room"), [(0, 14), (1, 4), (0.5, 6), (0.3, 8)])
def test_workers_are_counted_node_by_node(gpus, room):
    supply = Supply([(0, 8), (4, 0), (8, 2), (2, 2)])
    assert supply.require(Need("work", gpus)) == room
    with pytest.raises(InputError, match=f"work needs 15 x .* hold {room}: .*1 with 8 CPUs and 2 GPUs"):
        supply.require(Need("work", gpus, 15))


@settings(max_examples=40, derandomize=True, deadline=None)
@given(st.lists(st.tuples(st.sampled_from("abcd"), st.integers(1, 3000)), max_size=12), st.integers(1, 9000))
def test_a_budget_is_kept_used_and_spread_over_the_matches(lengths, budget):
    clips = [
        Clip(m, str(i), "", None, str(i), frames, SIZE, 30, "train") for i, (m, frames) in enumerate(lengths)
    ]
    chosen = within_budget(clips, budget)
    left_out, spent = set(units_of(clips)) - set(chosen), sum(len(unit.part) for unit in chosen)
    assert spent <= budget and all(spent + len(unit.part) > budget for unit in left_out)
    shares = {match: sum(len(u.part) for u in chosen if u.clip.match == match) for match, _ in lengths}
    assert all(max(shares.values()) - shares[unit.clip.match] <= 512 for unit in left_out)
