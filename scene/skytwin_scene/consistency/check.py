"""Comparing a scene's splats with its mesh, in both directions."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.spatial import KDTree

from skytwin_core.utils.arrays import Bools, Floats
from skytwin_core.utils.errors import SkyTwinError
from skytwin_core.utils.progress import progress
from skytwin_scene.consistency.offset import Offset, offset_of
from skytwin_scene.consistency.opacity import is_visible
from skytwin_scene.consistency.patches import Mismatch
from skytwin_scene.mesh.collision import Mesh
from skytwin_scene.mesh.extent import extent_of
from skytwin_scene.mesh.sampling import is_inside, sample_surface
from skytwin_scene.meshing.occupancy import occupancy_of
from skytwin_scene.meshing.tiles import (
    REACH_SIGMAS,
    MeshingTile,
    default_cell_m,
    splats_in,
    tiles_of,
)
from skytwin_scene.scene import Scene
from skytwin_scene.splats.store import SplatStore

CELLS_IN_TOLERANCE = 2
_SAMPLE_SPLATS = 8192
_WAYS_OUT = np.array(
    [(0, 0, 1)] + [(0.9 * math.cos(a), 0.9 * math.sin(a), 0.4) for a in np.arange(8) * math.pi / 4]
)
"""Straight up, and slanting upwards in eight directions."""


@dataclass(frozen=True, eq=False)
class ConsistencyReport:
    """Where a scene's splats and mesh disagree, and by how much."""

    tolerance_m: float
    unseen: Mismatch
    """Mesh with nothing visible there: a drone hits what its camera cannot see."""
    unmeshed: Mismatch
    """Splats with no mesh there: a drone flies through what its camera sees."""
    coarse_m2: float
    """The area of splats that are off the mesh by less than their width, which proves nothing."""
    beyond_m2: float
    """The area of splats past the mesh's edge as seen from above, such as a backdrop."""
    beyond_share: float
    """The share of all splats that are past the edge.

    A backdrop has a vast area, but few splats.
    """
    offset: Offset | None
    """None where no splat lies over the mesh."""


