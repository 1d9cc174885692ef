"""Measures of a flight over time."""

from dataclasses import dataclass, replace

import numpy as np

from skytwin_core.geometry.polyline import arc_lengths_m, distances_m, first_reached
from skytwin_core.utils.arrays import Bools, Floats
from skytwin_replay.analysis.analyse import Analysis
from skytwin_replay.analysis.diagnosis.tracking_errors import Disagreement, disagreements
from skytwin_replay.analysis.gap.distance import APART_M, distances_over_time
from skytwin_replay.analysis.metrics.search import approach_of
from skytwin_replay.episode.episode import Episode
from skytwin_replay.episode.scoring_config import ScoringConfig
from skytwin_replay.episode.task import Route
from skytwin_replay.episode.trajectory import Trajectory

ALIKE_M = 0.01
"""Tracks this close are one track, as when a vehicle teleports to what was asked."""


@dataclass(frozen=True, eq=False)
class Trace:
    """One quantity over time, for a chart."""

    label: str
    unit: str
    t_s: Floats
    values: Floats
    guide: Floats | float | None = None
    """What the values are judged against: the plan, or a limit."""
    breaks: Bools | None = None
    """True where a line must not be drawn from the row before: nothing is known in between."""


def traces(episode: Episode, analysis: Analysis, rules: ScoringConfig) -> dict[str, Trace]:
    """Return each quantity that can be known over the scored part of a flight, by name.

    They are `goal`, `original`, `error`, `tracking`, `estimate`, `clearance`, `height`, `speed`,
    `coverage` and `latency`.
    """
    found = {}
    # An evaluator's log gives the distance to the goal even where it gives no path.
    approach = approach_of(episode) if episode.task.is_search else None
    if approach and len(approach.t_s):
        radius_m = rules.goal_radius_m
        found["goal"] = Trace("To goal", "m", approach.t_s, approach.distances_m, radius_m)
    if episode.flown is None:
        return found
    if episode.original:
        t_s, apart_m = distances_over_time(episode.original, episode.flown)
        found |= {"original": Trace("To original", "m", t_s, apart_m, APART_M)} if len(t_s) else {}
    route = None if episode.task.is_search else episode.task.route
    if route is not None:
        flown = episode.flown
        error_m = distances_m(flown.positions_m, route.positions_m)
        found["error"] = Trace(
            "Off route", "m", flown.t_s, error_m, rules.tolerance_m, flown.resets
        )
    found |= _gaps(episode, rules) | _along_track(episode.flown, route, analysis, rules)
    return found | _latency(episode, float(episode.flown.t_s[-1]))


def motion_traces(track: Trajectory) -> dict[str, Trace]:
    """Return the traces `height` and `speed`, which need no task."""
    t_s, breaks = track.t_s, track.resets
    return {
        "height": Trace("Height (z)", "m", t_s, track.positions_m[:, 2], breaks=breaks),
        "speed": Trace("Speed", "m/s", t_s, _speeds_m_s(track), breaks=breaks),
    }


def _gaps(episode: Episode, rules: ScoringConfig) -> dict[str, Trace]:
    """Return the distances between the tracks, which are what the diagnosis names a layer by."""
    found = {}
    for gap in sorted(disagreements(episode), key=lambda gap: gap.cause != "tracking_error"):
        if gap.cause == "tracking_error":
            name, label, pair = "tracking", "Tracking gap", (episode.commanded, episode.estimated)
        else:
            name, label, pair = "estimate", "Estimate gap", (episode.true, episode.estimated)
        known, breaks = _where_known(gap, [track for track in pair if track is not None])
        if known.any() and gap.gaps_m[known].max() > ALIKE_M:
            t_s, gaps_m = gap.t_s[known], gap.gaps_m[known]
            found[name] = Trace(label, "m", t_s, gaps_m, rules.tolerance_m, breaks)
    return found


def _latency(episode: Episode, end_s: float) -> dict[str, Trace]:
    """Return each answer's latency at the time of its observation, unless none took any time.

    The last one lasts until the end, so that it is known at a crash.
    """
    step_t_s = np.empty(0) if episode.step_t_s is None else episode.step_t_s
    timed = {d.step: d.latency_s for d in episode.decisions if d.latency_s is not None}
    steps = sorted(step for step in timed if 0 <= step < len(step_t_s))
    latencies_ms = 1000 * np.array([timed[step] for step in steps])
    if not latencies_ms.any():
        return {}
    t_s = step_t_s[steps]
    if t_s[-1] < end_s:
        t_s, latencies_ms = np.append(t_s, end_s), np.append(latencies_ms, latencies_ms[-1])
    return {"latency": Trace("Latency", "ms", t_s, latencies_ms)}


def _where_known(gap: Disagreement, tracks: list[Trajectory]) -> tuple[Bools, Bools]:
    """Return the gap's rows at which all tracks are valid, and which of those follow a hole."""
    known, invalid_so_far = np.ones(len(gap.t_s), dtype=bool), np.zeros(len(gap.t_s))
    for track in tracks:
        rows = np.maximum(np.searchsorted(track.t_s, gap.t_s, side="right") - 1, 0)
        known &= track.valid[rows]
        invalid_so_far += np.cumsum(~track.valid)[rows]
    return known, np.diff(invalid_so_far[known], prepend=np.inf) > 0


def _along_track(
    flown: Trajectory, route: Route | None, analysis: Analysis, rules: ScoringConfig
) -> dict[str, Trace]:
    t_s, found = flown.t_s, {}
    if analysis.sweep is not None:
        clearances_m, radius_m = analysis.sweep.clearances_m, rules.body_radius_m
        found["clearance"] = Trace("Clearance", "m", t_s, clearances_m, radius_m, flown.resets)
    found |= motion_traces(flown)
    if route is not None and analysis.progress is not None:
        rows = np.arange(len(route))
        planned_z_m = np.interp(analysis.progress.route_rows, rows, route.positions_m[:, 2])
        found["height"] = replace(found["height"], guide=planned_z_m)
    if route is not None:
        found["coverage"] = Trace("Coverage", "%", t_s, 100 * _coverage(route, flown, rules))
    return found


def _speeds_m_s(flown: Trajectory) -> Floats:
    """Return the speed of the move into each row."""
    moved_m = np.diff(arc_lengths_m(flown.positions_m), prepend=0)
    took_s = np.diff(flown.t_s, prepend=flown.t_s[0])
    return np.divide(moved_m, took_s, out=np.zeros(len(flown)), where=(took_s > 0) & ~flown.resets)


def _coverage(route: Route, flown: Trajectory, rules: ScoringConfig) -> Floats:
    """Return, for each row, the Avg. TCR of the flight up to that row."""
    reached = [
        first_reached(route.positions_m, flown.positions_m, within_m)
        for within_m in rules.tcr_thresholds_m
    ]
    rows = np.sort(np.concatenate(reached))
    return np.searchsorted(rows, np.arange(len(flown)), side="right") / len(rows)
