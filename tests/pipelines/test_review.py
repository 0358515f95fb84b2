import csv
import json
import shutil
import zipfile
from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree

import cv2
import numpy as np
import pyarrow.parquet as pq
import pytest
from onnx import TensorProto, helper, numpy_helper, save

from data.errors import InputError
from data.files import write_json
from data.simulator.footage import simulate_clip
from data.track import FUSED, HUMAN, State, Track
from data.video import Video, write_video
from heatmaps.candidates import Candidates
from pipelines.cli import main
from pipelines.workspace import Workspace
from students.tracker import CARD_KEY

SIZE, FRAMES = (128, 72), 48
PARAMS = "teachers: {scout: {arch: scout}}\nstudents: {fast: {}}\n"
TOOLS = ["cvat", "labelstudio"]


def fused():
    """No ball in the last 8 frames. A streak's leading end is 2 pixels right of its centre."""
    track = Track.unknown(np.arange(FRAMES) / 30, SIZE)
    track.xy[:40] = np.c_[10.337 + 2 * np.arange(40), np.full(40, 30.251)]
    track.state[:] = np.where(track.has_ball, State.VISIBLE, State.ABSENT)
    track.origin[:], track.confidence[:], track.half_length[:40], track.angle[:40] = FUSED, 0.95, 2, 0
    return track


def own_labels(streak="centre"):
    track = replace(fused(), streak=streak)
    track.origin[:] = HUMAN
    track.xy[3] = 100, 60
    return track.only(np.arange(FRAMES) < 16)


def write_blind_student(path):
    values = {"position": [np.nan, np.nan], "confidence": [0], "blur": [np.nan, np.nan], "hidden": [0]}
    graph = helper.make_graph(
        [
            helper.make_node("Constant", [], [name], value=numpy_helper.from_array(np.float32(value)))
            for name, value in values.items()
        ],
        "blind",
        [helper.make_tensor_value_info("frame", TensorProto.UINT8, [None] * 3)],
        [helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in values],
    )
    model = helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)])
    card = {"version": 1, "name": "fast", "size": SIZE, "fps": [30, 30], "streak": "centre"}
    helper.set_model_props(model, {CARD_KEY: json.dumps(card)})
    path.parent.mkdir(parents=True)
    save(model, path)


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    root = tmp_path_factory.mktemp("finished")
    (root / "params.yaml").write_text(PARAMS)
    for seed, match in enumerate(("own", "bare", "val", "test")):
        write_video(root / f"footage/{match}/a.mp4", simulate_clip(seed, 0, FRAMES, SIZE, 30)[0], 30)
        if match != "bare":
            own_labels().save(root / f"footage/{match}/a.parquet")
        fused().save(root / f"outputs/fused/{match}/a.parquet")
        Candidates.from_track(fused()).save(root / f"outputs/candidates/scout/{match}/a.parquet")
    sides = {"own": "train", "bare": "train", "val": "val", "test": "test"}
    parts = {f"{match}/a": [[0, FRAMES]] for match in sides}
    (root / "outputs/candidates/parts.json").write_text(json.dumps(parts))
    write_json(root / "outputs/rounds/summary.json", {"kept": 0})
    (root / "splits.lock.json").write_text(json.dumps({"matches": sides}))
    write_blind_student(root / "outputs/students/fast/student.onnx")
    return root


@pytest.fixture(autouse=True)
def workspace(finished, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(finished, tmp_path / "workspace"))
    ingest()


def ingest():
    assert main(["stage", "ingest"]) == 0
    return {clip.id: track for clip, track in Workspace.at(Path()).labelled("train")}


def stored():
    return {path.name: path.read_text() for path in Path("reviews").glob("*.json")}


class Session:
    """An export, and a person's edits to it as the tool would save them."""

    def __init__(self, tool="cvat", *options):
        assert main(["review", "export", "--budget", "99", "--format", tool, *options]) == 0
        self.tool, self.folder = tool, max(Path("to-review").iterdir())
        if tool == "cvat":
            self.document = ElementTree.parse(self.folder / "annotations.xml").getroot()
            items = [(i, i.findtext("tag/attribute[@name='reasons']")) for i in self.document.iter("image")]
        else:
            self.document = json.loads((self.folder / "tasks.json").read_text())
            items = [(task, task["data"]["reasons"]) for task in self.document]
        self.items, self.hints = {}, {}
        for item, hint in items:
            clip, frame = hint.split(":")[0].split(", frame ")
            self.items[clip, int(frame)], self.hints[clip, int(frame)] = item, hint

    def frames(self, clip, guessed=True):
        return sorted(frame for name, frame in self.items if name == clip and (frame < 40) == guessed)

    def edit(self, clip, frame, *points, hidden=False, confirmed=False):
        item = self.items[clip, frame]
        if self.tool == "cvat":
            item[:] = item.findall("tag")
            item.find("tag/attribute[@name='confirmed']").text = str(confirmed).lower()
            for x, y in points:
                shape = {"label": "ball", "points": f"{x:.2f},{y:.2f}", "occluded": str(int(hidden))}
                ElementTree.SubElement(item, "points", shape)
            return
        label = {"keypointlabels": ["hidden ball" if hidden else "ball"]}
        result = [
            {"type": "keypointlabels", "value": {"x": x / 1.28, "y": y / 0.72, **label}} for x, y in points
        ]
        result += [{"type": "choices", "value": {"choices": ["confirmed"]}}] * confirmed
        item["annotations"] = [{"result": result}]

    def send(self):
        if self.tool == "cvat":
            with zipfile.ZipFile(name := "done.zip", "w") as archive:
                archive.writestr("annotations.xml", ElementTree.tostring(self.document))
        else:
            Path(name := "done.json").write_text(json.dumps(self.document))
        return main(["review", "import", name])


