"""Choosing levels of detail.

The merged levels form a tree, with the splats as its leaves. A selection holds each splat once, as
itself or within one blob. A blob that looks too wide from the eye is replaced by its parts.
"""

from dataclasses import dataclass, field
from functools import lru_cache

import numpy as np

from skytwin_core.geometry.camera import Camera
from skytwin_core.utils.arrays import Floats, Ints, Vec3, vec3
from skytwin_core.utils.jit import jit
from skytwin_scene.splats.data import Splats
from skytwin_scene.splats.lod.build import Level, blob_splats, merged_levels
from skytwin_scene.splats.store import SplatStore, ranges

ROUTE_REACH_M = 30.0
"""At this distance beside a route, seen from above, the extra priority for detail has halved."""

_ROUTE_WEIGHT = 2.0
_MOST_ROUTE_POINTS = 32
_MAX_PRIORITY = 1e6


@dataclass(frozen=True, eq=False)
class LodViewpoint:
    """Where detail is wanted."""

    eye_m: Floats
    finest_rad: float
    """A blob that looks narrower than this stays whole."""
    sides: Floats = field(default_factory=lambda: np.empty((0, 3)))
    """(n, 3) inward unit normals of planes through the eye. With none, all around is in view."""
    aside: float = 0.0
    """The weight of a blob that is out of view, when the budget is short. At 0 it stays whole."""
    route_m: Floats = field(default_factory=lambda: np.empty((0, 3)))
    """(n, 3) points along a flight. What lies under them comes first when the budget is short."""

    @staticmethod
    def through(camera: Camera, finest_px: float) -> "LodViewpoint":
        """Return a camera's viewpoint. Whatever it cannot see stays as coarse as possible."""
        lens = camera.intrinsics
        normals = np.array(
            [
                [lens.fx, 0, lens.cx],
                [-lens.fx, 0, lens.width - lens.cx],
                [0, lens.fy, lens.cy],
                [0, -lens.fy, lens.height - lens.cy],
            ]
        )
        sides = normals / np.linalg.norm(normals, axis=1, keepdims=True)
        finest_rad = finest_px / max(lens.fx, lens.fy)
        return LodViewpoint(camera.position_m, finest_rad, sides @ camera.rotation_scene_camera.T)


@dataclass(frozen=True, eq=False)
class LodSelection:
    """The merged blobs and the single splats that together stand for a whole scene."""

    blobs: Floats
    """(n, 13), with the columns that `build` names."""
    voxels_m: Floats
    """(n,) the side of each blob's voxel."""
    splat_rows: Ints
    """The rows of the store's own splats that are selected, in rising order."""

    def __len__(self) -> int:
        return len(self.blobs) + len(self.splat_rows)

    def merged_splats(self) -> Splats:
        """Return the blobs, for any renderer to draw along with `store.splats[splat_rows]`."""
        return blob_splats(self.blobs, self.voxels_m)


def select_lod(
    store: SplatStore, viewpoint: LodViewpoint, budget: int | None = None
) -> LodSelection:
    """Select at most `budget` blobs and splats. The first call for a scene builds its levels."""
    levels = levels_of(store)
    spare = len(store) if budget is None else max(budget, 1) - 1
    whole, splat_rows = _descend(levels, viewpoint, spare)
    parts = [level.blobs.take(rows, axis=0) for level, rows in zip(levels, whole, strict=True)]
    voxels_m = np.repeat([level.voxel_m for level in levels], [len(rows) for rows in whole])
    return LodSelection(np.concatenate(parts), voxels_m, splat_rows)


@lru_cache(maxsize=2)
def levels_of(store: SplatStore) -> list[Level]:
    """Return a store's levels.

    They are kept open: mapping them takes longer than a small selection.
    """
    return merged_levels(store)


