"""Headless Chromium on the real MLflow UI. Set SCREENSHOTS to a folder to keep what it saw."""

import os
import re
import shutil
import signal
import socket
import subprocess
import sys
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright

from pipelines.cli import main
from pipelines.publishing import publish
from tests.pipelines.finished import ODD_NAME, add_model, make_workspace, results_of, settings_with

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
QUIET = ["--disable-gpu", "--disable-quic", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
PATIENCE_MS = 120_000


@pytest.fixture(scope="module")
def workspace(tmp_path_factory):
    workspace = make_workspace(tmp_path_factory.mktemp("published"), test=5)
    models = [("big", 0.95, 80, "teacher"), ("fast", 0.8, 1.25), ("accurate", 0.9, 3.5)]
    results = results_of(workspace, *(add_model(workspace, *model) for model in models))
    publish(results, workspace, settings_with())
    return workspace


@pytest.fixture
def page():
    """It fails the test if a name runs as script, or if the page asks for anything beyond this machine."""
    if not CHROMIUM:
        pytest.skip("no chromium on PATH")
    expect.set_options(timeout=PATIENCE_MS)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=CHROMIUM, args=QUIET)
        page, dialogs, requests = browser.new_page(viewport={"width": 1400, "height": 1800}), [], []
        page.set_default_timeout(PATIENCE_MS)
        page.on("dialog", lambda dialog: (dialogs.append(dialog.message), dialog.dismiss()))
        page.context.on("request", lambda request: requests.append(request.url))
        yield page
        browser.close()
    assert not dialogs
    assert not [url for url in requests if not re.match(r"(blob:)?http://127\.0\.0\.1:|data:|file:", url)]


@pytest.fixture
def address(page, workspace, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    log, guard = tmp_path / "network.log", Path(__file__).parents[1] / "guard"
    # MLflow keeps quiet by itself under pytest and in CI, so the server sees neither.
    environment = {"HOME": str(tmp_path), "PYTHONPATH": str(guard), "NETWORK_GUARD_LOG": str(log)}
    command = [Path(sys.executable).with_name("balldistill"), "ui", "--port", str(port)]
    with subprocess.Popen(
        command, cwd=workspace.root, env=environment, stdout=subprocess.PIPE, text=True, process_group=0
    ) as server:
        try:
            yield next(line.split()[1] for line in server.stdout if line.startswith("MLflow: "))
        finally:
            os.killpg(server.pid, signal.SIGINT)
    processes = log.read_text()
    assert "uvicorn" in processes
    assert not re.findall("^blocked.*|.*(?:huey|job_runner).*", processes, re.MULTILINE)


def screenshot(page, name):
    if folder := os.environ.get("SCREENSHOTS"):
        page.screenshot(path=Path(folder) / f"{name}.png", full_page=True)


def test_two_students_are_compared_and_their_report_opens(page, address):
    page.goto(address)
    for name in ("fast", "accurate"):
        row = page.get_by_role("row").filter(has_text=re.compile(rf"{name}-\w{{6}}"))
        row.get_by_role("checkbox", name="row selection").check()
    screenshot(page, "runs")
    page.get_by_role("button", name="Compare").click()
    expect(page.get_by_role("row", name=re.compile(r"Run Name: fast-\w+ accurate-\w+"))).to_be_visible()
    # The table's names and values are separate grids, so a row is whatever lies at one height.
    for metric, values in {"test_f1": ["0.8", "0.9"], "latency_ms": ["1.25", "3.5"]}.items():
        top = page.get_by_role("link", name=metric, exact=True).bounding_box()["y"]
        for value in values:
            cells = page.get_by_text(value, exact=True)
            expect(cells.first).to_be_attached()
            assert any(abs(cell.bounding_box()["y"] - top) < 20 for cell in cells.all()), (metric, value)
    screenshot(page, "comparison")
    telemetry = page.request.get(f"{address.split('#')[0]}ajax-api/3.0/mlflow/ui-telemetry")
    assert telemetry.json()["disable_ui_telemetry"]

    page.get_by_role("link", name=re.compile("^[0-9a-f]{32}$")).first.click()
    page.get_by_role("tab", name="Artifacts").click()
    page.get_by_text("report.html").first.click()
    report = page.frame_locator("iframe").locator("body")
    expect(report).to_contain_text("The champion is now accurate")
    expect(report).to_contain_text(f"{ODD_NAME} test/{ODD_NAME} 0")
    screenshot(page, "attached")


def test_report_opens_from_disk_with_names_as_text(page, workspace):
    page.goto((workspace.outputs / "report.html").as_uri())
    expect(page.get_by_role("cell", name=f"{ODD_NAME} test", exact=True)).to_be_visible()
    assert page.evaluate("document.scripts.length") == 0
    assert page.evaluate("[...document.images].map(image => image.naturalWidth)")[:2] == [512, 192]
    screenshot(page, "report")


def test_ui_says_when_its_port_is_taken(workspace, monkeypatch, capsys):
    monkeypatch.chdir(workspace.root)
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert main(["ui", "--port", str(taken.getsockname()[1])]) == 1
    assert "is not free" in capsys.readouterr().err
