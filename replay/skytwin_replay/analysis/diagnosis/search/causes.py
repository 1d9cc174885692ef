"""Why a search failed. Its distances to the goal are enough, and a path and a mesh say more."""

from dataclasses import replace

import numpy as np

from skytwin_core.utils.arrays import vec3
from skytwin_replay.analysis.diagnosis.fault import step_at, when
from skytwin_replay.analysis.diagnosis.search.circling import Circling
from skytwin_replay.analysis.diagnosis.search.phrases import (
    at,
    circled,
    metres,
    metres_at,
    radius,
    sentence,
)
from skytwin_replay.analysis.diagnosis.search.place import Visit
from skytwin_replay.analysis.diagnosis.search.reading import Search
from skytwin_replay.analysis.metrics.search import Approach, came_within, has_stopped
from skytwin_replay.analysis.places import the
from skytwin_replay.analysis.verdict import Diagnosis, Finding
from skytwin_replay.episode.episode import Episode

_WORTH_SAYING_M = 0.5
"""A nearest approach is mentioned when it beats the first and the final distance by this much."""
_USED_UP_SHARE = 0.5
"""Circling used up a search's steps if it took this share of them."""


def diagnose_search(search: Search) -> Diagnosis:
    """Say what the search itself got wrong. Collisions and system faults are not looked for."""
    episode, approach = search.episode, search.approach
    if approach is None:
        return Diagnosis("unknown", "The goal's position is not known, so nothing was measured.")
    final = metres(search, approach.final_m)
    if has_stopped(episode) and approach.final_m <= search.rules.goal_radius_m:
        return Diagnosis(
            "none",
            f"Stopped {final} from the goal, inside {radius(search)}, after flying "
            f"{approach.travelled_m:.1f} m.",
        )
    if not has_stopped(episode) and episode.ending != "budget":
        text = f"Ended {final} from the goal, without stopping."
        return replace(_diagnosis(search, search.end_s, "unknown", text), layer=None)
    diagnosis = _failure(search, approach)
    if visit := search.visit:
        diagnosis = replace(diagnosis, place=visit.place.name, place_m=visit.place.position_m)
    return replace(diagnosis, summary=diagnosis.summary.removesuffix(".") + _sight_clause(search))


def _failure(search: Search, approach: Approach) -> Diagnosis:
    """Name the cause of a search that stopped outside the radius, or ran out of steps."""
    episode, rules = search.episode, search.rules
    was_inside = came_within(episode, approach, rules.goal_radius_m)
    if not was_inside and _reach_m(episode, approach) <= rules.tolerance_m:
        return _never_moved(search, approach)
    if not was_inside and search.visit:
        return _wrong_target(search, approach, search.visit)
    if not has_stopped(episode):
        diagnosis = _out_of_steps(search, approach)
        if was_inside and approach.final_m > rules.goal_radius_m:
            return replace(diagnosis, findings=(_had_been_inside(search, approach),))
        return diagnosis
    if was_inside:
        return _passed_without_stopping(search, approach)
    return _stopped_too_far(search, approach, surely_outside=was_inside is False)


def _never_moved(search: Search, approach: Approach) -> Diagnosis:
    episode = search.episode
    reach_m = _reach_m(episode, approach)
    stayed = f"Stayed within {reach_m:.1f} m of" if reach_m >= 0.05 else "Never left"
    ended = "stopped" if has_stopped(episode) else "ran out of steps"
    text = (
        f"{stayed} the start, and {ended}{at(search, search.end_s)}, "
        f"{metres(search, approach.final_m)} from the goal."
    )
    start_s = float(approach.t_s[0]) if episode.flown and len(approach.t_s) else 0.0
    return _diagnosis(search, start_s, "never_moved", text)


def _wrong_target(search: Search, approach: Approach, visit: Visit) -> Diagnosis:
    ended = "stopped" if has_stopped(search.episode) else "ran out of steps"
    text = (
        f"Made for {the(visit.place.name)} from {when(search.episode, visit.set_off_s)}, and "
        f"{ended}{at(search, search.end_s)}, {visit.gap_m:.1f} m from it and "
        f"{metres(search, approach.final_m)} from the goal."
    )
    return _diagnosis(search, visit.set_off_s, "wrong_target", text)