def check_scene(
    scene: Scene, tolerance_m: float | None = None, within_m: Floats | None = None
) -> ConsistencyReport:
    """Compare a scene's splats with its mesh.

    `within_m` limits the check to a (2, 3) box, and hides the progress bar.
    """
    mesh, store = _both_parts(scene)
    if tolerance_m is None:
        tolerance_m = CELLS_IN_TOLERANCE * default_cell_m(store, scene.scaled)
    elif not 0 < tolerance_m < math.inf:
        raise SkyTwinError(f"A tolerance of {tolerance_m:g} m is no distance. Give one above zero.")
    sample_m = store.splats.centres_m[:: len(store) // _SAMPLE_SPLATS | 1].astype(np.float64)
    over_m = sample_m[is_inside(sample_m[:, :2], mesh.bounds_m[:, :2])]
    comparison = _Comparison(
        store, mesh, tolerance_m, within_m, _is_indoors(mesh, over_m, tolerance_m)
    )
    unmeshed, coarse_m2, beyond_m2 = comparison.unmeshed()
    return ConsistencyReport(
        tolerance_m=tolerance_m,
        unseen=comparison.unseen(),
        unmeshed=unmeshed,
        coarse_m2=coarse_m2,
        beyond_m2=beyond_m2,
        beyond_share=float(comparison.is_beyond(sample_m).mean()),
        offset=offset_of(over_m, mesh, tolerance_m) if len(over_m) else None,
    )


def _both_parts(scene: Scene) -> tuple[Mesh, SplatStore]:
    if scene.splats_path and scene.mesh is None:
        raise SkyTwinError(
            f"{scene.source}: it has no mesh to check its splats against. "
            "`skytwin scene mesh` derives one."
        )
    if scene.splats is None or scene.mesh is None:
        raise SkyTwinError(f"{scene.source}: it has no splats to check a mesh against.")
    return scene.mesh, scene.splats


@dataclass(frozen=True, eq=False)
class _Comparison:
    store: SplatStore
    mesh: Mesh
    tolerance_m: float
    within_m: Floats | None
    is_indoors: bool

    def unseen(self) -> Mismatch:
        points_m, each_m2 = sample_surface(self.mesh, self.tolerance_m, self.within_m)
        points_m = points_m[np.argsort(self.store.grid.keys(points_m))]
        seen = is_visible(self.store, points_m, self.tolerance_m)
        lone_m = points_m[~seen][self._can_be_reached(points_m[~seen])]
        checked_m2 = float(each_m2 * (seen.sum() + len(lone_m)))
        return Mismatch(lone_m, np.full(len(lone_m), each_m2), checked_m2)

    def unmeshed(self) -> tuple[Mismatch, float, float]:
        """Return the splats with no mesh, and the areas left out as too coarse or past its edge.

        It uses the cells that a derived mesh would enclose, so floaters and haze are ignored.
        """
        tiles = tiles_of(self.store, self.tolerance_m / CELLS_IN_TOLERANCE, self.within_m)
        lone_m: list[Floats] = [np.empty((0, 3))]
        areas_m2, checked_m2, coarse_m2, beyond_m2 = [np.empty(0)], 0.0, 0.0, 0.0
        with progress("Comparing splats and mesh", len(tiles), self.within_m is not None) as done:
            for tile in tiles:
                points_m, cell_m2 = occupancy_of(self.store, tile).own_centres_m, tile.cell_m**2
                if self.within_m is not None:
                    points_m = points_m[is_inside(points_m, self.within_m)]
                beyond = self.is_beyond(points_m)
                off_m, coarse = self._off_mesh(points_m[~beyond], tile)
                lone_m.append(off_m[~coarse])
                areas_m2.append(np.full(len(lone_m[-1]), cell_m2))
                checked_m2 += cell_m2 * int((~beyond).sum())
                coarse_m2 += cell_m2 * int(coarse.sum())
                beyond_m2 += cell_m2 * int(beyond.sum())
                done(1)
        lone = Mismatch(np.concatenate(lone_m), np.concatenate(areas_m2), checked_m2)
        return lone, coarse_m2, beyond_m2

    def is_beyond(self, points_m: Floats) -> Bools:
        """Return which points are past the mesh's edge by more than the tolerance."""
        beyond = ~extent_of(self.mesh).holds(points_m)
        box_m = self.mesh.bounds_m + np.array([[-1], [1]]) * self.tolerance_m
        if (near := beyond & is_inside(points_m, box_m)).any():
            beyond[near] = self.mesh.clearance_m(points_m[near]) > self.tolerance_m
        return beyond

    def _off_mesh(self, points_m: Floats, tile: MeshingTile) -> tuple[Floats, Bools]:
        """Return the points with no mesh near them, and whether a splat's width explains each."""
        gaps_m = self.mesh.clearance_m(points_m) if len(points_m) else np.empty(0)
        off = gaps_m > max(self.tolerance_m, tile.cell_m)
        off[off] = self._can_be_reached(points_m[off])
        return points_m[off], gaps_m[off] <= _splat_widths_m(self.store, tile, points_m[off])

    def _can_be_reached(self, points_m: Floats) -> Bools:
        """Return which points a drone could reach: not those under a house or inside a tree."""
        if self.is_indoors:
            return np.ones(len(points_m), np.bool_)
        return ~_is_shut_in(self.mesh, points_m, self.tolerance_m)


def _splat_widths_m(store: SplatStore, tile: MeshingTile, points_m: Floats) -> Floats:
    """Return the width of the splat nearest each point: its middle axis, so a needle is narrow."""
    if len(points_m) == 0:
        return np.empty(0)
    nearest_m, widths_m = np.full(len(points_m), np.inf), np.zeros(len(points_m))
    for splats in filter(len, splats_in(store, tile.box_m)):
        gaps_m, rows = KDTree(splats.centres_m, balanced_tree=False).query(points_m)
        own_m = 2 * REACH_SIGMAS * np.median(splats.sigmas_m[rows], axis=1)
        widths_m = np.where(gaps_m < nearest_m, own_m, widths_m)
        nearest_m = np.minimum(gaps_m, nearest_m)
    return widths_m


def _is_indoors(mesh: Mesh, centres_m: Floats, tolerance_m: float) -> bool:
    """Return whether the mesh encloses the floor, as in the capture of a room."""
    floor_m = centres_m[np.argsort(centres_m[:, 2])[: len(centres_m) // 10]]
    return bool(_is_shut_in(mesh, floor_m, tolerance_m).sum() > len(floor_m) / 2)


def _is_shut_in(mesh: Mesh, points_m: Floats, tolerance_m: float) -> Bools:
    shut_in = np.ones(len(points_m), np.bool_)
    for way in _WAYS_OUT:
        if shut_in.any():
            shut_in[shut_in] = mesh.cast(points_m[shut_in] + way * tolerance_m / 2, way)[1] >= 0
    return shut_in
