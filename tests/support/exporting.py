"""Running `skytwin export` in the test's own process, and an episode with everything in it."""

from pathlib import Path

import numpy as np
import pytest

from skytwin.cli.main import app
from skytwin_replay.episode.episode import Episode, Event
from skytwin_replay.episode.task import Task
from skytwin_replay.episode.trajectory import Trajectory

FORMULA = '=HYPERLINK("http://127.0.0.1/","<b>x</b>")'


@pytest.fixture(autouse=True)
def no_analytics(monkeypatch):
    """Rerun sends none where this is set."""
    monkeypatch.setenv("CI", "true")


def export(*arguments):
    """The exit status. What the command refuses is raised."""
    return app(["export", *map(str, arguments)], standalone_mode=False)


def flight_log(start_s=100.0, **fields):
    """Ten seconds along +x at 1 m/s, scored from 2 to 8. Row 4 is invalid, and row 7 a reset."""
    seconds = np.arange(11.0)
    t_s = start_s + seconds
    positions_m = np.column_stack([seconds, 0 * seconds, 5 + 0 * seconds])
    level = Trajectory.level(t_s, positions_m, 0.1 * seconds)
    estimated = Trajectory(t_s, positions_m, level.wxyz, seconds != 4, seconds == 7)
    commanded = Trajectory.level(t_s[2:9:2] + 0.5, positions_m[2:9:2] + np.eye(3)[1], np.zeros(4))
    events = (
        Event(start_s - 1, "message", FORMULA),
        Event(start_s + 1, "mode", "Takeoff"),
        Event(start_s + 2.5, "mode", "@Offboard"),
        Event(start_s + 7, "reset"),
    )
    known = {
        "task": Task(instruction=FORMULA),
        "estimated": estimated,
        "commanded": commanded,
        "scored_span_s": (start_s + 2, start_s + 8),
        "events": events,
    }
    return Episode(Path("log"), **known | fields)