def _out_of_steps(search: Search, approach: Approach) -> Diagnosis:
    """Name `oscillation` if going round or to and fro took the steps, else `budget_exhausted`."""
    ran_out = (
        f"ran out of steps{at(search, search.end_s)}, "
        f"{metres(search, approach.final_m)} from the goal"
    )
    if approach.final_m <= search.rules.goal_radius_m:
        text = sentence(f"{ran_out}: inside {radius(search)}, but it never stopped")
        return _diagnosis(search, search.end_s, "budget_exhausted", text)
    circling = _costly_circling(search)
    if circling is None:
        text = f"{ran_out}, after flying {approach.travelled_m:.1f} m{_nearest(search, approach)}"
        return _diagnosis(search, search.end_s, "budget_exhausted", sentence(text))
    text = sentence(f"{circled(search, circling)}, and {ran_out}")
    if circling.motion == "spins":  # Turning one way is looking, and undoes nothing.
        return _diagnosis(search, search.end_s, "budget_exhausted", text)
    return _diagnosis(search, circling.start_s, "oscillation", text)


def _costly_circling(search: Search) -> Circling | None:
    """Return the longest stretch of circling, if all of them together used up the steps."""
    episode = search.episode

    def steps(circling: Circling) -> int:
        return (episode.step_at(circling.end_s) or 0) - (episode.step_at(circling.start_s) or 0)

    taken = step_at(episode, search.end_s)
    if not taken or sum(map(steps, search.circlings)) < _USED_UP_SHARE * taken:
        return None
    return max(search.circlings, key=steps)


def _had_been_inside(search: Search, approach: Approach) -> Finding:
    left_s = _left_s(approach, search.rules.goal_radius_m)
    text = f"It had been inside {radius(search)}, and left it{at(search, left_s)}."
    return Finding("passed_without_stopping", text, step_at(search.episode, left_s), left_s)


def _passed_without_stopping(search: Search, approach: Approach) -> Diagnosis:
    left_s = _left_s(approach, search.rules.goal_radius_m)
    there = f"at {the(search.visit.place.name)}, " if search.visit else ""
    text = (
        f"Was inside {radius(search)}, left it{at(search, left_s)} and stopped {there}"
        f"{metres(search, approach.final_m)} from the goal{_nearest(search, approach)}."
    )
    return _diagnosis(search, left_s, "passed_without_stopping", text)


def _stopped_too_far(search: Search, approach: Approach, surely_outside: bool) -> Diagnosis:
    doubt = "" if surely_outside else "; only the console log could tell if it was ever inside"
    text = (
        f"Stopped{at(search, search.end_s)}, {metres(search, approach.final_m)} from the goal and "
        f"outside {radius(search)}{_nearest(search, approach)}{doubt}."
    )
    return _diagnosis(search, search.end_s, "stopped_too_far", text)


def _sight_clause(search: Search) -> str:
    """End a failure's sentence with what came of looking, where that helps to explain it."""
    outcome = search.outcome
    if outcome is None or outcome == "seen":
        return "."
    return f"; the goal was {outcome.replace('_', ' ')}."


def _diagnosis(search: Search, t_s: float | None, cause: str, text: str) -> Diagnosis:
    if t_s is None:
        return Diagnosis(cause, text, "policy")
    episode = search.episode
    position_m = vec3(episode.flown.pose_at(t_s).position_m) if episode.flown else None
    return Diagnosis(cause, text, "policy", episode.step_at(t_s), t_s, position_m=position_m)


def _reach_m(episode: Episode, approach: Approach) -> float:
    """Return the farthest it got from the start; without a path, the farthest it can have got."""
    if episode.flown is None:
        return approach.travelled_m
    positions_m = episode.flown.positions_m
    return float(np.linalg.norm(positions_m - positions_m[0], axis=1).max())


def _left_s(approach: Approach, radius_m: float) -> float | None:
    """Return when it first went from inside the radius to outside."""
    inside = approach.distances_m <= radius_m
    leaving = np.flatnonzero(inside[:-1] & ~inside[1:])
    return float(approach.t_s[leaving[0] + 1]) if len(leaving) else None


def _nearest(search: Search, approach: Approach) -> str:
    nearest, start = search.nearest(), search.start
    ends_m = min(approach.final_m, start.metres) if start else approach.final_m
    if nearest is None or nearest.metres > ends_m - _WORTH_SAYING_M:
        return ""
    return f"; its nearest was {metres_at(search, nearest)}"