@pytest.mark.parametrize("tool", TOOLS)
def test_export_shows_unlabelled_training_frames_with_the_guess(tool):
    session = Session(tool)
    assert {clip for clip, _ in session.items} == {"own/a", "bare/a"} and min(session.frames("own/a")) >= 16
    frame = session.frames("bare/a")[2]
    item = session.items["bare/a", frame]
    if tool == "cvat":
        picture, xy = session.folder / "pictures" / item.get("name"), item[0].get("points").split(",")
    else:
        value = item["predictions"][0]["result"][0]["value"]
        picture = Path("to-review", item["data"]["image"].removeprefix("/data/local-files/?d="))
        xy = value["x"] * 1.28, value["y"] * 0.72
    assert np.array(xy, float) == pytest.approx(fused().xy[frame], abs=0.01)
    assert "student misses" in session.hints["bare/a", frame]
    shown = cv2.imread(str(picture))[..., ::-1].astype(float)
    errors = [((shown - pixels) ** 2).mean() for _, pixels in Video(Path("footage/bare/a.mp4")).frames()]
    assert np.argmin(errors) == frame


@pytest.mark.parametrize("tool", TOOLS)
def test_only_changed_and_confirmed_frames_become_labels(tool):
    session, guess, sides = Session(tool), fused().xy, Path("splits.lock.json").read_text()
    moved, deleted, confirmed, hidden, rounded, *_ = session.frames("bare/a")
    empty, added = session.frames("bare/a", guessed=False)[0], session.frames("own/a", guessed=False)[0]
    session.edit("bare/a", moved, (50.5, 60.25))
    session.edit("bare/a", deleted)
    session.edit("bare/a", confirmed, guess[confirmed], confirmed=True)
    session.edit("bare/a", hidden, guess[hidden], hidden=True)
    session.edit("bare/a", rounded, guess[rounded].round())
    session.edit("bare/a", empty, confirmed=True)
    session.edit("own/a", added, (7, 8))
    assert session.send() == 0
    bare, own = (ingest()[clip] for clip in ("bare/a", "own/a"))
    rows = [moved, deleted, confirmed, hidden, empty]
    assert np.flatnonzero(bare.known).tolist() == np.flatnonzero(bare.origin == HUMAN).tolist() == rows
    assert [State(s).name for s in bare.state[rows]] == ["VISIBLE", "ABSENT", "VISIBLE", "HIDDEN", "ABSENT"]
    assert bare.xy[[moved, confirmed]] == pytest.approx(np.array([(50.5, 60.25), guess[confirmed]]), abs=0.01)
    assert np.flatnonzero(own.known).tolist() == [*range(16), added]
    assert own.xy[[3, added]].tolist() == [[100, 60], [7, 8]]
    assert Path("splits.lock.json").read_text() == sides


@pytest.mark.parametrize("tool", TOOLS)
def test_a_frame_that_nobody_saw_is_not_no_ball(tool):
    session = Session(tool)
    for item in session.items.values():
        if tool == "cvat":
            item[:] = []
        else:
            item["annotations"] = [{"result": [], "was_cancelled": True}]
    assert session.send() == 0 and not stored()


def test_parts_add_up_and_change_the_stamp():
    def stamp():
        assert main(["stage", "check"]) == 0
        return Path("outputs/stamps/ingest.json").read_text()

    before, first, second = stamp(), Session(), Session("labelstudio")
    a, b = first.frames("bare/a")[:2]
    first.edit("bare/a", a, (1, 2))
    second.edit("bare/a", b, (3, 4))
    assert stamp() == before and first.send() == second.send() == 0
    after = stamp()
    assert first.send() == 0 and stamp() == after != before
    assert not {a, b} & set(Session().frames("bare/a"))
    assert ingest()["bare/a"].xy[[a, b]].tolist() == [[1, 2], [3, 4]]


