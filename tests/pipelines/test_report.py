import html
import math
import re
from itertools import combinations

import numpy as np
import pytest

from data.scoring import Tolerance
from data.track import State, Track
from pipelines.report import pictures, write_report
from pipelines.report.charts import Chart, Series
from pipelines.report.held_out import SOURCE_PIXELS, case_rows, f1_by_tolerance, f1_row, score_side
from pipelines.report.moments import worst_failures
from pipelines.report.rallies import interval, rally_numbers
from tests.pipelines.finished import ODD_NAME, add_model, make_workspace, results_of, settings_with


def report(workspace, *models):
    results = results_of(workspace, *(add_model(workspace, *model) for model in models))
    return write_report(results, workspace, settings_with(), "").read_text()


def text_of(page):
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", page)).split())


@pytest.mark.parametrize(
    ("seconds", "pauses", "lengths"),
    [
        pytest.param(30, [], [30], id="no pause"),
        pytest.param(30, [(8, 10), (19, 22)], [10, 12, 8], id="two pauses"),
        pytest.param(30, [(8, 8.5)], [30], id="a brief occlusion"),
        pytest.param(8, [(3, 5)], [8], id="a short clip"),
        pytest.param(30, [(0, 30)], [30], id="no ball at all"),
    ],
)
def test_long_clips_are_cut_at_pauses(seconds, pauses, lengths):
    truth = Track.unknown(np.arange(seconds * 10) / 10, (64, 64))
    truth.xy[:], truth.state[:] = 5, State.VISIBLE
    for start, stop in pauses:
        rows = (truth.time >= start) & (truth.time < stop)
        truth.xy[rows], truth.state[rows] = np.nan, State.ABSENT
    assert (np.bincount(rally_numbers(truth)) / 10).tolist() == lengths


def test_intervals_count_rallies_not_frames():
    hits, chances = np.tile([1000, 0], 50), np.full(100, 1000)
    assert interval(hits, chances) == pytest.approx((0.4, 0.6), abs=0.015)  # 1.96 standard errors of 0.05
    assert interval(np.array([1, 2, 3, 4, 0]), np.array([9, 9, 9, 9, 0])) is None


def test_figures_match_the_hand_made_errors(tmp_path):
    workspace = make_workspace(tmp_path, test=5)
    add_model(workspace, "fast", 0.95)
    clips = score_side(workspace, "test", ["fast"], Tolerance())
    assert f1_row("all", clips) == ("all", 200, 5, {"fast": (0.95, (0.95, 0.95))})
    assert case_rows(clips)[0] == ("occluded", 20, 5, {"fast": (0.5, (0.5, 0.5))})
    # 10 source pixels are 20 at 512x288.
    assert f1_by_tolerance(clips, "fast") == [0.95 if pixels < 10 else 1 for pixels in SOURCE_PIXELS]


def test_worst_failures_are_the_longest_and_name_the_frame_of_the_video(tmp_path):
    workspace = make_workspace(tmp_path)
    ((clip, truth),) = workspace.labelled("test")
    predicted = truth[:]
    predicted.xy[12] += (0, 30)
    predicted.xy[20:25] = np.nan
    predicted.save(workspace.clip_file("predictions/fast", clip))
    truth.only(np.arange(len(truth)) >= 10).save(workspace.clip_file("human/test", clip))
    missed, off = worst_failures(workspace, score_side(workspace, "test", ["fast"], Tolerance()), "fast")
    assert (missed.frame, off.frame) == (22, 12)
    assert re.fullmatch("Missed.*5 wrong in a row", missed.caption)
    assert off.caption.startswith("30 px off")


def test_names_of_equal_models_do_not_overlap():
    labels = Chart([Series(f"model{n}", [(1, 0.9)]) for n in range(10)], levels={"fused": 0.9}).labels()
    assert all(abs(a.y - b.y) >= 14 or abs(a.x - b.x) > 60 for a, b in combinations(labels, 2))


def test_ten_models_make_one_self_contained_page(tmp_path, monkeypatch):
    monkeypatch.setattr(pictures, "GALLERY_SECONDS", math.inf)
    students = [(f"student{n}", 0.5 + n / 20, 1 + n) for n in range(7)]
    others = [("big", 0.9, 900, "teacher"), ("theirs", 0.6, None, "teacher"), ("fused", 1, None, "labels")]
    page = report(make_workspace(tmp_path, test=7), *others, *students)
    text, charts = text_of(page), re.findall("<svg.*?</svg>", page, re.DOTALL)
    assert [all(f">{name}<" in chart for name, *_ in students + others) for chart in charts] == [True, True]
    assert "student6 student 0.800 0.80\u20130.80" in text
    assert "Worst failures of student6" in text
    assert text.count("10 px off") == 6
    assert "big still 1,800 34 18" in text
    assert "CC BY-NC not allowed" in text
    assert f"{ODD_NAME} test/{ODD_NAME} 0, frame 4" in text
    assert "<script" not in page
    assert {address[:10] for address in re.findall(r'(?:src|href)="([^"]*)', page)} == {"data:image"}


def test_slow_footage_gets_fewer_pictures(tmp_path, monkeypatch):
    monkeypatch.setattr(pictures, "GALLERY_SECONDS", -1)
    assert report(make_workspace(tmp_path, test=3), ("fast", 0.8)).count("<figure>") == 2


@pytest.mark.parametrize(
    ("val", "test", "said", "unsaid"),
    [
        pytest.param(0, 0, "no accuracy is claimed", "F1", id="no labels"),
        pytest.param(1, 0, "These are validation scores", "Test F1", id="validation only"),
        pytest.param(0, 1, "too few for confidence intervals", "1.00\u20131.00", id="one test rally"),
    ],
)
def test_page_claims_only_what_the_labels_show(tmp_path, val, test, said, unsaid):
    text = text_of(report(make_workspace(tmp_path, val, test), ("fast", 1.0)))
    assert said in text
    assert unsaid not in text
    assert "Occluded; weight 6; simulated label" in text.replace(", blurred", "")
