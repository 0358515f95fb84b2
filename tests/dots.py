"""Videos of a flying dot with exact labels, and small models trained on them in this process."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import torch

from data.catalogue import Clip
from data.corpus import Corpus
from data.files import sha256
from data.geometry import rescale
from data.storage import Place
from data.track import HUMAN, State, Track
from data.video import Video, write_video
from heatmaps.recipe import Recipe
from pipelines.site import Site
from pipelines.training.loop import Training
from pipelines.training.material import as_labelled, choose_pieces, decoded
from pipelines.training.schedule import Schedule
from students.export import to_onnx
from students.network import Student
from students.weights import StudentCard
from teachers.weights import Card, Teacher

SIZE = (128, 96)
PICTURE_SIZES = [(128, 96), (320, 180), (240, 426)]
STUDENT = {"width": 16, "search_depth": 0, "crops": 3}
CPU = torch.device("cpu")


def track_of(xy, size=(512, 288), origin=HUMAN):
    """NaN is "no ball"."""
    track = Track.unknown(np.arange(len(xy)) / 30, size)
    track.xy[:], track.origin[:], track.confidence[:] = xy, origin, 1
    track.state[:] = np.where(track.has_ball, State.VISIBLE, State.ABSENT)
    return track


def dot_frames(size, frames, seed=0, absent=()):
    """The dot moves about 4 of the models' pixels a frame, so a shift of one frame shows."""
    rng, t = np.random.default_rng(seed), np.arange(frames)[:, None]
    xy = np.divide(SIZE, 2) + (46, 32) * np.sin(t * (0.11, 0.15) + rng.uniform(0, 6, 2))
    xy[list(absent)] = np.nan
    grid = rescale(np.stack(np.meshgrid(*map(np.arange, size)), -1), size, SIZE)
    scene = 70 + 25 * np.sin(grid @ rng.uniform(0.05, 0.3, 2))
    lights = (170 * np.nan_to_num(np.exp(-((grid - at) ** 2).sum(-1) / 3)) for at in xy)
    pictures = [np.dstack([(scene + light).clip(0, 255).astype(np.uint8)] * 3) for light in lights]
    return pictures, track_of(rescale(xy, SIZE, size), size)


def dot_clip(path, size, frames, seed=0, absent=(), split="train"):
    pictures, truth = dot_frames(size, frames, seed, absent)
    write_video(path, pictures, 30, crf=10)
    return Clip(path.parent.name, path.stem, str(path), None, sha256(path), frames, size, 30, split), truth


def corpus_of(labelled, folder, window, teach=as_labelled):
    with decoded(
        [choose_pieces(teach(labelled), site := Site(Place.of(folder), folder), SIZE, window)], site, window
    ) as (shots,):
        return Corpus(shots, window)


def train_on_dots(folder):
    torch.set_num_threads(1)
    labelled = [
        dot_clip(folder / "train" / f"{seed}.mp4", size, 70, seed, range(50, 58))
        for seed, size in enumerate(PICTURE_SIZES)
    ]
    torch.manual_seed(0)
    student = Student(**STUDENT)
    teacher = Teacher.untrained(Card("small", "scout", {"width": 8}, SIZE, Recipe()))
    for network in (student, teacher.network):
        schedule = Schedule(steps=350, epochs=3, batch=24, crop=32, learning_rate=0.01, survey_frames=20)
        list(
            Training(
                network, Recipe(), schedule, corpus_of(labelled, folder, network.window), None, CPU
            ).epochs()
        )
    card = StudentCard("dot", STUDENT, SIZE, Recipe(), (30, 30))
    files = SimpleNamespace(student=folder / "student.onnx", teacher=folder / "teacher.safetensors")
    files.student.write_bytes(to_onnx(student, card).SerializeToString())
    teacher.save(files.teacher)
    other = replace(teacher, card=replace(teacher.card, name="heavy"))
    videos = [Video(clip.video) for clip, _ in labelled]
    return SimpleNamespace(
        files=files, student=student, card=card, teacher=other, labelled=labelled, videos=videos
    )
