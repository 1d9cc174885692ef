"""Measures of a flight over time, one value for each row of its flown track."""

from dataclasses import dataclass

import numpy as np

from skytwin_replay.analysis import Analysis
from skytwin_replay.episode import Episode
from skytwin_replay.polyline import arc_lengths_m, distances_m, first_reached
from skytwin_replay.rules import Rules
from skytwin_replay.task import Route
from skytwin_replay.track import Track
from skytwin_scene.arrays import Floats


@dataclass(frozen=True, eq=False)
class Trace:
    label: str
    unit: str
    values: Floats
    guide: Floats | None = None
    """What the values are judged against: a limit, or the plan."""


def traces(episode: Episode, analysis: Analysis, rules: Rules) -> dict[str, Trace]:
    """Those of `error`, `goal`, `clearance`, `height`, `speed` and `coverage` that can be known."""
    flown, task = episode.flown, episode.task
    if flown is None:
        return {}
    route = None if task.is_search else task.route
    level = np.ones(len(flown))
    found = {}
    if route is not None:
        error_m = distances_m(flown.positions_m, route.positions_m)
        found["error"] = Trace("Off route", "m", error_m, rules.tolerance_m * level)
    if task.goal is not None:
        left_m = np.linalg.norm(flown.positions_m - task.goal.position_m, axis=1)
        found["goal"] = Trace("To goal", "m", left_m, rules.goal_radius_m * level)
    if analysis.sweep is not None:
        clearances_m = analysis.sweep.clearances_m
        found["clearance"] = Trace("Clearance", "m", clearances_m, rules.body_radius_m * level)
    planned_z_m = None
    if route is not None and analysis.progress is not None:
        rows = np.arange(len(route))
        planned_z_m = np.interp(analysis.progress.route_rows, rows, route.positions_m[:, 2])
    found["height"] = Trace("Height (z)", "m", flown.positions_m[:, 2], planned_z_m)
    found["speed"] = Trace("Speed", "m/s", _speeds_m_s(flown))
    if route is not None:
        found["coverage"] = Trace("Coverage", "%", 100 * _coverage(route, flown, rules))
    return found


def _speeds_m_s(flown: Track) -> Floats:
    """Over the move into each row."""
    moved_m = np.diff(arc_lengths_m(flown.positions_m), prepend=0)
    took_s = np.diff(flown.t_s, prepend=flown.t_s[0])
    return np.divide(moved_m, took_s, out=np.zeros(len(flown)), where=(took_s > 0) & ~flown.resets)


def _coverage(route: Route, flown: Track, rules: Rules) -> Floats:
    """Avg. TCR of the flight so far."""
    reached = [
        first_reached(route.positions_m, flown.positions_m, within_m)
        for within_m in rules.tcr_thresholds_m
    ]
    rows = np.sort(np.concatenate(reached))
    return np.searchsorted(rows, np.arange(len(flown)), side="right") / len(rows)
