"""What a search did, measured once for its cause, its story and its findings."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import numpy as np

from skytwin_core.utils.arrays import Floats
from skytwin_replay.analysis.diagnosis.collision import reported_contact
from skytwin_replay.analysis.diagnosis.search.circling import Circling, circlings_of
from skytwin_replay.analysis.diagnosis.search.goal_object import object_at, object_point_m
from skytwin_replay.analysis.diagnosis.search.place import Visit, visit_of
from skytwin_replay.analysis.diagnosis.search.visibility import GoalVisibility, sight_of
from skytwin_replay.analysis.diagnosis.system import end_s
from skytwin_replay.analysis.metrics.search import Approach, approach_of, has_stopped
from skytwin_replay.analysis.places import Places
from skytwin_replay.episode.conventions.aerialdojo import MOVE_M
from skytwin_replay.episode.episode import Episode
from skytwin_replay.episode.scoring_config import ScoringConfig
from skytwin_replay.episode.trajectory import Trajectory
from skytwin_scene.mesh.collision import Mesh
from skytwin_scene.mesh.swept_sphere import Sweep

Outcome = Literal[
    "never_seen", "seen_and_left", "approached_and_missed", "seen_but_not_approached", "seen"
]
"""What came of looking, in a search that failed. `seen` is a sighting that fits no other."""

_MOVED_M = 1.0
"""A smaller change in the distance to the goal is neither an approach nor a departure."""
_HEADED_SHARE = 0.7
"""A drone is making for the goal if it gains this much on it for each metre that it moves."""


@dataclass(frozen=True)
class Distance:
    """How far the drone was from the goal's anchor at one moment."""

    metres: float
    t_s: float


@dataclass(frozen=True, eq=False)
class Search:
    """What a search did: its poses, its distances to the goal, and what it could see."""

    episode: Episode
    rules: ScoringConfig
    approach: Approach | None
    """Its last distance is the final one, also where the drone coasted after its last step."""
    end_s: float | None
    contact_s: float | None
    """When it first touched anything, by the mesh or else by the flight's own report."""
    sight: GoalVisibility | str
    """Or why it is not known."""
    visit: Visit | None
    circlings: tuple[Circling, ...]

    def distance_at(self, t_s: float) -> Distance:
        assert self.approach is not None
        return Distance(float(np.interp(t_s, self.approach.t_s, self.approach.distances_m)), t_s)

    def nearest(self, from_s: float = -math.inf) -> Distance | None:
        """Return the first of its nearest steps from a time on, if that is known."""
        if self.approach is None or len(self.approach.t_s) == 0:
            return None
        first = min(int(self.approach.t_s.searchsorted(from_s)), len(self.approach.t_s) - 1)
        t_s, distances_m = self.approach.t_s[first:], self.approach.distances_m[first:]
        row = int(np.argmax(distances_m <= distances_m.min() + 1e-6))
        if self.start is None and distances_m[0] - MOVE_M < distances_m[row]:
            return None  # The start may have been nearer.
        return Distance(float(distances_m[row]), float(t_s[row]))

    @cached_property
    def outcome(self) -> Outcome | None:
        """Return what came of looking, or None if that is not known."""
        return _outcome(self)

    @cached_property
    def start(self) -> Distance | None:
        """Return the distance at the start, which a console log alone does not give."""
        approach = self.approach
        if approach is None or len(approach.t_s) == 0:
            return None
        if self.episode.step_at(float(approach.t_s[0])):
            return None
        return Distance(float(approach.distances_m[0]), float(approach.t_s[0]))


def read_search(
    episode: Episode, sweep: Sweep | None, rules: ScoringConfig, places: Places
) -> Search:
    """Measure a search. The sweep brings the mesh, and the time of any contact with it."""
    approach, ended_s, poses = approach_of(episode), end_s(episode), _step_poses(episode)
    if approach and ended_s is not None and len(approach.t_s) and ended_s > approach.t_s[-1] + 1e-6:
        distances_m = np.append(approach.distances_m, approach.final_m)
        approach = replace(approach, t_s=np.append(approach.t_s, ended_s), distances_m=distances_m)
    contact = (sweep.contact if sweep else None) or reported_contact(episode)
    is_outside = approach is not None and approach.final_m > rules.goal_radius_m
    return Search(
        episode,
        rules,
        approach,
        ended_s,
        contact_s=contact.t_s if contact else None,
        sight=_sight(episode, poses, sweep.mesh if sweep else None, places),
        visit=visit_of(episode, poses, places) if poses and is_outside else None,
        circlings=circlings_of(poses) if poses else (),
    )


