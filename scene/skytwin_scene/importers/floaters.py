"""Floaters: small clumps of splats that hang in the air, joined to nothing."""

import itertools
from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from skytwin_core.utils.arrays import Bools, Floats, Ints
from skytwin_scene.splats.data import Splats

CELL_M = 2.0
MOST_CELLS = 32
"""A clump that fills more cubes than this is kept."""
WIDEST_SIGMA_M = 0.8
"""Wider splats, as on a survey's outskirts, form a surface though their cubes do not touch."""
_MOST_SHARE = 0.05
"""A clump with more of all the filled cubes is kept too, as in a very small scene."""

_SIDE = 2**21
_STRIDES = np.array([_SIDE**2, _SIDE, 1])
_MERGE_KEYS = 2**22


@dataclass(frozen=True, eq=False)
class Floaters:
    keys: Ints
    """The keys of the cubes that floaters fill, in rising order."""

    def among(self, splats: Splats) -> Bools:
        """Return which of these splats are floaters."""
        if len(self.keys) == 0:
            return np.zeros(len(splats), np.bool_)
        keys = _keys(splats.centres_m)
        floating = self.keys.take(np.searchsorted(self.keys, keys), mode="clip") == keys
        floating[floating] = splats.sigmas_m[floating].max(axis=1) < WIDEST_SIGMA_M
        return np.asarray(floating)


def find_floaters(
    centres_m: Iterable[Floats], clearance_m: Callable[[Floats], Floats] | None
) -> Floaters:
    """Find the floaters, given blocks of splat centres.

    A clump on the mesh is never a floater, however sparse it is. Water is one example.
    """
    keys = _filled_cubes(centres_m)
    clumps = _clumps(keys)
    small = np.bincount(clumps)[clumps] <= min(MOST_CELLS, _MOST_SHARE * len(keys))
    keys, clumps = keys[small], clumps[small]
    if clearance_m is not None and len(keys):
        middles_m = (keys[:, None] // _STRIDES % _SIDE - _SIDE // 2 + 0.5) * CELL_M
        keys = keys[~np.isin(clumps, clumps[clearance_m(middles_m) < CELL_M])]
    return Floaters(keys)


def _keys(centres_m: Floats) -> Ints:
    cells = np.clip(np.floor(centres_m / CELL_M) + _SIDE // 2, 1, _SIDE - 2).astype(np.int64)
    return np.asarray(cells[:, 0] * _SIDE**2 + cells[:, 1] * _SIDE + cells[:, 2])


def _filled_cubes(centres_m: Iterable[Floats]) -> Ints:
    """Return the keys of the cubes that hold a splat.

    Blocks are merged as they come, so memory grows with the scene's area and not its splats.
    """
    filled: Ints = np.empty(0, np.int64)
    fresh: list[Ints] = []
    fresh_count = 0
    for block_m in centres_m:
        fresh.append(_distinct(_keys(block_m)))
        fresh_count += len(fresh[-1])
        if fresh_count > _MERGE_KEYS:
            filled, fresh, fresh_count = _distinct(np.concatenate([filled, *fresh])), [], 0
    return _distinct(np.concatenate([filled, *fresh]))


def _distinct(keys: Ints) -> Ints:
    """Return the sorted distinct keys. `np.unique` hashes, which takes several times as long."""
    keys = np.sort(keys)
    return np.asarray(keys[np.diff(keys, prepend=-1) != 0])


def _clumps(keys: Ints) -> Ints:
    """Return a label for each cube, shared with those that it touches, if only at a corner."""
    labels = np.arange(len(keys))
    steps = np.array(list(itertools.product((-1, 0, 1), repeat=3))) @ _STRIDES
    for step in steps[steps > 0]:
        beside = np.searchsorted(keys, keys + step)
        touches = keys.take(beside, mode="clip") == keys + step
        pairs = labels[touches], labels[beside[touches]]
        graph = coo_array((np.ones(len(pairs[0]), np.bool_), pairs), (len(keys),) * 2)
        labels = connected_components(graph, directed=False)[1][labels]
    return labels
