"""Flights that leave part of the route out: they stay put, stop short, run out or cut across."""

import numpy as np

from skytwin_replay.alignment import ROW, at_rows
from skytwin_replay.diagnosis.evidence import Evidence
from skytwin_replay.diagnosis.fault import Fault
from skytwin_replay.polyline import distances_m, distances_to_m, length_m
from skytwin_scene.arrays import Floats

_RESTING_PACE = 0.3
"""Advancing at less than this share of its own usual pace is being at rest."""


def never_moved(evidence: Evidence) -> Fault | None:
    flown, route, tolerance_m = evidence.flown, evidence.route, evidence.tolerance_m
    reach_m = distances_to_m(flown.positions_m, flown.positions_m[0]).max()
    if reach_m > tolerance_m:
        return None
    if distances_to_m(route.positions_m, flown.positions_m[0]).max() <= tolerance_m:
        return None  # Nor should it have.
    stayed = f"Stayed within {reach_m:.1f} m of" if reach_m >= 0.05 else "Never left"
    text = f"{stayed} its start; the route is {route.length_m:.0f} m long."
    return Fault("never_moved", text, evidence.t_after(0))


def stopped_short(evidence: Evidence, t_s: Floats, rows: Floats) -> Fault | None:
    """Why a flight that was at these rows of its route at these times did not get to its end."""
    route, outline, ending = evidence.route, evidence.outline, evidence.episode.ending
    rows = np.maximum.accumulate(rows)
    reached_m = float(at_rows(route.along_m, rows[-1:])[0])
    left_m = route.length_m - reached_m
    if left_m <= evidence.tolerance_m / 2:
        return None
    to_go = f"with {left_m:.1f} m of {route.length_m:.0f} m to go"
    rest_s = _rest_s(evidence, t_s, rows)
    if rest_s is None and ending in ("budget", None):
        text = f"Was still on its way at {evidence.when(t_s[-1])}, when its steps ran out {to_go}."
        return Fault("budget_exhausted", text, _fell_behind_s(evidence, t_s, rows))
    if rest_s is None and ending != "stop":
        text = f"Was still on its way at {evidence.when(t_s[-1])}, when it was ended {to_go}."
        return Fault("unknown", text, float(t_s[-1]), layer=None)

    rest_s = float(t_s[-1]) if rest_s is None else rest_s
    begins_m, ends_m = route.along_m[[outline.first, outline.last]]
    has_way_out = not outline.is_landing and ends_m < route.length_m - 1e-3
    if has_way_out and reached_m >= ends_m - evidence.tolerance_m:
        text = f"Finished the {outline.name}, but stopped at {evidence.when(rest_s)} {to_go}."
        return Fault("skipped_return", text, rest_s)
    share = (reached_m - begins_m) / max(ends_m - begins_m, 1e-9)
    where = f" {share * 100:.0f} % of the way through the {outline.name}," * bool(0 < share < 1)
    return Fault("early_stop", f"Stopped at {evidence.when(rest_s)},{where} {to_go}.", rest_s)


def _rest_s(evidence: Evidence, t_s: Floats, rows: Floats) -> float | None:
    """When it came to rest for good, if it did. The route's rows are the measure of progress."""
    most = int(np.searchsorted(rows, 0.8 * rows[-1]))
    if t_s[most] <= t_s[0]:
        return None
    rows_per_s = rows[most] / (t_s[most] - t_s[0])
    lead = rows - _RESTING_PACE * rows_per_s * t_s
    moves = np.flatnonzero(lead >= np.maximum.accumulate(lead))
    # A rest is longer than it takes to cross the tolerance, and than the pauses it often makes.
    crossing_s = evidence.tolerance_m * len(evidence.route) / evidence.route.length_m / rows_per_s
    pauses_s, last_move = np.sort(np.diff(t_s[moves])), moves[-1]
    habit_s = pauses_s[-3] if len(pauses_s) >= 3 else 0.0
    if t_s[-1] - t_s[last_move] < 1.2 * max(crossing_s, habit_s):
        return None
    return evidence.t_after(int(np.searchsorted(evidence.flown.t_s, t_s[last_move] - 1e-9)))


def _fell_behind_s(evidence: Evidence, t_s: Floats, rows: Floats) -> float:
    """When it fell behind the route's row a step, never to catch up; else when it ended."""
    step_t_s, along_m = evidence.episode.step_t_s, evidence.route.along_m
    if step_t_s is None or len(step_t_s) != len(along_m):
        return float(t_s[-1])
    behind_m = along_m - at_rows(along_m, np.interp(step_t_s, t_s, rows))
    level = np.flatnonzero(behind_m <= evidence.tolerance_m / 2)
    return float(step_t_s[min(level[-1] + 1 if len(level) else 0, len(step_t_s) - 1)])


def shortcut(evidence: Evidence, straight_only: bool = False) -> Fault | None:
    """It leaves the main stage, and reaches the final point by a shorter way."""
    route, outline, tolerance_m = evidence.route, evidence.outline, evidence.tolerance_m
    if evidence.end_gap_m > tolerance_m or evidence.strayed is None:
        return None
    left = evidence.left_route(evidence.strayed)
    before = max(left - 1, 0)
    left_m, (begins_m, ends_m) = (
        evidence.along_m[before],
        route.along_m[[outline.first, outline.last]],
    )
    if not begins_m - 2 * tolerance_m <= left_m < ends_m - 1.5 * tolerance_m:
        return None
    after = evidence.strides[:, ROW] > before
    way_m = np.vstack([evidence.flown.positions_m[before], evidence.strides[after, :3]])
    arrived = max(int(np.argmax(distances_to_m(way_m, route.positions_m[-1]) <= tolerance_m)), 1)
    if distances_to_m(way_m[arrived:], route.positions_m[-1]).max(initial=0) <= 2 * tolerance_m:
        way_m = np.vstack([way_m[:arrived], route.positions_m[-1]])  # Waiting there is no detour.
    flown_m, planned_m = length_m(way_m), route.length_m - left_m
    is_straight = distances_m(way_m, way_m[[0, -1]]).max() <= tolerance_m / 2
    saved_m = planned_m - flown_m
    if not is_straight and (straight_only or saved_m < max(2 * tolerance_m, 0.08 * planned_m)):
        return None
    t_s = float(evidence.flown.t_s[left])
    text = (
        f"Left the {outline.name} at {evidence.when(t_s)}, and reached the final point in "
        f"{flown_m:.0f} m where the route takes {planned_m:.0f} m."
    )
    return Fault("shortcut", text, t_s)
