"""Measures of a flight over time."""

from dataclasses import dataclass

import numpy as np

from skytwin_replay.analysis import Analysis
from skytwin_replay.episode import Episode
from skytwin_replay.polyline import arc_lengths_m, distances_m, first_reached
from skytwin_replay.rules import Rules
from skytwin_replay.scores.search import approach_of
from skytwin_replay.task import Route
from skytwin_replay.track import Track
from skytwin_scene.arrays import Floats


@dataclass(frozen=True, eq=False)
class Trace:
    label: str
    unit: str
    t_s: Floats
    values: Floats
    guide: Floats | float | None = None
    """What the values are judged against: the plan, or a limit."""


def traces(episode: Episode, analysis: Analysis, rules: Rules) -> dict[str, Trace]:
    """Those of `goal`, `error`, `clearance`, `height`, `speed` and `coverage` that can be known."""
    found = {}
    # An evaluator's log gives the distance to the goal even where it gives no path.
    approach = approach_of(episode) if episode.task.is_search else None
    if approach and len(approach.t_s):
        radius_m = rules.goal_radius_m
        found["goal"] = Trace("To goal", "m", approach.t_s, approach.distances_m, radius_m)
    if episode.flown is None:
        return found
    route = None if episode.task.is_search else episode.task.route
    return found | _along_track(episode.flown, route, analysis, rules)


def _along_track(
    flown: Track, route: Route | None, analysis: Analysis, rules: Rules
) -> dict[str, Trace]:
    t_s, found, planned_z_m = flown.t_s, {}, None
    if route is not None:
        error_m = distances_m(flown.positions_m, route.positions_m)
        found["error"] = Trace("Off route", "m", t_s, error_m, rules.tolerance_m)
    if analysis.sweep is not None:
        clearances_m = analysis.sweep.clearances_m
        found["clearance"] = Trace("Clearance", "m", t_s, clearances_m, rules.body_radius_m)
    if route is not None and analysis.progress is not None:
        rows = np.arange(len(route))
        planned_z_m = np.interp(analysis.progress.route_rows, rows, route.positions_m[:, 2])
    found["height"] = Trace("Height (z)", "m", t_s, flown.positions_m[:, 2], planned_z_m)
    found["speed"] = Trace("Speed", "m/s", t_s, _speeds_m_s(flown))
    if route is not None:
        found["coverage"] = Trace("Coverage", "%", t_s, 100 * _coverage(route, flown, rules))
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
