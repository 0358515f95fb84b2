import csv
import json
from contextlib import suppress
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from data import formats
from data.errors import InputError
from data.formats import FORMATS, read_labels, write_labels
from data.track import FILLED, HUMAN, State, Track
from data.video import Video
from tests.data.clips import encode, numbered, read_text, write_images

SHARED = Path(__file__).parents[2].parent / "shared"
UNKNOWN, ABSENT, VISIBLE, PARTLY_HIDDEN, HIDDEN = State
FRAMES, SIZE = 8, (2000, 100)
HEADER = "Frame,Visibility,X,Y\n"
seeded = settings(derandomize=True, database=None, deadline=None, max_examples=15)


@pytest.fixture(scope="module")
def video(tmp_path_factory):
    return Video(encode(tmp_path_factory.mktemp("video") / "rally.mp4", [numbered(0, SIZE)] * FRAMES))


@pytest.fixture
def read(tmp_path, video):
    def read(content, name="labels.csv", video=video):
        return read_text(tmp_path / name, content if isinstance(content, str) else json.dumps(content), video)

    return read


def rows(track):
    """The rows that say something: the state, then any position, then any origin but a person."""
    return {
        frame: (
            State(track.state[frame]),
            *(track.xy[frame].round(3).tolist() if track.has_ball[frame] else []),
            *([] if track.origin[frame] == HUMAN else [track.origin[frame]]),
        )
        for frame in np.flatnonzero(track.state != UNKNOWN).tolist()
    }


def cvat(body, meta=""):
    return f'<?xml version="1.0"?><annotations><meta><job>{meta}</job></meta>{body}</annotations>'


def cvat_track(*shapes, label="ball"):
    points = (f'<points frame="{frame}" points="{xy}" {flags}/>' for frame, xy, flags in shapes)
    return f'<track id="0" label="{label}">{"".join(points)}</track>'


def video_task(*keys, name="rally.mp4", kind="annotations", count=FRAMES):
    sequence = [{"frame": f, "x": x, "y": 10, "width": 2, "height": 4, "enabled": on} for f, x, on in keys]
    value = {"labels": ["Ball"], "framesCount": count, "sequence": sequence}
    return {
        "data": {"video": f"/upload/1f-{name}"},
        kind: [{"result": [{"type": "videorectangle", "value": value}]}],
    }


def image_task(name, *points, **flags):
    result = [
        {"type": "keypointlabels", "value": {"x": x, "y": y, "keypointlabels": ["ball"]}} for x, y in points
    ]
    return {"data": {"img": f"/upload/7a9-{name}"}, "annotations": [{"result": result, **flags}]}


