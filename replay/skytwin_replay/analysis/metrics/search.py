"""AerialDojo's measures of a search. Its code has no DTS or SPL, so those two are UAV-ON's."""

from dataclasses import dataclass

import numpy as np

from skytwin_core.geometry.polyline import length_m
from skytwin_core.utils.arrays import Floats
from skytwin_replay.analysis.metrics import Scores
from skytwin_replay.episode.conventions.aerialdojo import MOVE_M
from skytwin_replay.episode.episode import Episode, SearchOutcome
from skytwin_replay.episode.task import Task

LOG_ROUNDING_M = 0.005
"""The evaluator's console gives distances to two decimals."""


@dataclass(frozen=True, eq=False)
class Approach:
    """How near a flight came to its goal."""

    final_m: float
    travelled_m: float
    t_s: Floats
    distances_m: Floats
    """At each of `t_s`: every step, or every pose where there are no steps. Empty if not known."""


def approach_of(episode: Episode) -> Approach | None:
    """Return how near a flight came to its goal, by the evaluator's figures or else its track."""
    reported, goal, flown = episode.reported, episode.task.goal, episode.flown
    if isinstance(reported, SearchOutcome):
        distances_m = np.array(reported.distances_m)
        known = np.flatnonzero(np.isfinite(distances_m))
        t_s = np.empty(0) if episode.step_t_s is None else episode.step_t_s[known]
        return Approach(reported.distance_to_goal_m, reported.travelled_m, t_s, distances_m[known])
    if goal is None or flown is None:
        return None
    t_s = flown.t_s if episode.step_t_s is None or len(episode.step_t_s) == 0 else episode.step_t_s
    distances_m = np.linalg.norm(flown.positions_at(t_s) - goal.position_m, axis=1)
    final_m = float(np.linalg.norm(flown.positions_m[-1] - goal.position_m))
    return Approach(final_m, length_m(flown.positions_m), t_s, distances_m)


def has_arrived(episode: Episode, approach: Approach | None, radius_m: float) -> bool | None:
    """Return whether the flight stopped within the radius of its goal, or None if not known."""
    return None if approach is None else has_stopped(episode) and approach.final_m <= radius_m


def evaluator_scores(episode: Episode) -> Scores | None:
    """Return what the evaluator itself reported, under whatever radius it was given."""
    reported = episode.reported
    if not isinstance(reported, SearchOutcome) or reported.success is None:
        return None
    return {
        "success": reported.success,
        "oracle_success": reported.oracle_success,
        "dts_m": reported.distance_to_goal_m,
        "collision": reported.collision,
    }


def has_stopped(episode: Episode) -> bool:
    """Return whether the policy chose to stop.

    A source that does not say how it ended is taken to have stopped there.
    """
    return episode.ending == "stop" or (episode.ending is None and episode.finished)


def came_within(episode: Episode, approach: Approach, radius_m: float) -> bool | None:
    """Return whether it was inside the radius at any step. The way between steps does not count."""
    if approach.final_m <= radius_m:
        return True
    flagged = _flagged_within(episode, radius_m)
    if len(approach.distances_m) == 0:
        return False if approach.final_m - approach.travelled_m > radius_m else flagged
    nearest_m = float(approach.distances_m.min())
    # The console does not give the distance at the start, which is one move from its first.
    start_may_count = (
        approach.t_s[0] > 0 and approach.distances_m[0] - MOVE_M <= radius_m < nearest_m
    )
    if flagged is not None and (start_may_count or abs(nearest_m - radius_m) <= LOG_ROUNDING_M):
        return flagged
    return nearest_m <= radius_m


def _flagged_within(episode: Episode, radius_m: float) -> bool | None:
    """Return the evaluator's own oracle success, or None if it does not hold at this radius.

    A yes holds for any larger radius than the evaluator's, and a no for any smaller one.
    """
    reported = episode.reported
    if not isinstance(reported, SearchOutcome) or reported.collision:
        return None
    least_m, most_m = reported.radius_range_m
    holds = radius_m >= least_m if reported.oracle_success else radius_m <= most_m
    return reported.oracle_success if holds else None


def spl(success: bool | None, task: Task, approach: Approach | None) -> float | None:
    """Return success weighted by path length, or None if it cannot be known."""
    if success is None or approach is None:
        return None
    if not success:
        return 0.0
    travelled_m = approach.travelled_m
    shortest_m = task.goal.shortest_path_m if task.goal else None
    if shortest_m is None:
        return None
    # UAV-ON gives nothing for a success that took no flying.
    return shortest_m / max(shortest_m, travelled_m) if travelled_m > 0 else 0.0