def _outcome(search: Search) -> Outcome | None:
    """Say what came of looking, from the distances after the goal first came into view."""
    sight, approach, episode = search.sight, search.approach, search.episode
    if isinstance(sight, str) or approach is None or episode.flown is None:
        return None
    seen_s = sight.seen_s
    if len(seen_s) == 0:
        return "never_seen"
    first = search.distance_at(float(seen_s[0]))
    nearest = search.nearest(first.t_s) or first
    moved_m = math.dist(*episode.flown.positions_at(np.array([first.t_s, search.end_s])))
    drew_away = approach.final_m > nearest.metres + _MOVED_M
    ran_its_course = search.contact_s is None and (
        has_stopped(episode) or episode.ending == "budget"
    )
    if _has_approached(search.rules, first.metres, nearest.metres, approach.final_m, moved_m):
        # A flight that was cut short on its way in had not missed yet.
        return "approached_and_missed" if drew_away or ran_its_course else "seen"
    lost = seen_s[-1] < sight.t_s[-1] and moved_m > search.rules.tolerance_m
    if drew_away or lost:
        return "seen_and_left"
    came_nearer = first.metres - nearest.metres >= _MOVED_M
    return "seen_but_not_approached" if ran_its_course and not came_nearer else "seen"


def _has_approached(
    rules: ScoringConfig, first_m: float, nearest_m: float, final_m: float, moved_m: float
) -> bool:
    """Return whether it came near, halved its distance, or ended on its way to the goal."""
    came_near = nearest_m <= max(2 * rules.goal_radius_m, first_m / 2)
    headed = first_m - final_m >= max(rules.tolerance_m, _HEADED_SHARE * moved_m)
    return headed or (came_near and first_m - nearest_m >= _MOVED_M)


def _sight(
    episode: Episode, poses: Trajectory | None, mesh: Mesh | None, places: Places
) -> GoalVisibility | str:
    """Return when the goal's object was in view, or why that is not known."""
    goal = episode.task.goal
    if goal is None:
        return "its position is not known"
    if poses is None:
        return "the path is not known"
    if mesh is None:
        return "there is no mesh"
    if not episode.mounts:
        return "the episode has no cameras"
    if (observed := _observed_poses(episode, poses)) is None:
        return "the episode does not say when pictures were taken"
    thing = object_at(mesh, object_point_m(goal, places))
    return sight_of(thing, mesh, observed, episode.mounts)


def _observed_poses(episode: Episode, poses: Trajectory) -> Trajectory | None:
    """Return the poses at which the policy was shown pictures: those at which it was asked to act.

    A flight with no steps has only the times of the frames that it kept.
    """
    if episode.step_t_s is None or len(episode.step_t_s) == 0:
        t_s = np.unique([frame.t_s for frame in episode.frames])
        t_s = t_s[(t_s >= poses.t_s[0]) & (t_s <= poses.t_s[-1])]
        return _poses_at(poses, t_s) if len(t_s) else None
    asked = np.full(len(poses), not episode.decisions)
    asked[[d.step for d in episode.decisions if 0 <= d.step < len(asked)]] = True
    if episode.ending in ("budget", "contact") and not episode.decisions:
        asked[-1] = False  # The flight ended before that picture was taken.
    if episode.ending in ("policy_error", "policy_stall"):
        asked[-1] = True  # It was asked, and gave no answer.
    return poses[asked] if asked.any() else None


def _step_poses(episode: Episode) -> Trajectory | None:
    """Return the pose at each step, or every pose of a flight that has no steps."""
    flown, t_s = episode.flown, episode.step_t_s
    return flown if flown is None or t_s is None or len(t_s) == 0 else _poses_at(flown, t_s)


def _poses_at(flown: Trajectory, t_s: Floats) -> Trajectory:
    """Interpolate the positions. Each attitude is that of the nearest pose."""
    if np.array_equal(t_s, flown.t_s):
        return flown
    rows = np.rint(np.interp(t_s, flown.t_s, np.arange(len(flown)))).astype(int)
    return Trajectory.of(t_s, flown.positions_at(t_s), flown.wxyz[rows])
