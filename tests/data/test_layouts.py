import pytest

from data.errors import InputError
from data.layouts import find_clips


def make(root, *names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text('[{"video": "final.mp4"}, {"video": "semi.mp4"}]')


def found(root):
    return {
        f"{match}/{name}": (
            video.relative_to(root).as_posix(),
            labels and labels.relative_to(root).as_posix(),
        )
        for match, name, video, labels in find_clips(root)
    }


LAYOUTS = {
    "ours": (
        {
            "cup/1": ("cup/1.mp4", "cup/1.csv"),
            "cup/set2_1": ("cup/set2/1.MOV", "cup/set2/1.xml"),
            "amateur/a.b": ("amateur/a.b.mkv", "amateur/a.b_ball.csv"),
            "決勝/x y": ("決勝/x y.ts", None),
        },
        ["splits.yaml", "cup/1.jpg", "cup/._1.mp4", ".cache/a.mp4"],
    ),
    "flat": ({"a/a": ("a.mp4", "a.parquet"), "b/b": ("b.webm", None)}, []),
    "tennis": (
        {
            "game1/Clip1": ("game1/Clip1", "game1/Clip1/Label.csv"),
            "game5/Clip1": ("game5/Clip1/any.mp4", "game5/Clip1/Label.csv"),
            "game5/Clip2": ("game5/Clip2/any.mp4", None),
        },
        ["game1/Clip1/0000.jpg"],
    ),
    "shuttlecock": (
        {
            "Amateur_match1/1_0": ("Amateur/match1/video/1_0.mp4", "Amateur/match1/csv/1_0_ball.csv"),
            "test_match1/1_0": ("test/match1/video/1_0.mp4", "test/match1/corrected_csv/1_0_ball.csv"),
        },
        ["test/match1/csv/1_0_ball.csv", "test/match1/frame/1_0/0.png", "test/match1/median.npz"],
    ),
    "OpenTTGames": (
        {"game_1/game_1": ("game_1.mp4", "game_1/ball_markup.json")},
        ["game_1/events_markup.json", "game_1/segmentation_masks/14.png"],
    ),
    "TTNet": (
        {
            "training_game_1/game_1": (
                "training/videos/game_1.mp4",
                "training/annotations/game_1/ball_markup.json",
            )
        },
        ["training/images/game_1/img_000009.jpg"],
    ),
    "BlurBall": (
        {
            "00/001": ("00/rallies_videos/001.mp4", "00/csv/001.csv"),
            "22/003": ("22/rallies_videos/003.mp4", "all_csv_annotations/22_csv_003.csv"),
        },
        ["00/frames/001/00000.png"],
    ),
    "TTA": (
        {"final/final": ("frames/final", "train.json"), "semi/semi": ("frames/semi", "train.json")},
        ["frames/final/img_000001.jpg", "frames/semi/img_000001.jpg"],
    ),
    "older TTA": (
        {"training_m/g1": ("training/images/m/g1", "training/annotations/m/g1/labels.csv")},
        ["training/images/m/g1/img_000001.jpg"],
    ),
    "RacketVision": (
        {"tennis_match1/000": ("tennis/videos/match1_000.mp4", "tennis/all/match1/csv/000_ball.csv")},
        ["tennis/info/train.json", "tennis/all/match1/frame/000/0000.jpg", "tennis/pred_ball/match1/000.csv"],
    ),
    "CVAT": ({"cup/a": ("cup/a.mp4", "cup/annotations.xml")}, []),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_each_layout_is_paired_without_warnings(tmp_path, caplog, layout):
    clips, others = LAYOUTS[layout]
    make(tmp_path, *others, *(name for pair in clips.values() for name in pair if name and "." in name))
    assert found(tmp_path) == clips
    assert not caplog.text


def test_one_video_is_footage_too(tmp_path):
    make(tmp_path, "a.mp4", "a.csv", "b.csv")
    assert find_clips(tmp_path / "a.mp4") == [("a", "a", tmp_path / "a.mp4", tmp_path / "a.csv")]


def test_links_are_followed_but_not_in_circles(tmp_path):
    make(tmp_path, "disk/a.mp4", "footage/notes.txt")
    (tmp_path / "footage/cup").symlink_to(tmp_path / "disk")
    (tmp_path / "disk/back").symlink_to(tmp_path / "footage")
    assert found(tmp_path / "footage") == {"cup/a": ("cup/a.mp4", None)}


def test_a_label_file_without_a_video_is_reported(tmp_path, caplog):
    make(tmp_path, "cup/a.mp4", "cup/b.csv")
    assert found(tmp_path) == {"cup/a": ("cup/a.mp4", None)}
    assert "b.csv: no video goes with" in caplog.text


@pytest.mark.parametrize(
    ("names", "message"),
    [
        (["notes.txt"], "holds no videos"),
        (["m/a.mp4", "m/a.mkv"], "would be the same clip"),
        (["m/a.mp4", "m/a.csv", "m/a.json"], "several label files"),
        (["m/a.mp4", "m/b.mp4", "m/Label.csv"], "2 videos lie beside it"),
        (["m/a_b.mp4", "m/a/b.mp4"], "are both m/a_b"),
    ],
)
def test_what_is_ambiguous_is_refused(tmp_path, names, message):
    make(tmp_path, *names)
    with pytest.raises(InputError, match=message):
        find_clips(tmp_path)
