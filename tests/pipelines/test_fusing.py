import shutil

import numpy as np
import pytest

from data.catalogue import save_clips
from heatmaps.candidates import Candidates
from pipelines.fusing import Fusion
from pipelines.settings import Settings
from pipelines.taught import mined
from tests.pipelines.finished import make_workspace

SETTINGS = Settings(
    teachers={name: {"arch": "scout"} for name in ("first", "second")},
    rounds={"count": 1, "teachers": ["second"]},
    students={"fast": {}},
)


@pytest.fixture
def taught_share(tmp_path, trained):
    """In a workspace with no labels, of a flight to which each teacher gives one score throughout."""
    start = make_workspace(tmp_path, val=0, test=0)
    ((clip, truth),) = start.labelled("train")
    save_clips([], start.outputs / "human/train/clips.index")
    save_clips([clip], start.outputs / "human/train/scenery.index")
    truth.xy[:] = np.linspace((10, 100), (240, 40), len(truth))

    def share(round_, **scores):
        workspace = start.in_round(round_)
        for name, score in scores.items():
            trained.teacher.save(workspace.teacher(name))
            found = Candidates.from_track(truth)
            found.score[:] = score
            found.save(workspace.candidates_file(name, clip))
        if round_:
            shutil.copy(start.parts_file, workspace.parts_file)
        ((taught, _),) = mined(workspace, SETTINGS.mine, Fusion.calibrated(workspace, SETTINGS).tracks())
        return (taught.labels.has_ball & (taught.weight > 0)).mean()

    return share


def test_a_flight_that_drawn_balls_leave_in_doubt_is_taught(taught_share):
    assert taught_share(0, first=0.3, second=0.3) > 0.9
    assert taught_share(0, first=0.02, second=0.02) == 0


def test_after_a_round_only_teachers_that_have_seen_real_balls_vote(taught_share):
    assert taught_share(1, first=0, second=0.8) > 0.9
    assert taught_share(1, first=0.99, second=0.3) == 0
