"""Choosing the targets that training never visits, under any name and in any task."""

import zlib
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np
import shapely
from numpy.typing import NDArray

from skytwin_hil.tasks import target_names
from skytwin_hil.tasks.sampling import plain_name
from skytwin_replay.episode.config import pick
from skytwin_replay.episode.conventions.huge_bench import TASK_KINDS
from skytwin_scene.scene import Scene

UNSEEN_SHARE = 0.2
APART_M = 20.0
"""HUGE-Bench's radius of success: within it, flying to one target counts as reaching another."""
_MARGIN_M = 5.0
_SHARED_AREA = 0.25
"""Targets that overlap by this share are at the same place. Crossing roads overlap by less."""

_Neighbours = dict[str, set[str]]


@dataclass(frozen=True)
class Holdout:
    """The targets of one scene that are kept for testing, by their plain names."""

    unseen: frozenset[str]
    barred: frozenset[str]
    """What training leaves out: the unseen targets, and whatever is at the same place as one."""


def hold_out(
    scene: Scene, seed: int, chosen: Collection[str] = (), *, searching: bool = False
) -> Holdout:
    """Return the targets to hold out: the `chosen`, or else a seeded share of each task's.

    Every task counts, so datasets of different tasks with one seed can be trained on together.
    Only if that would leave no goal to search for does `searching` change the choice.
    """
    neighbours = _neighbours(scene)
    if chosen:
        return _holdout(neighbours.keys() & set(map(plain_name, chosen)), neighbours)
    pools = [set(map(plain_name, target_names(kind, scene))) for kind in TASK_KINDS.values()]
    order = sorted(neighbours)
    np.random.default_rng([zlib.crc32(scene.name.encode()), seed]).shuffle(order)
    goals = set(map(plain_name, target_names("semantic-goal", scene)))
    unseen = _share_of_each(pools, order, neighbours)
    if searching and goals <= _holdout(unseen, neighbours).barred:
        unseen = _share_of_each([*pools, goals], order, neighbours)
    return _holdout(_with_goals(unseen, goals, order, pools, neighbours), neighbours)


def _share_of_each(
    pools: Sequence[set[str]], order: list[str], neighbours: _Neighbours
) -> set[str]:
    """Return a share of each task's targets, taken in this order."""
    unseen: set[str] = set()
    # A task with few targets has the least choice, so it chooses first.
    for pool in sorted(pools, key=len):
        wanted = max(1, round(UNSEEN_SHARE * len(pool)))
        for name in (name for name in order if name in pool):
            if len(unseen & pool) >= wanted:
                break
            if _leaves_enough(_holdout(unseen | {name}, neighbours), pools):
                unseen.add(name)
    return unseen


def _with_goals(
    unseen: set[str],
    goals: set[str],
    order: list[str],
    pools: Sequence[set[str]],
    neighbours: _Neighbours,
) -> set[str]:
    """Add a share of the searches' goals, of those that bar no further target of a route task."""
    targets = set().union(*pools)
    barred = _holdout(unseen, neighbours).barred
    candidates = [n for n in order if n in goals - targets and neighbours[n] & targets <= barred]
    # Those that are barred already cost the training nothing.
    for name in sorted(candidates, key=lambda name: name not in barred):
        if len(unseen & goals) >= max(1, round(UNSEEN_SHARE * len(goals))):
            break
        if _leaves_enough(_holdout(unseen | {name}, neighbours), [goals]) or name in barred:
            unseen = unseen | {name}
    return unseen


def check_targets(chosen: Collection[str], scenes: Sequence[Scene]) -> None:
    """Raise an error for a name that none of the scenes has."""
    names = [place.name for scene in scenes for place in scene.places]
    names += [outline.name for scene in scenes for outline in scene.outlines]
    for name in chosen:
        pick(dict.fromkeys(map(plain_name, names)), plain_name(name), "target")


def _holdout(unseen: set[str], neighbours: _Neighbours) -> Holdout:
    return Holdout(frozenset(unseen), frozenset().union(*(neighbours[name] for name in unseen)))


def _leaves_enough(holdout: Holdout, pools: Sequence[set[str]]) -> bool:
    """Return whether every task keeps half of its targets for training."""
    return all(2 * len(pool & holdout.barred) <= len(pool) for pool in pools)


def _neighbours(scene: Scene) -> _Neighbours:
    """Return for each name the names at the same place, itself included."""
    names, shapes = _footprints(scene)
    areas, middles = shapely.buffer(shapes, _MARGIN_M), shapely.centroid(shapes)
    neighbours: _Neighbours = defaultdict(set)
    for one, other in shapely.STRtree(shapes).query(shapes, "dwithin", APART_M).T:
        smaller_m2 = min(areas[one].area, areas[other].area)
        overlap = areas[one].intersection(areas[other]).area >= _SHARED_AREA * smaller_m2
        if overlap or middles[one].distance(middles[other]) <= APART_M:
            neighbours[names[one]].add(names[other])
    return dict(neighbours)


def _footprints(scene: Scene) -> tuple[list[str], NDArray[np.object_]]:
    """Return the name of every annotation, and its shape from above."""
    found = [(place.name, shapely.Point(place.position_m[:2])) for place in scene.places]
    for outline in scene.outlines:
        points_m = [point_m[:2] for point_m in outline.points_m]
        if outline.kind != "road" and len(points_m) > 2:
            found.append((outline.name, shapely.make_valid(shapely.Polygon(points_m))))
        elif points_m:
            found.append((outline.name, shapely.LineString([*points_m, points_m[-1]])))
    return [plain_name(name) for name, _ in found], np.array([s for _, s in found], object)
