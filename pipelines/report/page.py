"""Gather what the page shows, and fill in its template."""

import json
from collections import Counter, defaultdict
from pathlib import Path
from typing import Any

import jinja2
import numpy as np

from data.files import atomic
from pipelines.report.charts import Chart, Series
from pipelines.report.held_out import (
    SOURCE_PIXELS,
    Row,
    ScoredClip,
    case_rows,
    f1_by_tolerance,
    f1_row,
    match_rows,
    score_side,
)
from pipelines.report.moments import mined_frames, worst_failures
from pipelines.report.pictures import gallery
from pipelines.report.rallies import MIN_RALLIES
from pipelines.results import Results, tolerance_text
from pipelines.settings import Settings
from pipelines.workspace import Workspace
from teachers.cascade import CASES, Audit

_TEMPLATES = jinja2.Environment(
    loader=jinja2.FileSystemLoader(Path(__file__).parent),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)


def _latency_chart(results: Results, overall: Row, budget_ms: float | None) -> Chart | None:
    series, levels = [], {}
    for model in results.models:
        f1, interval = overall.estimates[model.name]
        if latency := model.cost.get("latency_ms"):
            series.append(Series(model.name, [(latency, f1)], interval))
        else:
            levels[model.name] = f1
    return Chart(series, {"your budget": budget_ms} if budget_ms else {}, levels) if series else None


def _tolerance_chart(clips: list[ScoredClip], settings: Settings) -> Chart:
    series = [
        Series(model, list(zip(SOURCE_PIXELS, f1_by_tolerance(clips, model), strict=True)))
        for model in clips[0].outcomes
    ]
    ((size, _),) = Counter(entry.clip.size for entry in clips).most_common(1)
    one_pixel_across = settings.tolerance.distance(np.zeros(2), np.array([1, 0]), size)
    pixels = float(settings.tolerance.pixels / one_pixel_across)
    return Chart(series, {f"your tolerance: {pixels:.3g} px across at {size[0]}x{size[1]}": pixels})


def _accuracy(results: Results, workspace: Workspace, settings: Settings, side: str) -> dict[str, Any]:
    clips = score_side(workspace, side, [model.name for model in results.models], settings.tolerance)
    overall = f1_row("All matches", clips)
    students = results.students(settings.latency_budget_ms) or results.students() or results.models
    pictured = max(students, key=lambda model: model.val_f1).name
    return {
        "overall": overall,
        "matches": match_rows(clips),
        "cases": case_rows(clips),
        "latency_chart": _latency_chart(results, overall, settings.latency_budget_ms),
        "tolerance_chart": _tolerance_chart(clips, settings),
        "pictured": pictured,
        "failures": gallery(workspace.site, worst_failures(workspace, clips, pictured)),
    }


def _audits(entries: list[dict[str, Any]]) -> dict[str, Audit]:
    """By teacher, over all matches."""
    parts = defaultdict(list)
    for entry in entries:
        parts[entry["teacher"]].append(Audit(**{name: Counter(entry[name]) for name in vars(Audit())}))
    return {teacher: Audit.total(audits) for teacher, audits in parts.items()}


def write_report(results: Results, workspace: Workspace, settings: Settings, verdict: str) -> Path:
    """`verdict` says which student is the champion, and why."""
    side = next((side for side in ("test", "val") if any(m.scores.get(side) for m in results.models)), None)
    audit, trust, rounds = (
        json.loads((workspace.outputs / f"{name}.json").read_text())
        for name in ("audit", "trust", "rounds/summary")
    )
    terms = defaultdict(list)
    for model in results.models:
        for entry in model.terms:
            terms[entry].append(model.name)
    page = _TEMPLATES.get_template("page.html").render(
        results=results,
        models={model.name: model for model in results.models},
        verdict=verdict,
        side=side,
        tolerance=tolerance_text(settings.tolerance),
        min_rallies=MIN_RALLIES,
        trust=trust,
        rounds=rounds,
        audits=_audits(audit),
        audit_cases=CASES,
        fallbacks=[entry for entry in audit if entry["fell_back"]],
        terms=terms,
        mined=gallery(workspace.site, mined_frames(workspace)),
        **(_accuracy(results, workspace, settings, side) if side else {}),
    )
    path = workspace.outputs / "report.html"
    with atomic(path) as scratch:
        scratch.write_text(page, encoding="utf-8")
    return path
