"""The other object that a search made for, if it ended at one."""

import math
from dataclasses import dataclass

import numpy as np

from skytwin_core.geometry.polyline import distances_to_m
from skytwin_core.utils.arrays import Floats
from skytwin_replay.analysis.diagnosis.search.goal_object import object_point_m
from skytwin_replay.analysis.metrics.search import has_stopped
from skytwin_replay.analysis.places import Places
from skytwin_replay.episode.episode import Episode
from skytwin_replay.episode.trajectory import Trajectory
from skytwin_scene.annotations import Landmark

AT_ANCHOR_M = 3.0
"""A stop this near to another goal's anchor would have been a success for that goal."""
_AT_TOP_M = AT_ANCHOR_M + 1.0
"""A scene gives an object's top, and an anchor lies about 1 m from that."""
_LEAST_APPROACH_M = 3.0
_RIPPLE_M = 1.0
"""A drone may draw back by this much, and still be making for a place."""
_LINGER_STEPS = 10


@dataclass(frozen=True)
class Visit:
    """Another object than the goal, at which a search ended."""

    place: Landmark
    gap_m: float
    """From where the flight ended to the place's point."""
    set_off_s: float
    """When its last approach to the place began."""


def visit_of(episode: Episode, poses: Trajectory, places: Places) -> Visit | None:
    """Return the other object that it flew to, and at which it stopped or used up its steps."""
    stopped = has_stopped(episode)
    if episode.flown is None or not (stopped or episode.ending == "budget"):
        return None
    end_m = episode.flown.positions_m[-1]
    for gap_m, reach_m, place in _others_at(episode, places, end_m.tolist()):
        gaps_m = distances_to_m(poses.positions_m, np.array(place.position_m))
        away = np.flatnonzero(gaps_m > reach_m)
        if len(away) == 0:
            continue  # It began there.
        stay_m = gaps_m[away[-1] + 1 :]
        if stopped:
            stayed = gap_m <= stay_m.min(initial=gap_m) + _RIPPLE_M  # It was not flying past.
        else:
            stayed = len(stay_m) > _LINGER_STEPS
        row = _set_off_row(gaps_m[: away[-1] + 1])
        if stayed and gaps_m[row] - gap_m >= _LEAST_APPROACH_M:
            return Visit(place, gap_m, float(poses.t_s[row]))
    return None


def _others_at(
    episode: Episode, places: Places, end_m: list[float]
) -> list[tuple[float, float, Landmark]]:
    """Return the other objects within reach of a point, nearest first, with gap and reach."""
    goal = episode.task.goal
    if goal is None:
        return []
    own_m = object_point_m(goal, places)
    to_goal_m = min(math.dist(end_m, own_m), math.dist(end_m, goal.position_m))
    found = [
        (gap_m, reach_m, place)
        for group, reach_m in ((places.points, _AT_TOP_M), (episode.other_goals, AT_ANCHOR_M))
        for place in group
        if (gap_m := math.dist(end_m, place.position_m)) <= min(reach_m, to_goal_m / 2)
        # The goal's own object may have several anchors, or a second name.
        and place.name != goal.name
        and math.dist(place.position_m, own_m) > AT_ANCHOR_M
    ]
    return sorted(found, key=lambda each: each[0])


def _set_off_row(gaps_m: Floats) -> int:
    """Return the row after which the distance to a place fell until the last row."""
    back_m = gaps_m[::-1]
    dips = np.flatnonzero(np.maximum.accumulate(back_m) - back_m > _RIPPLE_M)
    rising_m = back_m[: dips[0] if len(dips) else None]
    return len(gaps_m) - 1 - int(np.argmax(rising_m >= rising_m.max() - 0.05))
