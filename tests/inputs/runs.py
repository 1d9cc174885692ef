"""Suites and runs as inputs, read by the commands themselves."""

import json
import shutil
from pathlib import Path
from unittest import mock

from typer.testing import CliRunner

from skytwin.cli.main import app
from skytwin_core.files.access import cache_dir
from tests.support.files import aerialdojo
from tests.support.scenes.yard import write_yard

STORED = Path(__file__).parents[1] / "stored"

_EVERY_KEY = """format = 1
scene = "yard"
seeds = 2
first_seed = 3
frames = "none"
lod_px = 1.0
ulogs = "none"
paper_tables = true
gates = ["every:success>=1", "no-worse:avg_tcr:0.02"]
baseline = "earlier"
policy_timeout_s = 5
episode_timeout_s = 60

[[tasks]]
kind = "landing"
target = "hut"

[[tasks]]
path = "tasks/*.mcap"
stages = "tasks"
limit = 1

[[tasks]]
path = "tasks/SemanticOGS"
scene = "yard/scene.toml"

[policies.first]
use = "expert"
label = "première"
depends_on = "tasks/landing.mcap"
interface = { kind = "native", step_s = 0.2 }

[vehicles]
iris = { kind = "quadrotor", airframe = "iris", pacing = "stream" }

[faults.windy]
wind = { speed_m_s = 3 }

[rules]
tolerance_m = 2.5
"""
_ONE_FLIGHT = 'scene = "{}"\nframes = "none"\n[[tasks]]\nkind = "landing"\n'


def command(*words):
    """What it printed. An error is raised as it is."""
    done = CliRunner().invoke(app, list(map(str, words)), catch_exceptions=False)
    assert done.exit_code in (0, 1), done.output
    return done.stdout


def write_suite(folder):
    write_yard(folder / "yard")
    row = aerialdojo.task_row(0)
    task_file = aerialdojo.write_partition(folder / "tasks", [row])
    shutil.copy(STORED / "v1/landing.mcap", folder / "tasks")
    shutil.copytree(STORED / "run-v1/run/calm", folder / "earlier")
    poses = [{"position_ned_m": [x, 0, -5], "quaternion_xyzw": [0, 0, 0, 1]} for x in (0, 5, 9)]
    routes = Path(str(task_file.parent).replace("SemanticOGS", "TrajectoryDATA"))
    routes.mkdir(parents=True)
    (routes / "0.json").write_text(json.dumps({"trajectory": poses}, indent=1))
    (folder / "suite.toml").write_text(_EVERY_KEY, "utf-8")


def checked(folder, file):
    return command("eval", folder / "suite.toml", "--out", folder / "run", "--check")


def write_finished_run(folder):
    """It is flown once, and then copied."""
    flown = cache_dir() / "a finished run"
    if not flown.exists():
        yard = write_yard(cache_dir() / "its yard")
        flown.mkdir()
        (flown / "suite.toml").write_text(_ONE_FLIGHT.format(yard.source))
        resumed(flown, None)
    shutil.copytree(flown, folder, dirs_exist_ok=True)


def resumed(folder, file):
    command("eval", folder / "suite.toml", "--out", folder / "run", "--workers", 1)
    return {path.name: path.stat().st_mtime_ns for path in folder.rglob("*.mcap")}


def write_two_runs(folder):
    for name in ("before", "after"):
        shutil.copytree(STORED / "run-v1/run/calm", folder / name)


def judged(folder, file):
    """By `view`, as far as its list of episodes, by `score` and by `compare`."""
    before, after, out = folder / "before", folder / "after", folder / "out"
    gated = "--gate", "success>=1", "--json", out / "a.json", "--junit", out / "a.xml"
    with mock.patch("skytwin.cli.view_server.serve", lambda catalog, *_: catalog.snapshot.index()):
        command("view", before, after, "--no-browser")
    return command("score", after, *gated), command("compare", before, after, *gated)
