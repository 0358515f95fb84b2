import shutil
import zlib
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from data.catalogue import Clip, build_catalogue, load_clips, save_clips
from data.errors import InputError
from data.files import sha256
from data.splits import Assignment
from tests.data.clips import encode, remux

FOOTAGE = Path(__file__).parents[2].parent / "shared/footage"
BALL = "Frame,Visibility,X,Y\n0,1,5,6\n"


@pytest.fixture
def root(tmp_path):
    return tmp_path / "footage"


def add(root, *clips, labels=BALL):
    for clip in clips:
        frames = np.random.default_rng(zlib.crc32(clip.encode())).integers(0, 256, (3, 64, 64, 3), np.uint8)
        encode(root / f"{clip}.mp4", list(frames))
        if labels:
            (root / f"{clip}.csv").write_text(labels)


def build(root):
    return build_catalogue(root, root.parent / "splits.json")


def sides(root):
    return {clip.id: clip.split for clip in build(root).clips}


def test_clips_are_described_and_saved_repeatably(root, tmp_path):
    add(root, "cup/a")
    clips = build(root).clips
    digest = sha256(root / "cup/a.mp4")
    assert clips == [Clip("cup", "a", "cup/a.mp4", "cup/a.csv", digest, 3, (64, 64), 30, "train")]
    save_clips(clips, tmp_path / "a.parquet")
    save_clips(load_clips(tmp_path / "a.parquet"), tmp_path / "b.parquet")
    assert load_clips(tmp_path / "b.parquet") == clips
    assert sha256(tmp_path / "a.parquet") == sha256(tmp_path / "b.parquet")


def test_patterns_decide_and_new_unlabelled_matches_train(root):
    add(root, "cup_1/a", "cup_1/b", "07/a", "no/a")
    add(root, "new/a", labels=None)
    (root / "splits.yaml").write_text("train: [cup_*]\nval: [07]\ntest: no\n")
    assert sides(root) == {
        "cup_1/a": "train",
        "cup_1/b": "train",
        "07/a": "val",
        "no/a": "test",
        "new/a": "train",
    }
    assert not build(root).same_match


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("train: ['*']\nval: [b]", "b is under both train and val"),
        ("train: [a]", "b has labels but is on no side"),
        ("train: [a]\nvalid: [b]", "unknown key 'valid'"),
        ("train: {a: b}", "must be a list"),
        ("train: [*b]", "not valid YAML"),
        ("", "expected lines"),
    ],
)
def test_bad_patterns_are_refused(root, text, message):
    add(root, "a/1", "b/1")
    (root / "splits.yaml").write_text(text)
    with pytest.raises(InputError, match=f"splits.yaml: .*{message}"):
        build(root)


def test_matches_are_assigned_once(root):
    add(root, "m/1", "m/2", "n/1", "o/1")
    add(root, "raw/1", labels=None)
    before = sides(root)
    assert before["m/1"] == before["m/2"] and before["raw/1"] == "train"
    assert {before[clip] for clip in ("m/1", "n/1", "o/1")} == {"train", "val", "test"}
    add(root, "a/1", "b/1", "m/3", "raw/1")
    after = sides(root)
    assert before.items() <= after.items() and after["m/3"] == before["m/1"]


@settings(derandomize=True, database=None, max_examples=50)
@given(st.lists(st.text(min_size=1), unique=True, max_size=40), st.integers(0, 40))
def test_sides_fill_in_proportion_however_matches_arrive(matches, early):
    assignment = Assignment()
    assignment.extend({match: [f"{match}/1"] for match in matches[:early]})
    before = dict(assignment.matches)
    assignment.extend({match: [f"{match}/1"] for match in matches})
    counts = Counter(assignment.matches.values())
    assert before.items() <= assignment.matches.items()
    assert set(counts) == set(["train", "val", "test"][: len(matches)])
    assert abs(counts["train"] - 0.7 * len(matches)) < 2


def test_with_one_labelled_match_clips_are_held_out(root):
    add(root, "m/1", "m/2", "m/3")
    add(root, "m/4", "raw/1", labels=None)
    before = sides(root)
    assert sorted(before[f"m/{n}"] for n in "123") == ["test", "train", "val"]
    assert before["m/4"] == before["raw/1"] == "train" and build(root).same_match
    add(root, "m/0", "other/1")
    assert before.items() <= sides(root).items() and build(root).same_match


def test_with_no_labels_everything_trains(root):
    add(root, "m/1", "n/1", labels=None)
    catalogue = build(root)
    assert [clip.split for clip in catalogue.clips] == ["train", "train"]
    assert not catalogue.labels and not catalogue.same_match


def test_a_models_rows_are_no_labels(root, caplog):
    header = "Frame,Visibility,X,Y,Origin\n"
    add(root, "m/1", labels=header + "0,1,5,6,human\n1,1,5,6,student:fast\n2,1,5,6,filled\n")
    add(root, "n/1", labels=header + "0,1,5,6,teacher:a\n")
    catalogue = build(root)
    assert {clip: track.known.tolist() for clip, track in catalogue.labels.items()} == {"m/1": [1, 0, 0]}
    assert catalogue.clips[1].labels is None and "only a model's output" in caplog.text


@pytest.mark.parametrize(("copy", "suffix"), [(shutil.copy, "mp4"), (remux, "mkv"), (remux, "ts")])
def test_a_copy_on_two_sides_is_refused(root, copy, suffix):
    add(root, "a/1", "b/1")
    (root / "splits.yaml").write_text("train: [a]\ntest: [b]")
    copy(root / "a/1.mp4", root / f"a/same_side.{suffix}")
    build(root)
    copy(root / "b/1.mp4", root / f"a/renamed.{suffix}")
    with pytest.raises(
        InputError, match=rf"renamed.{suffix} \(train\) and .*1.mp4 \(test\) are the same video"
    ):
        build(root)


def test_some_label_file_must_hold_a_ball(root):
    add(root, "a/1", labels="Frame,Visibility,X,Y\n0,0,0,0\n")
    with pytest.raises(InputError, match=r"no ball is marked in any label file: .*1.csv"):
        build(root)
    add(root, "b/1")
    assert len(build(root).labels) == 2


def test_all_bad_files_are_reported_at_once_and_nothing_is_saved(root):
    add(root, "a/1", "a/2")
    add(root, "b/1", labels=BALL + "3,0,0,0\n")
    (root / "a/2.mp4").write_bytes(b"")
    (root / "b/gone.mp4").symlink_to("nowhere")
    with pytest.raises(InputError, match=r"2.mp4: .*empty\n.*1.csv, line 3.*\n.*gone.mp4: no such file"):
        build(root)
    assert not (root.parent / "splits.json").exists()


@pytest.mark.skipif(not FOOTAGE.exists(), reason="needs the real footage")
@pytest.mark.parametrize(
    ("name", "clips", "labelled_frames"),
    [("badminton", 35, 8883), ("badminton-gym", 2, 2099), ("tennis", 10, 1096)],
)
def test_real_footage_reads_as_it_is(tmp_path, name, clips, labelled_frames):
    catalogue = build_catalogue(FOOTAGE / name, tmp_path / "splits.json")
    assert len(catalogue.clips) == clips
    assert sum(track.known.sum() for track in catalogue.labels.values()) == labelled_frames
    assert catalogue.same_match == (name == "badminton-gym")