def _descend(levels: list[Level], viewpoint: LodViewpoint, spare: int) -> tuple[list[Ints], Ints]:
    """Return the blobs of each level that stay whole, and the splats.

    The limit rises to fit `spare`.
    """
    stride = max(-(-len(viewpoint.route_m) // _MOST_ROUTE_POINTS), 1)
    sides, route_m = (
        np.array(rows, np.float64) for rows in (viewpoint.sides, viewpoint.route_m[::stride])
    )
    settings = (
        vec3(viewpoint.eye_m),
        float(viewpoint.finest_rad),
        sides,
        float(viewpoint.aside),
        route_m,
    )
    rows: Ints = np.arange(len(levels[0].blobs))
    parent_priorities: Floats = np.full(len(rows), np.inf)
    limit, visited = 1.0, []
    open_priorities, open_gains = np.empty(0), np.empty(0, np.int64)
    for level in levels:
        # No part has a higher priority than its whole, so one limit selects consistently.
        priorities = np.minimum(parent_priorities, _MAX_PRIORITY)
        _lower_priorities(level.blobs, rows, level.voxel_m, *settings, priorities)
        visited.append((rows, parent_priorities, priorities))
        wide = priorities > limit
        rows, priorities = rows[wide], priorities[wide]
        firsts = level.child_starts[rows]
        sizes = level.child_starts[rows + 1] - firsts
        open_priorities = np.append(open_priorities, priorities)
        open_gains = np.append(open_gains, sizes - 1)
        limit = _limit_within_budget(open_priorities, open_gains, limit, spare)
        wide = priorities > limit
        rows = ranges(firsts[wide], sizes[wide])
        parent_priorities = priorities[wide].repeat(sizes[wide])
    whole = [rows[(above > limit) & (own <= limit)] for rows, above, own in visited]
    return whole, rows


def _limit_within_budget(priorities: Floats, gains: Ints, limit: float, spare: int) -> float:
    """Return the least limit, to 1 %, at which opening every blob above it adds at most `spare`."""
    if gains[priorities > limit].sum() <= spare:
        return limit
    steps = np.ceil(100 * np.log(priorities / limit)).clip(0).astype(np.int64)
    added = np.bincount(steps, gains)[::-1].cumsum()[::-1]
    return float(priorities[steps < np.count_nonzero(added > spare)].max())


@jit(_nrt=False)
def _lower_priorities(
    blobs: Floats,
    rows: Ints,
    voxel_m: float,
    eye_m: Vec3,
    finest_rad: float,
    sides: Floats,
    aside: float,
    route_m: Floats,
    priorities: Floats,
) -> None:
    """Lower each priority to the blob's own: how many times too wide it looks, times a weight."""
    for index in range(len(rows)):
        row = rows[index]
        # An evenly covered square has a variance of a twelfth of its area along each side.
        spread_m2 = 6.0 * (blobs[row, 3] + blobs[row, 4] + blobs[row, 5])
        width_m = np.sqrt(max(spread_m2, voxel_m**2))
        x, y, z = blobs[row, 0] - eye_m[0], blobs[row, 1] - eye_m[1], blobs[row, 2] - eye_m[2]
        priority = width_m / (finest_rad * np.sqrt(x * x + y * y + z * z))
        if priority > 1:
            # Its parts lie within the voxel's diagonal, and reach a little farther.
            reach_m, weight = 3 * width_m, 1 / aside if aside else 1.0
            for side in range(len(sides)):
                if sides[side, 0] * x + sides[side, 1] * y + sides[side, 2] * z < -reach_m:
                    weight = 1.0 if aside else 0.0
            gap_m2 = np.inf
            for point in range(len(route_m)):
                x, y = blobs[row, 0] - route_m[point, 0], blobs[row, 1] - route_m[point, 1]
                gap_m2 = min(gap_m2, x * x + y * y)
            if len(route_m):
                gap_m = max(np.sqrt(gap_m2) - width_m, 0.0)
                weight *= 1 + _ROUTE_WEIGHT / (1 + (gap_m / ROUTE_REACH_M) ** 2)
            priority = priority * weight if weight else 0.0
        priorities[index] = min(priorities[index], priority)
