"""Hybrid A* over AerialDojo's actions: 1 m forward, left, right, up or down, and 15° turns.

Poses are continuous, and each cubic metre keeps only the first that reaches it. One edge of the
search is a move together with the turns before it, so headings need no dimension of their own.
"""

import heapq
import math
from dataclasses import dataclass

import numpy as np

from skytwin_core.geometry.transforms import wrap
from skytwin_core.utils.arrays import Floats, Ints
from skytwin_hil.tasks.sampling import NoWayError, heading
from skytwin_hil.tasks.terrain import UP
from skytwin_replay.episode.task import Route
from skytwin_scene.mesh.collision import Mesh

CLEARANCE_M = 1.5
POSE_CLEARANCE_M = math.hypot(CLEARANCE_M, 0.5)
"""With this much at both ends of a 1 m move, all of the move has `CLEARANCE_M`."""
ARRIVAL_M = 2.0

_HEADINGS = 24
_TURN_RAD = math.tau / _HEADINGS
_TURN_COST = 0.15
_SIDESTEP_COST = 1.6
"""A sidestep costs more than its metre, so that the drone mostly looks where it goes."""
_GREED = 1.5
"""The weight of the estimate. It trades a few percent of length for a far smaller search."""
_EXPANSIONS = 3000

# The edges: forward after each possible turn, then left, right, up and down.
_TURNS = np.array([*range(1 - _HEADINGS // 2, 1 + _HEADINGS // 2), 0, 0, 0, 0])
_COSTS = np.append(np.ones(_HEADINGS), [_SIDESTEP_COST] * 2 + [1] * 2) + _TURN_COST * abs(_TURNS)


@dataclass(frozen=True, eq=False)
class _Node:
    offset_m: Floats
    """From the start."""
    turns: int
    """Net turns to the left since the start."""
    cost: float
    parent: "_Node | None"


def plan(mesh: Mesh, start_m: Floats, yaw_rad: float, goal_m: Floats) -> Route:
    """Return a route with one action between rows, to within `ARRIVAL_M` of the goal."""
    # Offsets from the start, and a rounded goal, make ties fall alike wherever the scene lies.
    goal_m = (goal_m - start_m).round(6)
    moves_m = [_moves_m(yaw_rad + turns * _TURN_RAD) for turns in range(_HEADINGS)]
    nodes = [_Node(np.zeros(3), 0, 0.0, None)]
    queue = [(0.0, 0, _cells(np.zeros((1, 3)))[0])]
    done: set[tuple[int, ...]] = set()
    while queue and len(done) < _EXPANSIONS:
        _, index, cell = heapq.heappop(queue)
        if cell in done:
            continue
        done.add(cell)
        node = nodes[index]
        if math.dist(node.offset_m, goal_m) <= ARRIVAL_M:
            return _route(node, start_m, yaw_rad)
        offsets_m = node.offset_m + moves_m[node.turns % _HEADINGS]
        cells = _cells(offsets_m)
        costs = node.cost + _COSTS
        yaws_rad = yaw_rad + _TURN_RAD * (node.turns + _TURNS)
        totals = (costs + _GREED * _costs_left(goal_m - offsets_m, yaws_rad)).tolist()
        fresh = np.flatnonzero([each not in done for each in cells])
        for edge in _clear(mesh, start_m + offsets_m, fresh).tolist():
            heapq.heappush(queue, (totals[edge], len(nodes), cells[edge]))
            nodes.append(_Node(offsets_m[edge], node.turns + int(_TURNS[edge]), costs[edge], node))
    raise NoWayError(CLEARANCE_M)


def _moves_m(yaw_rad: float) -> Floats:
    forward = [heading(yaw_rad + turns * _TURN_RAD) for turns in _TURNS[:_HEADINGS]]
    left = heading(yaw_rad + math.pi / 2)
    return np.array([*forward, left, -left, UP, -UP])


def _cells(offsets_m: Floats) -> list[tuple[int, ...]]:
    return list(map(tuple, np.rint(offsets_m).astype(int).tolist()))


def _costs_left(to_goal_m: Floats, yaws_rad: Floats) -> Floats:
    """Estimate the cost to the goal in open air: turns, level moves and vertical moves."""
    x_m, y_m, z_m = to_goal_m.T
    turns = np.rint(np.abs(wrap(np.arctan2(y_m, x_m) - yaws_rad)) / _TURN_RAD)
    return np.asarray(_TURN_COST * turns + np.hypot(x_m, y_m) + np.abs(z_m))


def _clear(mesh: Mesh, points_m: Floats, edges: Ints) -> Ints:
    return edges[mesh.clearance_m(points_m[edges]) >= POSE_CLEARANCE_M] if len(edges) else edges


def _route(node: _Node, start_m: Floats, yaw_rad: float) -> Route:
    """Walk back to the start, spelling out each turn."""
    rows = []
    while node.parent is not None:
        before = node.parent
        rows.append((node.offset_m, node.turns))
        undo = 1 if before.turns > node.turns else -1
        rows += [(before.offset_m, turns) for turns in range(node.turns, before.turns, undo)]
        node = before
    offsets_m, turns = zip((node.offset_m, 0), *reversed(rows), strict=True)
    return Route(start_m + np.array(offsets_m), wrap(yaw_rad + _TURN_RAD * np.array(turns)))
