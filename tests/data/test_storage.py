import gc
import multiprocessing
import os
import shutil
import time

import cv2
import numpy as np
import pytest

from data.catalogue import build_catalogue
from data.disk_cache import DiskCache
from data.errors import InputError
from data.footage import Footage
from data.formats import write_labels
from data.storage import Place
from tests.dots import SIZE, dot_clip, dot_frames


@pytest.fixture(params=["folder", "s3"])
def root(request, tmp_path):
    if request.param == "folder":
        return Place.of(tmp_path)
    request.getfixturevalue("s3")
    return Place.of(f"s3://bucket/{tmp_path.name}/")


@pytest.mark.parametrize("name", ["a.gz", "with space/試合 #1?.bin", "50%25+.json"])
def test_files_are_written_listed_read_and_deleted(root, name):
    assert not (root / name).exists() and (root / "none").files() == {}
    (root / "in" / name).write(b"abc")
    assert (root / "in" / name).read() == b"abc"
    assert {key: size for key, (size, _) in (root / "in").files().items()} == {name: 3}
    (root / "in").delete()
    assert not (root / "in" / name).exists()


def put(cache, key):
    return cache.entry(key, lambda folder: (folder / "content").write_bytes(bytes(100)))


def kept(cache):
    return sorted(path.name for path in (cache.folder / "entries").iterdir())


def test_the_entries_used_longest_ago_go_first(tmp_path):
    cache = DiskCache(tmp_path, 250)
    for key in "abac":
        with cache.holding([key]):
            put(cache, key)
        time.sleep(0.02)
    assert kept(cache) == ["a", "c"]


def test_what_another_run_holds_stays_until_that_run_is_gone(tmp_path):
    cache, ready = DiskCache(tmp_path, 150), multiprocessing.Event()

    def other_run():
        with cache.holding(["theirs"]):
            put(cache, "theirs"), ready.set(), time.sleep(60)

    (other := multiprocessing.get_context("fork").Process(target=other_run)).start()
    assert ready.wait(30)
    with cache.holding(["mine"]):
        put(cache, "mine")
    assert kept(cache) == ["mine", "theirs"]
    other.kill(), other.join()
    with cache.holding(["next"]):
        put(cache, "next")
    assert kept(cache) == ["next"]


def test_an_entry_that_fails_half_way_leaves_nothing(tmp_path):
    def fill(folder):
        (folder / "content").write_bytes(b"half")
        raise OSError("No space left on device")

    with pytest.raises(OSError, match="No space"):
        DiskCache(tmp_path, 1e6).entry("a", fill)
    assert (put(DiskCache(tmp_path, 1e6), "a") / "content").stat().st_size == 100


@pytest.fixture
def folder(tmp_path):
    for seed, name in enumerate(["a/1", "b/試合 2"]):
        write_labels(
            dot_clip(tmp_path / f"footage/{name}.mp4", SIZE, 9, seed)[1], tmp_path / f"footage/{name}.csv"
        )
    (tmp_path / "footage/c/images").mkdir(parents=True)
    for number, picture in enumerate(dot_frames(SIZE, 11, 3)[0]):
        cv2.imwrite(str(tmp_path / f"footage/c/images/{number}.png"), picture)
    (tmp_path / "footage/splits.yaml").write_text("train: [a, c]\nval: [b]\n")
    return tmp_path / "footage"


def on_s3(folder, s3, budget=1e9):
    s3.upload(folder, folder.parent.name)
    downloads = DiskCache(folder.parent / "downloads", budget)
    return Footage(Place.of(f"s3://bucket/{folder.parent.name}"), downloads, folder.parent / "notes")


def test_footage_on_s3_gives_the_same_catalogue(folder, s3):
    footage = on_s3(folder, s3)
    there, here = (build_catalogue(source, folder.parent / "splits.json") for source in (footage, folder))
    assert there.clips == here.clips and [clip.frames for clip in there.clips] == [9, 9, 11]
    np.testing.assert_equal(vars(there.labels["b/試合 2"]), vars(here.labels["b/試合 2"]))


def test_errors_name_the_file_on_s3(folder, s3):
    (folder / "a/broken.mp4").write_bytes(b"no video")
    (folder / "a/1.csv").write_text("Frame,Visibility,X,Y\n3,1,900,20\n")
    with pytest.raises(InputError) as caught:
        build_catalogue(footage := on_s3(folder, s3), folder.parent / "splits.json")
    assert [line.split(" ")[0].rstrip(":,") for line in str(caught.value).splitlines()] == [
        f"{footage.root}/a/1.csv",
        f"{footage.root}/a/broken.mp4",
    ]
    assert "/tmp" not in str(caught.value)


def test_an_open_video_outlasts_the_download_budget(folder, s3):
    footage = on_s3(folder, s3, budget=1)
    first = footage.video("a/1.mp4")
    footage.video("b/試合 2.mp4")
    assert len(list(first.frames())) == 9
    del first
    gc.collect()
    footage.video("c/images")
    assert len(kept(footage.downloads)) == 1


def test_a_video_is_read_again_only_if_it_changed(folder):
    footage = Footage(Place.of(folder), DiskCache(folder, 0), folder.parent / "notes")
    first = footage.facts("a/1.mp4")
    written = {path: path.stat().st_mtime_ns for path in footage.notes.iterdir()}
    assert footage.facts("a/1.mp4") == first
    assert {path: path.stat().st_mtime_ns for path in footage.notes.iterdir()} == written
    np.testing.assert_allclose(footage.times("a/1.mp4", first.sha256), np.arange(9) / 30)
    stamp = (folder / "a/1.mp4").stat()
    shutil.copyfile(folder / "b/試合 2.mp4", folder / "a/1.mp4")
    os.utime(folder / "a/1.mp4", ns=(stamp.st_atime_ns, stamp.st_mtime_ns))
    assert footage.facts("a/1.mp4").sha256 != first.sha256


def test_unreadable_videos_can_be_skipped_but_unreadable_labels_cannot(folder, caplog):
    (folder / "a/broken.mp4").write_bytes(b"no video")
    assert len(build_catalogue(folder, folder.parent / "splits.json", skip_unreadable=True).clips) == 3
    assert "skipped: " in caplog.text and "broken.mp4" in caplog.text
    (folder / "a/1.csv").write_text("Frame,Visibility,X,Y\n3,1,900,20\n")
    with pytest.raises(InputError, match=r"1\.csv"):
        build_catalogue(folder, folder.parent / "splits.json", skip_unreadable=True)