@pytest.mark.parametrize(
    ("name", "content", "expected", "streak", "absent_includes_hidden"),
    [
        pytest.param(
            "1_05_02_ball.csv",
            HEADER + "7,1,0,0\n1,0,0,0\n2,0,,\n3,1,1999,50\n4,,,\n",
            {1: (ABSENT,), 2: (ABSENT,), 3: (VISIBLE, 1999, 50), 7: (VISIBLE, 0, 0)},
            "leading",
            True,
            id="shuttlecock and RacketVision, out of order, with a ball in the corner",
        ),
        pytest.param(
            "a.csv",
            "Frame,Ball,x,y\n0,1,0.496,0.250\n1,0,-1.000,-1.000\n2,1,1.000,0.000\n",
            {0: (VISIBLE, 992, 25), 1: (ABSENT,), 2: (VISIBLE, 2000, 0)},
            "centre",
            True,
            id="fractions",
        ),
        ("a.csv", "frame_num,visible,x,y\n3,1,0.5,0.5\n", {3: (VISIBLE, 1000, 50)}, "leading", True),
        pytest.param(
            "Label.csv",
            "file name,visibility,x-coordinate,y-coordinate,status\n"
            "0002.jpg,1,5,6,0\n0003.jpg,2,7,8,1\n0004.jpg,3,9,10,2\n0005.jpg,0,,,\n",
            {2: (VISIBLE, 5, 6), 3: (VISIBLE, 7, 8), 4: (HIDDEN, 9, 10), 5: (ABSENT,)},
            "leading",
            False,
            id="tennis",
        ),
        pytest.param(
            "ball_markup.json",
            {"6": {"x": 5, "y": 6}, "2": {"x": -1, "y": -1}, "3": {"x": 200, "y": -1}},
            {2: (ABSENT,), 6: (VISIBLE, 5, 6)},
            "centre",
            True,
            id="OpenTTGames",
        ),
        pytest.param(
            "train.json",
            [
                {"video": "other.mp4", "width": 9, "height": 9, "ball_pos": [{"frame": 99}]},
                {
                    "video": "rally.MP4",
                    "width": 2000,
                    "height": 100,
                    "ball_pos": [
                        {"frame": n, "ball_x": 5, "ball_y": 6, "visibility": f"V{n}"} for n in (1, 2, 3)
                    ],
                },
            ],
            {1: (VISIBLE, 5, 6), 2: (PARTLY_HIDDEN, 5, 6), 3: (HIDDEN, 5, 6)},
            "centre",
            False,
            id="TTA",
        ),
        pytest.param(
            "labels.csv",
            'img,kp-1,visibility,event-type\n/up/img_000001.jpg,"[{""x"":50,""y"":25}]",2 partly,Empty\n'
            "/up/img_000002.jpg,,0 out,Empty\n",
            {1: (PARTLY_HIDDEN, 1000, 25), 2: (ABSENT,)},
            "centre",
            False,
            id="older TTA",
        ),
        pytest.param(
            "annotations.xml",
            cvat(
                cvat_track((0, "5.5,6", ""), (1, "7,8", 'keyframe="0"'), (2, "0,0", 'outside="1"'))
                + cvat_track((4, "9,9", 'occluded="1"'), (5, "9,9", 'outside="1"'))
                + cvat_track((0, "1,1", ""), label="ball boy")
            ),
            {0: (VISIBLE, 5.5, 6), 1: (VISIBLE, 7, 8, FILLED), 2: (ABSENT,), 3: (ABSENT,), 4: (HIDDEN, 9, 9)},
            "centre",
            False,
            id="CVAT, with a lone shape",
        ),
        pytest.param(
            "a.xml",
            cvat(
                '<image id="3" name="f3.png" width="1000" height="50">'
                '<box label="ball" xtl="8" ytl="4" xbr="12" ybr="6"/>'
                '<box label="ball" xtl="1" ytl="1" xbr="2" ybr="2">'
                '<attribute name="type">abandoned</attribute>'
                '</box></image><image id="4" name="f4.png" width="1000" height="50"/>'
            ),
            {3: (VISIBLE, 20.5, 10.5)},
            "centre",
            False,
            id="CVAT for half-size images, with a spare ball",
        ),
        pytest.param(
            "a.json",
            [video_task((1, 0, False), name="other.mp4"), video_task((2, 9, True), (4, 19, False))],
            dict.fromkeys(range(FRAMES), (ABSENT,))
            | {1: (VISIBLE, 200, 12), 2: (VISIBLE, 300, 12, FILLED), 3: (VISIBLE, 400, 12)},
            "centre",
            True,
            id="Label Studio video",
        ),
        pytest.param(
            "a.json",
            [image_task("01.jpg", (50, 25)), image_task("02.jpg"), image_task("03.jpg", was_cancelled=True)],
            {1: (VISIBLE, 1000, 25), 2: (ABSENT,)},
            "centre",
            True,
            id="Label Studio images",
        ),
    ],
)
def test_reads_each_format(read, video, name, content, expected, streak, absent_includes_hidden):
    track = read(content, name)
    assert rows(track) == expected
    assert (track.size, track.streak, track.absent_includes_hidden) == (SIZE, streak, absent_includes_hidden)
    assert track.time.tolist() == video.times.tolist()


def test_blurball_keeps_its_streak(read):
    track = read("Frame,Visibility,X,Y,theta,l\n0,1,5.25,6,-100,3.5\n1,0,0,0,0,0\n")
    assert (rows(track), track.streak) == ({0: (VISIBLE, 5.25, 6), 1: (ABSENT,)}, "centre")
    np.testing.assert_equal([track.angle[:2], track.half_length[:2]], [[80, np.nan], [3.5, np.nan]])