@pytest.mark.parametrize("tool", TOOLS)
@pytest.mark.parametrize(
    ("points", "cause"), [([(1, 2), (3, 4)], "2 points"), ([(500, 2)], "outside"), ([(np.nan, 2)], "outside")]
)
def test_one_bad_answer_stores_nothing(tool, points, cause, capsys):
    session = Session(tool)
    good, *_, bad = session.items
    session.edit(*good, (5, 5))
    session.edit(*bad, *points)
    assert session.send() == 1 and not stored()
    assert cause in capsys.readouterr().err.split("error: done.")[1]


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("a.xml", "", "empty"),
        ("a.xml", "<annotations><image", "unclosed"),
        ("a.xml", "<annotations><track/></annotations>", "CVAT for images"),
        ("a.zip", "text", "not a ZIP"),
        ("a.json", '[{"image": "a.jpg"}]', "JSON-MIN"),
        ("a.json", '[{"data": {"image": "0123456789ab_000000.jpg"}}]', "not from a `review export`"),
    ],
)
def test_a_bad_file_is_named_with_its_cause(name, text, cause, capsys):
    Path(name).write_text(text)
    assert main(["review", "import", name]) == 1
    assert cause in capsys.readouterr().err.split(f"error: {name}: ")[1]


def reviewed(clip="bare/a"):
    session = Session()
    frame = session.frames(clip)[1]
    session.edit(clip, frame, fused().xy[frame], confirmed=True)
    assert session.send() == 0
    return session, frame


def test_reviews_follow_a_renamed_video_but_not_to_a_held_out_side():
    _, frame = reviewed()
    Path("footage/bare").rename("footage/renamed")
    assert np.flatnonzero(ingest()["renamed/a"].known).tolist() == [frame]
    Path("footage/splits.yaml").write_text("train: [own]\nval: [val, renamed]\ntest: [test]")
    assert list(ingest()) == ["own/a"]
    assert [clip.id for clip, _ in Workspace.at(Path()).labelled("val")] == ["val/a"]


def test_reviews_are_refused_for_another_video(capsys):
    session, _ = reviewed()
    write_video(Path("footage/bare/a.mp4"), simulate_clip(9, 0, FRAMES, SIZE, 30)[0], 30)
    assert session.send() == main(["stage", "ingest"]) == 1
    assert capsys.readouterr().err.count("another video") == 2


def test_teachers_start_from_drawn_balls_until_reviews_give_enough_real_ones(monkeypatch):
    session = Session()
    assert not Workspace.at(Path()).scenery()
    Path("footage/own/a.parquet").unlink()
    for frame in session.frames("bare/a")[:3]:
        session.edit("bare/a", frame, (50, 20))
    session.send()
    assert ingest()["bare/a"].has_ball.sum() == 3
    assert {clip.id for clip in Workspace.at(Path()).scenery()} == {"own/a", "bare/a"}
    monkeypatch.setattr("pipelines.stages.ingest._ENOUGH_REVIEWED", 3)
    ingest()
    assert not Workspace.at(Path()).scenery()


def test_leading_ends_stay_until_they_meet_centres():
    for match in ("own", "val"):
        own_labels("leading").save(Path(f"footage/{match}/a.parquet"))
    replace(fused(), streak="leading").save(Path("outputs/fused/own/a.parquet"))
    ingest()
    session, frame = reviewed("own/a")
    assert "leading end" in session.hints["own/a", frame]
    for streak, shift in (("leading", 0), ("centre", 2)):
        own_labels(streak).save(Path("footage/val/a.parquet"))
        track = ingest()["own/a"]
        assert track.streak == streak
        assert track.xy[[10, frame]] == pytest.approx(fused().xy[[10, frame]] - (shift, 0), abs=0.01)


def test_doubted_labels_are_listed_as_text():
    Path("footage").rename("=footage")
    Path("params.yaml").write_text(f"{PARAMS}footage: {{path: '=footage'}}")
    _, row = csv.reader((Session().folder / "doubted.csv").read_text("utf-8-sig").splitlines())
    assert row[:5] == ["'=footage/own/a.mp4", "3", "models see the ball elsewhere", "100.0", "60.0"]


def test_an_export_is_bounded_and_overwrites_nothing(capsys):
    first = Session("cvat", "--max-frames", "20")
    assert len({clip for clip, _ in first.items}) == 1 and max(frame for _, frame in first.items) < 20
    assert Session().folder != first.folder
    assert main(["review", "export", "--budget", "1", "--out", str(first.folder)]) == 1
    assert "overwrites nothing" in capsys.readouterr().err


@pytest.mark.parametrize("header", ["[]", '{"version": "1"}', '{"version": 1, "size": []}', None])
def test_an_unreadable_track_is_an_input_error(header):
    path = Path("footage/own/a.parquet")
    if header:
        pq.write_table(fused().to_arrow().replace_schema_metadata({"balldistill.track": header}), path)
    else:
        path.write_bytes(path.read_bytes()[:-20])
    with pytest.raises(InputError, match=r"a\.parquet: not a balldistill track"):
        Track.load(path)
