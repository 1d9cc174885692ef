"""examples/plugin, installed as a user would install it."""

import ast
import json
import os
import re
import shutil
import subprocess
import sys

import numpy as np
import pytest
from playwright.sync_api import expect
from typer.testing import CliRunner

import skytwin
from skytwin.cli.main import app
from skytwin_replay.readers.base import LoadOptions
from skytwin_replay.runs.run import load_run
from skytwin_viewer.app.panels import slow_panels
from skytwin_viewer.app.state import ViewState
from skytwin_viewer.model.catalog import CatalogSnapshot
from tests.conftest import ROOT
from tests.support.browser import launched, visit
from tests.support.scenes.yard import write_yard

EXAMPLE = ROOT / "examples" / "plugin"
# Its fastest second covers 2, 3 and 6 m along the three axes, which is 7 m.
TRACKLOG = "# tracklog 1\n0 0 0 20 0\n2 1 0 20 0\n3 3 3 26 90\n5 3 4 26 90\n"
NAMES = ("Top speed", "on lagging", "flight log: tracklog")


def run(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr


def check_commands(command, folder):
    """Fly the vehicle and read the log, and find both, with the metric, in every command."""
    write_yard(folder / "yard")
    (folder / "slow.toml").write_text('kind = "lagging"\nlag_s = 0.15\n')
    flight = "--scene yard --task landing --policy expert --vehicle slow.toml --frames none"
    assert command(f"fly {flight} --out flights")[0] == 0
    (folder / "flights" / "field.txt").write_text(TRACKLOG)

    status, printed = command("score flights --json scores.json")
    assert status == 0
    assert "top_speed_m_s" in printed
    episodes = json.loads((folder / "scores.json").read_text())["episodes"]
    speeds = {each["name"]: each["metrics"]["top_speed_m_s"] for each in episodes}
    assert speeds == pytest.approx({"field": 7.0, "landing-0": 5.0}, abs=0.01)
    assert command("score flights --gate top_speed_m_s<=6.1")[0] == 0
    assert command("score flights --gate top_speed_m_s<=5.9")[0] == 1

    assert command("export flights --to report.html")[0] == 0
    report = (folder / "report.html").read_text("utf-8")
    assert [name for name in NAMES if name not in report] == []


def test_it_imports_only_the_public_api():
    nodes = [n for file in EXAMPLE.rglob("*.py") for n in ast.walk(ast.parse(file.read_bytes()))]
    modules = {node.module for node in nodes if isinstance(node, ast.ImportFrom)}
    modules |= {name.name for node in nodes if isinstance(node, ast.Import) for name in node.names}
    assert {m for m in modules if m.startswith("skytwin")} == {"skytwin", "skytwin.plugins"}


def test_all_three_are_in_score_a_gate_the_report_and_the_viewer(
    plugin_site, tmp_path, monkeypatch
):
    offline = "--no-deps", "--no-build-isolation", "--no-index"
    run(sys.executable, "-m", "pip", "install", *offline, "--target", plugin_site, EXAMPLE)
    monkeypatch.chdir(tmp_path)

    def command(line):
        done = CliRunner().invoke(app, line.split(), catch_exceptions=False)
        return done.exit_code, done.stdout

    check_commands(command, tmp_path)

    snapshot = CatalogSnapshot((load_run([tmp_path / "flights"], LoadOptions()),))
    state, shown = ViewState(snapshot), ""
    for entry in snapshot.entries.values():
        state.select(entry)
        panels = "".join(slow_panels(state, None).values())
        assert "Top speed" in panels
        shown += panels
    assert [name for name in NAMES if name not in shown] == []

    # At 5 m/s in steps of 0.2 s, the lag settles at the sum of a geometric series.
    flown = skytwin.read_episode("flights/landing-0.mcap")
    lag_m = np.linalg.norm(flown.sent.positions_m - flown.true.positions_m, axis=1).max()
    assert lag_m == pytest.approx(1 / np.expm1(0.2 / 0.15), abs=0.01)
    assert skytwin.score(EXAMPLE / "hop.tracklog")[0].metrics["top_speed_m_s"] == 5


@pytest.mark.slow
def test_it_works_from_wheels_outside_the_checkout(tmp_path):
    for source in (ROOT, shutil.copytree(EXAMPLE, tmp_path / "source")):
        wheel = "-t", "wheel", "-d", tmp_path / "wheels"
        run(sys.executable, "-m", "hatchling", "build", *wheel, cwd=source)
    shutil.rmtree(tmp_path / "source")
    environment = {key: value for key, value in os.environ.items() if key != "PYTHONPATH"}
    away = {"cwd": tmp_path, "env": environment}
    run(sys.executable, "-m", "venv", "env", **away)
    run("env/bin/pip", "install", "-q", *tmp_path.glob("wheels/*.whl"), **away)
    program = str(tmp_path / "env/bin/skytwin")

    def command(line):
        done = subprocess.run([program, *line.split()], capture_output=True, text=True, **away)
        return done.returncode, done.stdout

    check_commands(command, tmp_path)
    assert "skytwin-example 1.0 adds" in command("doctor")[1]

    view = [program, "view", "flights", "--no-browser", "--port", "0"]
    with subprocess.Popen(view, stdout=subprocess.PIPE, text=True, **away) as server:
        try:
            line = next(line for line in server.stdout if "viewer is at" in line)
            with launched() as browser:
                page = visit(browser, re.search(r"http://\S+", line)[0])
                for episode, flown_by in zip(("landing-0", "field"), NAMES[1:], strict=True):
                    page.locator(".episode", has_text=episode).click()
                    expect(page.locator("body")).to_contain_text(flown_by)
                    expect(page.locator("#scores")).to_contain_text("Top speed")
        finally:
            server.kill()