@pytest.mark.parametrize(
    ("name", "content", "origin"),
    [
        ("a.csv", "Frame,X,Y,Visibility,L,Theta\n0,5,6,1,0,0\n", "model"),
        ("a.csv", "frame,visibility,x,y,l,theta\n0,1,5,6,0,0\n1,0,0,0,-inf,-inf\n", "model"),
        ("a.csv", "Frame,X,Y,Visibility,Confidence\n0,5,6,1,0.9\n", "model"),
        ("interp_ball/match1/000.csv", HEADER + "0,1,5,6\n", FILLED),
        ("a.json", [video_task((1, 9, False), kind="predictions")], "model"),
        ("a.xml", cvat(cvat_track((0, "5,6", "")).replace("<track", '<track source="auto"')), "model"),
    ],
)
def test_other_models_output_is_never_a_persons(read, name, content, origin):
    track = read(content, name)
    assert track.origin[0] == origin and not track.is_truth.any()


def test_image_names_find_their_place_in_a_folder(read, tmp_path):
    folder = Video(write_images(tmp_path / "clip", ["img_000001.jpg", "img_000005.jpg"]))
    assert rows(read([image_task("img_000005.jpg", (50, 25))], "a.json", folder)) == {1: (VISIBLE, 32, 16)}
    with pytest.raises(InputError, match="has no image"):
        read([image_task("img_000002.jpg")], "a.json", folder)


@pytest.mark.parametrize(
    "text",
    [
        "\ufeffFrame,Visibility,X,Y\r\n0,1,1234,5.5\r\n2,0,0,0\r\n",
        "Frame;Visibility;X;Y\n0;1;1234;5,5\n2;0;0;0\n",
        "sep=;\nFrame;Visibility;X;Y\n0;1;1.234;5,5\n2;0;0;0\n",
        'Frame,Visibility,X,Y\n0,1,"1,234",5.5\n2,0,0,0\n',
        "y\tX\tVISIBILITY\t frame \tnote\n5.5\t1 234\tTRUE\t0.0\tnet\nNA\tNA\tfalse\t2.0\n",
        'Final, set 1,,,\n\n,Frame,Visibility,X,Y,\n,,,,,\n,"0", 1, 1.234e3, 5.50,\n\n,2,0,0,0,\n',
    ],
)
def test_a_spreadsheet_changes_nothing(read, text):
    assert rows(read(text)) == {0: (VISIBLE, 1234, 5.5), 2: (ABSENT,)}


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", "\n", ": the file is empty"),
        ("a.csv", "a,b\n1,2\n", ": no line is a known header"),
        ("a.csv", HEADER + "0,1,5,6\n\n8,0,0,0\n", ", line 4: frame 8 is past the last frame"),
        ("a.csv", HEADER + "-1,0,0,0\n", ", line 2: frame -1 is before the first"),
        ("a.csv", HEADER + "0.5,0,0,0\n", ", line 2: the frame is '0.5', not a whole number"),
        ("a.csv", HEADER + "0,1,5,101\n", ", line 2: (5, 101) is outside the 2000x100 picture"),
        ("a.csv", HEADER + "0,1,5,six\n", ", line 2: 'six' is not a number"),
        ("a.csv", HEADER + "0,1,5,\n", ", line 2: a ball is marked but has no position"),
        ("a.csv", HEADER + "0,1,5,6\n1,0", ", line 3: the row stops after 2 cells"),
        ("a.csv", HEADER + "0,,5,6\n", ", line 2: a position is given but the visibility is empty"),
        ("a.csv", HEADER + "0,2,5,6\n", ", line 2: the visibility is 2"),
        ("a.csv", HEADER + "0,1,5,6\n0,1,5,7\n", ", line 3: frame 0 has two different labels"),
        ("a.csv", HEADER + "0,1,5,5,6,5\n", ", line 2: 6 cells under 4 headings"),
        ("a.csv", HEADER + "0,1,0.5,0.5\n", ": all positions lie between 0 and 1"),
        ("a.csv", "Frame,Visibility,X,Y,x\n", ", line 1: the column 'x' appears twice"),
        ("a.csv", "Frame;Visibility;X;Y\n0;1;1.234;5\n", ", line 2: '1.234' may hold a decimal mark or"),
        ("a.csv", "Frame,Ball,x,y\n0,1,50,60\n", ", line 2: (50, 60) is outside the picture"),
        ("a.csv", "Frame,Visibility,X,Y,State\n0,0,5,6,visible\n", ", line 2: Visibility contradicts"),
        ("a.json", {"1": "bounce"}, ", key '1': expected a frame number with"),
        ("a.json", '{"1": {"x": 5,\n', ": Expecting property name enclosed in double quotes: line 1"),
        ("a.json", [video_task((1, 9, False), count=20)], ": it counts 20 frames"),
        (
            "a.xml",
            cvat("", "<original_size><width>9</width><height>9</height></original_size>"),
            ": it labels a 9x9",
        ),
        ("a.xml", cvat(cvat_track((9, "0,0", 'outside="1"'))), ", track 0, frame 9: frame 9 is past"),
        ("a.xml", '<!DOCTYPE a [<!ENTITY b "c">]><annotations/>', ": it defines XML entities"),
        ("a.parquet", "text", ": not a balldistill track"),
    ],
)
def test_errors_give_file_place_and_cause(read, name, content, message):
    with pytest.raises(InputError) as error:
        read(content, name)
    assert name + message in str(error.value)


