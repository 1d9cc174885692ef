"""A tree of boxes over a polyline's segments, so that a point is measured against only a few."""

from typing import NamedTuple

import numpy as np

from skytwin_core.utils.arrays import Floats, Ints
from skytwin_core.utils.jit import jit

_LEAF_SEGMENTS = 8
_DEEPEST = 64
_LONG_ROWS = 3000
_LEAST_VISITS = 100


class SegmentTree(NamedTuple):
    """A binary tree of boxes. Node 1 is the root, and node k has children 2k and 2k + 1."""

    starts_m: Floats
    ends_m: Floats
    rows: Ints
    """The row of the line at which each segment ends. Row 0's is only a point."""
    low_m: Floats
    high_m: Floats
    first_rows: Ints
    """The least of the `rows` in each node."""
    leaf_bounds: Ints
    """Where each leaf's segments begin, and where the last one's end."""


def pays_off(points_m: Floats, line_m: Floats) -> bool:
    """Return whether both are so long that a tree is quicker than measuring every pair."""
    return min(len(points_m), len(line_m)) > _LONG_ROWS


def tree_of(line_m: Floats) -> SegmentTree:
    """Return the tree of an (n, 3) line. Each node is halved along its longest side."""
    ends_m = np.array(line_m[:, :3], dtype=np.float64, order="C")
    starts_m, count = np.concatenate([ends_m[:1], ends_m[:-1]]), len(ends_m)
    depth = (count // _LEAF_SEGMENTS).bit_length()
    bounds = [(np.arange(2**level + 1) * count) >> level for level in range(depth + 1)]
    rows = np.arange(count)
    for own in bounds[:-1]:
        points_m, nodes = ends_m[rows], np.repeat(np.arange(len(own) - 1), np.diff(own))
        low_m = np.minimum.reduceat(points_m, own[:-1])
        sides_m = np.maximum.reduceat(points_m, own[:-1]) - low_m
        axes = sides_m.argmax(axis=1)[nodes]
        along_m = points_m[np.arange(count), axes] - low_m[nodes, axes]
        rows = rows[np.argsort(nodes + along_m / (2 * sides_m[nodes, axes] + 1e-9))]

    def by_node(reduce: np.ufunc, values: Floats | Ints) -> np.ndarray:
        return np.concatenate([values[:1], *(reduce.reduceat(values, own[:-1]) for own in bounds)])

    starts_m, ends_m = starts_m[rows], ends_m[rows]
    low_m = by_node(np.fmin, np.fmin(starts_m, ends_m))
    high_m = by_node(np.fmax, np.fmax(starts_m, ends_m))
    return SegmentTree(starts_m, ends_m, rows, low_m, high_m, by_node(np.minimum, rows), bounds[-1])


@jit()
def nearest_squared(points_m: Floats, tree: SegmentTree, within_m: float) -> Floats:
    """Return each point's squared distance to the line, or infinity if it is over `within_m`.

    It is NaN where much of the line is equally near, as from the middle of an orbit. No box can be
    ruled out there, and it is quicker to measure every segment.
    """
    squared, stack = np.empty(len(points_m)), np.empty(_DEEPEST, dtype=np.int64)
    leaves, limit = len(tree.leaf_bounds) - 1, within_m**2 * (1 + 1e-9) + 1e-18
    for i in range(len(points_m)):
        point, best = (points_m[i, 0], points_m[i, 1], points_m[i, 2]), limit
        stack[0], size, visits_left = 1, 1, _LEAST_VISITS + len(tree.rows) // 100
        while size and visits_left:
            size, visits_left = size - 1, visits_left - 1
            node = stack[size]
            if not _to_box(point, tree.low_m, tree.high_m, node) < best:
                continue
            if node < leaves:
                left = _to_box(point, tree.low_m, tree.high_m, 2 * node)
                nearer = 2 * node + (_to_box(point, tree.low_m, tree.high_m, 2 * node + 1) < left)
                stack[size], stack[size + 1], size = nearer ^ 1, nearer, size + 2
                continue
            for k in range(tree.leaf_bounds[node - leaves], tree.leaf_bounds[node - leaves + 1]):
                best = min(best, _to_segment(point, tree.starts_m, tree.ends_m, k))
        squared[i] = np.nan if size else best if best < limit else np.inf
    return squared


@jit()
def first_within(points_m: Floats, tree: SegmentTree, limit: float) -> Floats:
    """Return the first row whose segment is within a squared `limit` of a point, or infinity."""
    found, stack = np.full(len(points_m), np.inf), np.empty(_DEEPEST, dtype=np.int64)
    leaves, first_rows = len(tree.leaf_bounds) - 1, tree.first_rows
    for i in range(len(points_m)):
        point = points_m[i, 0], points_m[i, 1], points_m[i, 2]
        stack[0], size = 1, 1
        while size:
            size -= 1
            node = stack[size]
            if first_rows[node] >= found[i]:
                continue
            if not _to_box(point, tree.low_m, tree.high_m, node) <= limit:
                continue
            if node < leaves:
                earlier = 2 * node + (first_rows[2 * node + 1] < first_rows[2 * node])
                stack[size], stack[size + 1], size = earlier ^ 1, earlier, size + 2
                continue
            for k in range(tree.leaf_bounds[node - leaves], tree.leaf_bounds[node - leaves + 1]):
                if _to_segment(point, tree.starts_m, tree.ends_m, k) <= limit:
                    found[i] = min(found[i], tree.rows[k])
    return found


@jit()
def rows_near(
    point: tuple[float, float, float], tree: SegmentTree, within_m: float, found: Ints
) -> int:
    """Put the rows within `within_m` of a point into `found`, in order, and return how many."""
    stack, leaves = np.empty(_DEEPEST, dtype=np.int64), len(tree.leaf_bounds) - 1
    stack[0], size, count = 1, 1, 0
    while size:
        size -= 1
        node = stack[size]
        if not _to_box(point, tree.low_m, tree.high_m, node) <= within_m**2:
            continue
        if node < leaves:
            stack[size], stack[size + 1], size = 2 * node, 2 * node + 1, size + 2
            continue
        for k in range(tree.leaf_bounds[node - leaves], tree.leaf_bounds[node - leaves + 1]):
            if _to_box(point, tree.ends_m, tree.ends_m, k) <= within_m**2:
                found[count], count = tree.rows[k], count + 1
    found[:count].sort()
    return count


@jit(inline="always")
def _to_box(point: tuple[float, float, float], low: Floats, high: Floats, node: int) -> float:
    x = max(low[node, 0] - point[0], point[0] - high[node, 0], 0.0)
    y = max(low[node, 1] - point[1], point[1] - high[node, 1], 0.0)
    z = max(low[node, 2] - point[2], point[2] - high[node, 2], 0.0)
    return float(x * x + y * y + z * z)


@jit(inline="always")
def _to_segment(point: tuple[float, float, float], starts: Floats, ends: Floats, k: int) -> float:
    x, y, z = point[0] - starts[k, 0], point[1] - starts[k, 1], point[2] - starts[k, 2]
    ux, uy, uz = ends[k, 0] - starts[k, 0], ends[k, 1] - starts[k, 1], ends[k, 2] - starts[k, 2]
    share = (x * ux + y * uy + z * uz) / max(ux * ux + uy * uy + uz * uz, 1e-30)
    share = min(max(share, 0.0), 1.0)
    return float((x - share * ux) ** 2 + (y - share * uy) ** 2 + (z - share * uz) ** 2)
