"""The part of a flight log that is scored. A log, unlike our own flights, does not mark it."""

from dataclasses import replace

import numpy as np

from skytwin_core.geometry.polyline import arc_lengths_m, distances_to_m, runs_of
from skytwin_core.utils.arrays import Bools, Floats
from skytwin_replay.analysis.collisions import ground, reasons
from skytwin_replay.episode.episode import Episode
from skytwin_replay.episode.scoring_config import ScoringConfig
from skytwin_replay.episode.task import Route
from skytwin_replay.episode.trajectory import Trajectory
from skytwin_scene.mesh.collision import Mesh
from skytwin_scene.mesh.coverage.buried import UP
from skytwin_scene.mesh.coverage.paths import where_buried

_AT_THE_START_M = 0.3
_DEEPEST_M = 5.0
"""A barometer's drift can put a take-off or a landing this far under the ground."""
_LANDING_MODES = ("Land", "Precision land", "Return", "Forced landing")


def airborne(episode: Episode, mesh: Mesh, rules: ScoringConfig) -> Episode | None:
    """Return a log without its take-off and landing, or None if nothing is left.

    Touching the ground then is no collision.
    """
    flown = episode.flown
    if flown is None:
        return None
    aloft = ground.aloft(flown, 0, mesh, rules.body_radius_m)
    if not aloft.any():
        return None
    first, last = int(aloft.argmax()), len(flown) - 1
    aloft = ground.aloft(flown, -1, mesh, rules.body_radius_m)
    aloft[first] = True
    touchdown = int(np.flatnonzero(aloft)[-1])
    is_gentle = ground.speed_m_s(flown, touchdown) <= ground.HARDEST_LANDING_M_S
    is_clear = ground.comes_down_clear(flown, touchdown, mesh, rules.body_radius_m)
    if is_gentle and is_clear and _meant_to_land(episode, flown):
        last = touchdown
    return _within(episode, flown, first, last)


def why_not_aloft(episode: Episode, aloft: Episode | None, mesh: Mesh) -> str | None:
    """Return a reason if what `airborne` left out is all of a log, or is deep under the ground."""
    if episode.flown is None:
        return reasons.NO_POSITION
    start_s, end_s = aloft.scored_span_s if aloft else (np.inf, -np.inf)
    for row, left_out in ((0, start_s > episode.flown.t_s[0]), (-1, end_s < episode.flown.t_s[-1])):
        end_m = episode.flown.positions_m[row]
        is_deep = left_out and mesh.cast(end_m[None], UP)[0][0] > _DEEPEST_M
        if is_deep and (where := where_buried(mesh, end_m)):
            return reasons.UNCOVERED[where]
    return None if aloft else reasons.NO_POSITION


def on_route(episode: Episode, route: Route, rules: ScoringConfig) -> Episode:
    """Return a log without its way to the route's start and its way home from the route's end.

    Either is left in if the flight never came to that point.
    """
    flown = episode.flown
    if flown is None:
        return episode
    to_start_m, to_end_m = (
        distances_to_m(flown.positions_m, route.positions_m[n]) for n in (0, -1)
    )
    first, last = 0, len(flown) - 1
    if visits := _visits(to_start_m <= rules.tolerance_m):
        first = _nearest(to_start_m, visits[0])[0]
    # A loop ends where it begins, and passing by on the way is not arriving.
    along_m = arc_lengths_m(flown.positions_m)
    far_enough = (
        along_m - along_m[first] >= rules.followed_share * route.length_m - rules.tolerance_m
    )
    far_enough[:first] = False
    if visits := _visits(far_enough & (to_end_m <= rules.tolerance_m)):
        last = _nearest(to_end_m, visits[-1])[-1]
    return _within(episode, flown, first, last)


def _meant_to_land(episode: Episode, flown: Trajectory) -> bool:
    modes = [event.text for event in episode.events if event.kind == "mode"]
    at_rest = ground.speed_m_s(flown, len(flown) - 1) <= ground.AT_REST_M_S
    return at_rest or (bool(modes) and modes[-1] in _LANDING_MODES)


def _visits(inside: Bools) -> list[range]:
    edges = runs_of(inside)
    return [range(first, end) for first, end in edges.tolist()]


def _nearest(distances_m: Floats, visit: range) -> list[int]:
    """Return all the rows of a visit that are about the nearest, since it may turn on the spot."""
    least_m = distances_m[visit].min()
    return [row for row in visit if distances_m[row] <= least_m + _AT_THE_START_M]


def _within(episode: Episode, flown: Trajectory, first: int, last: int) -> Episode:
    """Return the episode with its scored span cut to these rows.

    An end that is not trimmed keeps the events that lie beyond the last pose.
    """
    start_s, end_s = episode.scored_span_s
    start_s = float(flown.t_s[first]) if first else start_s
    end_s = float(flown.t_s[last]) if last < len(flown) - 1 else end_s
    return replace(episode, scored_span_s=(start_s, end_s))