def test_missing_and_oversized_files_are_refused(tmp_path, video):
    with pytest.raises(InputError, match="No such file"):
        read_labels(tmp_path / "a.csv", video)
    with (tmp_path / "a.csv").open("wb") as file:
        file.truncate(formats.MAX_LABEL_BYTES + 1)
    with pytest.raises(InputError, match="past the limit"):
        read_labels(tmp_path / "a.csv", video)


@st.composite
def tracks(draw):
    track = Track.unknown(np.arange(FRAMES) / 30, SIZE)
    track.streak, track.absent_includes_hidden = (
        draw(st.sampled_from(["centre", "leading"])),
        draw(st.booleans()),
    )
    for frame in range(FRAMES):
        track.state[frame] = state = draw(st.sampled_from(State))
        if state != UNKNOWN:
            origins = [HUMAN, FILLED, "fused", "teacher:決勝", '=HYPERLINK("<script>&")', "'a,b;"]
            track.origin[frame] = draw(st.sampled_from(origins))
            track.confidence[frame] = draw(st.floats(0, 1))
        if state in (VISIBLE, PARTLY_HIDDEN) or (state == HIDDEN and draw(st.booleans())):
            track.xy[frame] = [draw(st.floats(-0.5, side - 0.5)) for side in SIZE]
            for name in ("uncertainty", "half_length", "angle"):
                getattr(track, name)[frame] = draw(st.floats(0, 179) | st.just(np.nan))
    return track


@pytest.mark.parametrize("format", FORMATS)
@seeded
@given(track=tracks())
def test_round_trip(video, format, track):
    path = video.path.with_name("copy.parquet" if format == "parquet" else "copy.txt")
    write_labels(track, path, format)
    copy = read_labels(path, video)
    assert (copy.state.tolist(), copy.origin.tolist()) == (track.state.tolist(), track.origin.tolist())
    if track.state.any():
        assert (copy.streak, copy.absent_includes_hidden) == (track.streak, track.absent_includes_hidden)
    measures = () if format == "labelstudio" else ("confidence", "uncertainty", "half_length", "angle")
    for name in ("time", "xy", *measures):
        np.testing.assert_allclose(getattr(copy, name), getattr(track, name), atol=1e-4)


@pytest.fixture
def prediction(video):
    track = Track.unknown(video.times, SIZE)
    track.state[:2], track.xy[0], track.origin[0] = (VISIBLE, ABSENT), (5.25, 6), "=1+1"
    return track


