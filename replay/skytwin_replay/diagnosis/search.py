"""Why a search failed, from its distances to the goal. It needs no path."""

from dataclasses import replace

import numpy as np

from skytwin_replay.diagnosis.search_reading import Search
from skytwin_replay.episode import Episode
from skytwin_replay.scores.search import Approach, approach_of, came_within, has_stopped
from skytwin_replay.verdict import Cause, Diagnosis, Finding
from skytwin_scene.arrays import vec3

_WORTH_SAYING_M = 0.5
"""A nearest approach is mentioned when it beats the final distance by this much."""


def diagnose_search(search: Search) -> Diagnosis:
    """What the search itself got wrong. Collisions and system faults are not looked for."""
    episode, rules = search.episode, search.rules
    approach, radius_m = approach_of(episode), rules.goal_radius_m
    if approach is None:
        return Diagnosis("unknown", "The goal's position is not known, so nothing was measured.")
    stopped = has_stopped(episode)
    if stopped and approach.final_m <= radius_m:
        return Diagnosis(
            "none",
            f"Stopped {_metres(approach.final_m, radius_m)} from the goal, inside the "
            f"{radius_m:g} m radius, after flying {approach.travelled_m:.1f} m.",
        )
    was_inside = came_within(episode, approach, radius_m)
    if not stopped and episode.ending != "budget":
        text = f"Ended {_metres(approach.final_m, radius_m)} from the goal, without stopping."
        return replace(_at(episode, _end_s(episode), "unknown", text), layer=None)
    if not was_inside and _reach_m(episode, approach) <= rules.tolerance_m:
        return _never_moved(episode, approach, radius_m)
    if not stopped:
        return _budget_exhausted(episode, approach, radius_m, bool(was_inside))
    if was_inside:
        return _passed_without_stopping(episode, approach, radius_m)
    return _stopped_too_far(episode, approach, radius_m, surely_outside=was_inside is False)


def _never_moved(episode: Episode, approach: Approach, radius_m: float) -> Diagnosis:
    reach_m = _reach_m(episode, approach)
    stayed = f"Stayed within {reach_m:.1f} m of" if reach_m >= 0.05 else "Never left"
    ended = "stopped" if has_stopped(episode) else "ran out of steps"
    text = (
        f"{stayed} the start, and {ended}{_when(episode, _end_s(episode))}, "
        f"{_metres(approach.final_m, radius_m)} from the goal."
    )
    start_s = float(approach.t_s[0]) if episode.flown and len(approach.t_s) else 0.0
    return _at(episode, start_s, "never_moved", text)


def _budget_exhausted(
    episode: Episode, approach: Approach, radius_m: float, was_inside: bool
) -> Diagnosis:
    end_s, inside = _end_s(episode), approach.final_m <= radius_m
    text = (
        f"Ran out of steps{_when(episode, end_s)}, {_metres(approach.final_m, radius_m)} from "
        "the goal"
    )
    if inside:
        text += f": inside the {radius_m:g} m radius, but it never stopped."
    else:
        text += (
            f", after flying {approach.travelled_m:.1f} m{_nearest(episode, approach, radius_m)}."
        )
    diagnosis = _at(episode, end_s, "budget_exhausted", text)
    if inside or not was_inside:
        return diagnosis
    left_s = _left_s(approach, radius_m)
    step = None if left_s is None else episode.step_at(left_s)
    passed = f"It had been inside the {radius_m:g} m radius, and left it{_when(episode, left_s)}."
    return replace(diagnosis, findings=(Finding("passed_without_stopping", passed, step, left_s),))


def _passed_without_stopping(episode: Episode, approach: Approach, radius_m: float) -> Diagnosis:
    left_s = _left_s(approach, radius_m)
    text = (
        f"Was inside the {radius_m:g} m radius, left it{_when(episode, left_s)} and stopped "
        f"{_metres(approach.final_m, radius_m)} from the goal"
        f"{_nearest(episode, approach, radius_m)}."
    )
    return _at(episode, left_s, "passed_without_stopping", text)


def _stopped_too_far(
    episode: Episode, approach: Approach, radius_m: float, surely_outside: bool
) -> Diagnosis:
    end_s = _end_s(episode)
    doubt = "" if surely_outside else "; only the console log could tell if it was ever inside"
    text = (
        f"Stopped{_when(episode, end_s)}, {_metres(approach.final_m, radius_m)} from the goal and "
        f"outside the {radius_m:g} m radius{_nearest(episode, approach, radius_m)}{doubt}."
    )
    return _at(episode, end_s, "stopped_too_far", text)


def _at(episode: Episode, t_s: float | None, cause: Cause, text: str) -> Diagnosis:
    if t_s is None:
        return Diagnosis(cause, text, "policy")
    position_m = vec3(episode.flown.pose_at(t_s).position_m) if episode.flown else None
    return Diagnosis(cause, text, "policy", episode.step_at(t_s), t_s, position_m=position_m)


def _reach_m(episode: Episode, approach: Approach) -> float:
    """The farthest it got from the start; without a path, the farthest it can have got."""
    if episode.flown is None:
        return approach.travelled_m
    positions_m = episode.flown.positions_m
    return float(np.linalg.norm(positions_m - positions_m[0], axis=1).max())


def _end_s(episode: Episode) -> float | None:
    if episode.step_t_s is not None and len(episode.step_t_s):
        return float(episode.step_t_s[-1])
    return float(episode.flown.t_s[-1]) if episode.flown else None


def _left_s(approach: Approach, radius_m: float) -> float | None:
    """When it first went from inside the radius to outside."""
    inside = approach.distances_m <= radius_m
    leaving = np.flatnonzero(inside[:-1] & ~inside[1:])
    return float(approach.t_s[leaving[0] + 1]) if len(leaving) else None


def _nearest(episode: Episode, approach: Approach, radius_m: float) -> str:
    nearest_m = float(approach.distances_m.min(initial=np.inf))
    if nearest_m > approach.final_m - _WORTH_SAYING_M:
        return ""
    t_s = float(approach.t_s[approach.distances_m.argmin()])
    return f"; its nearest was {_metres(nearest_m, radius_m)},{_when(episode, t_s)}"


def _when(episode: Episode, t_s: float | None) -> str:
    if t_s is None:
        return ""
    step = episode.step_at(t_s)
    return f" at {t_s:.1f} s" if step is None else f" at step {step}"


def _metres(distance_m: float, radius_m: float) -> str:
    """With more digits near the radius, so that a near thing does not read as a contradiction."""
    return f"{distance_m:.{3 if 0 < abs(distance_m - radius_m) < 0.05 else 1}f} m"