def test_csv_starts_as_tracknets_does_and_holds_no_formula(tmp_path, prediction):
    def written(format):
        write_labels(prediction, tmp_path / "a.csv", format)
        return [row[:6] for row in csv.reader((tmp_path / "a.csv").read_text().splitlines())]

    labelled = [
        ["Frame", "Visibility", "X", "Y", "State", "Origin"],
        ["0", "1", "5.25", "6.0", "visible", "'=1+1"],
        ["1", "0", "0", "0", "absent", "model"],
    ]
    assert written("tracknet") == labelled
    assert written(None) == labelled + [[str(frame), "", "", "", "unknown", ""] for frame in range(2, FRAMES)]
    assert written("blurball")[0] == ["Frame", "Visibility", "X", "Y", "theta", "l"]


def test_long_csv_numbers_its_frames_throughout(tmp_path):
    write_labels(Track.unknown(np.arange(5000) / 30, SIZE), tmp_path / "a.csv")
    assert [line.split(",")[0] for line in (tmp_path / "a.csv").read_text().split()[1:]] == [
        *map(str, range(5000))
    ]


def test_a_model_may_leave_the_picture_in_every_format(tmp_path, video, prediction):
    prediction.xy[0] = -3, 104
    for suffix in formats.FORMAT_OF_SUFFIX:
        write_labels(prediction, tmp_path / f"a{suffix}")
        assert rows(read_labels(tmp_path / f"a{suffix}", video))[0] == (VISIBLE, -3, 104, "=1+1")


def test_a_box_added_in_label_studio_is_a_persons_and_the_rest_stay_the_models(read, tmp_path, prediction):
    write_labels(prediction, tmp_path / "a.json")
    (task,) = json.loads((tmp_path / "a.json").read_text())
    task["annotations"] = task["predictions"]
    task["annotations"][0]["result"] += video_task((4, 9, False))["annotations"][0]["result"]
    expected = {0: (VISIBLE, 5.25, 6, "=1+1"), 1: (ABSENT, "model"), 3: (VISIBLE, 200, 12)}
    assert rows(read([task], "a.json")) == expected


def test_parquet_of_another_video_and_unknown_formats_are_refused(tmp_path, video, prediction):
    prediction[:5].save(tmp_path / "a.parquet")
    with pytest.raises(InputError, match="it has 5 frames"):
        read_labels(tmp_path / "a.parquet", video)
    with pytest.raises(InputError, match=r"unknown format '.xlsx'"):
        write_labels(prediction, tmp_path / "a.xlsx")


@pytest.mark.parametrize("suffix", formats.FORMAT_OF_SUFFIX)
@seeded
@given(track=tracks(), at=st.floats(0, 1), lost=st.integers(0, 9), added=st.binary(max_size=4))
def test_a_damaged_file_gives_only_input_errors(video, suffix, track, at, lost, added):
    path = video.path.with_name(f"damaged{suffix}")
    write_labels(track, path)
    data = path.read_bytes()
    start = int(at * len(data))
    path.write_bytes(data[:start] + added + data[start + lost :])
    with suppress(InputError):
        assert len(read_labels(path, video)) == FRAMES


@pytest.mark.skipif(not SHARED.exists(), reason="needs the real label files")
@pytest.mark.parametrize(
    ("name", "frames", "frame", "expected"),
    [
        ("1_05_02_ball.csv", 517, 516, (VISIBLE, 652, 698)),
        ("1_10_12.csv", 6, 0, (VISIBLE, 1237, 458)),
        ("traj.csv", 60, 1, (VISIBLE, 307, 625, "model")),
        ("openttgames/ball_markup.json", 7597, 997, (VISIBLE, 563, 500)),
        ("IMX274-729b2640.xml", 44, 0, (VISIBLE, 1291.795, 221.135)),
        ("ls-video.json", 895, 768, (VISIBLE, 544.48, 502.2)),
    ],
)
def test_real_files(name, frames, frame, expected):
    video = SimpleNamespace(path=Path("a.mp4"), size=(1920, 1080), times=np.arange(frames) / 30)
    assert rows(read_labels(SHARED / "label-files" / name, video)[frame : frame + 1]) == {0: expected}


def test_label_studio_notes_that_contradict_the_boxes_are_refused(video, tmp_path, prediction):
    write_labels(prediction, path := tmp_path / "notes.json")
    path.write_text(path.read_text().replace('"visible"', '"absent"'))
    with pytest.raises(InputError, match="are absent, but have a box"):
        read_labels(path, video)
