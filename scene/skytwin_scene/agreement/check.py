"""Measuring a scene's splats against its mesh, both ways."""

import math
from dataclasses import dataclass

import numpy as np

from skytwin_scene.agreement.cover import is_visible
from skytwin_scene.agreement.offset import Offset, offset_of
from skytwin_scene.agreement.patches import Mismatch
from skytwin_scene.arrays import Bools, Floats
from skytwin_scene.errors import SkyTwinError
from skytwin_scene.mesh import Mesh
from skytwin_scene.meshing.matter import matter_in
from skytwin_scene.meshing.tiles import default_cell_m, tiles_of
from skytwin_scene.progress import progress
from skytwin_scene.scene import Scene
from skytwin_scene.splat_store import SplatStore

CELLS_IN_TOLERANCE = 2
_MOST_MESH_SAMPLES = 1_000_000
_LEAST_MESH_SAMPLES = 20_000
_SAMPLE_SPLATS = 8192
_WAYS_OUT = np.array(
    [(0, 0, 1)] + [(0.9 * math.cos(a), 0.9 * math.sin(a), 0.4) for a in np.arange(8) * math.pi / 4]
)


@dataclass(frozen=True, eq=False)
class Agreement:
    tolerance_m: float
    unseen: Mismatch
    """Mesh with nothing visible there: a drone hits what its camera cannot see."""
    unmeshed: Mismatch
    """Splats with no mesh there: a drone flies through what its camera sees."""
    beyond_m2: float
    """Splats outside the mesh's extent, seen from above, such as a backdrop."""
    offset: Offset | None
    """None where no splat lies over the mesh."""


def check_scene(
    scene: Scene, tolerance_m: float | None = None, within_m: Floats | None = None
) -> Agreement:
    """All of a scene, or, without a progress bar, the part in a (2, 3) box."""
    mesh, store = _both_parts(scene)
    if tolerance_m is None:
        tolerance_m = CELLS_IN_TOLERANCE * default_cell_m(store, scene.scaled)
    elif not 0 < tolerance_m < math.inf:
        raise SkyTwinError(f"A tolerance of {tolerance_m:g} m is no distance. Give one above zero.")
    centres_m = store.splats.centres_m[:: len(store) // _SAMPLE_SPLATS | 1].astype(np.float64)
    centres_m = centres_m[_inside(centres_m[:, :2], mesh.bounds_m[:, :2])]
    pair = _Pair(store, mesh, tolerance_m, within_m, _is_indoors(mesh, centres_m, tolerance_m))
    unmeshed, beyond_m2 = pair.unmeshed()
    offset = offset_of(centres_m, mesh, tolerance_m) if len(centres_m) else None
    return Agreement(tolerance_m, pair.unseen(), unmeshed, beyond_m2, offset)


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
class _Pair:
    store: SplatStore
    mesh: Mesh
    tolerance_m: float
    within_m: Floats | None
    is_indoors: bool

    def unseen(self) -> Mismatch:
        points_m, each_m2 = _scattered(self.mesh, self.tolerance_m, self.within_m)
        points_m = points_m[np.argsort(self.store.grid.keys(points_m))]
        seen = is_visible(self.store, points_m, self.tolerance_m)
        lone_m = points_m[~seen][self._can_be_reached(points_m[~seen])]
        checked_m2 = float(each_m2 * (seen.sum() + len(lone_m)))
        return Mismatch(lone_m, np.full(len(lone_m), each_m2), checked_m2)

    def unmeshed(self) -> tuple[Mismatch, float]:
        """By the cells that a derived mesh would wrap, so floaters and haze are left out."""
        tiles = tiles_of(self.store, self.tolerance_m / CELLS_IN_TOLERANCE, self.within_m)
        extent_m = self.mesh.bounds_m[:, :2] + np.array([[-1], [1]]) * self.tolerance_m
        lone_m: list[Floats] = [np.empty((0, 3))]
        areas_m2, checked_m2, beyond_m2 = [np.empty(0)], 0.0, 0.0
        with progress("Comparing splats and mesh", len(tiles), self.within_m is not None) as done:
            for tile in tiles:
                points_m, cell_m2 = matter_in(self.store, tile).own_centres_m, tile.cell_m**2
                if self.within_m is not None:
                    points_m = points_m[_inside(points_m, self.within_m)]
                over = _inside(points_m[:, :2], extent_m)
                lone_m.append(self._off_mesh(points_m[over], max(self.tolerance_m, tile.cell_m)))
                areas_m2.append(np.full(len(lone_m[-1]), cell_m2))
                checked_m2 += cell_m2 * int(over.sum())
                beyond_m2 += cell_m2 * int((~over).sum())
                done(1)
        return Mismatch(np.concatenate(lone_m), np.concatenate(areas_m2), checked_m2), beyond_m2

    def _off_mesh(self, points_m: Floats, least_m: float) -> Floats:
        if len(points_m):
            points_m = points_m[self.mesh.clearance_m(points_m) > least_m]
        return points_m[self._can_be_reached(points_m)]

    def _can_be_reached(self, points_m: Floats) -> Bools:
        """No drone gets to the ground under a house, or to the middle of a tree."""
        if self.is_indoors:
            return np.ones(len(points_m), np.bool_)
        return ~_is_shut_in(self.mesh, points_m, self.tolerance_m)


def _is_indoors(mesh: Mesh, centres_m: Floats, tolerance_m: float) -> bool:
    """Whether the mesh shuts in the floor, so that the inside is what was captured."""
    floor_m = centres_m[np.argsort(centres_m[:, 2])[: len(centres_m) // 10]]
    return bool(_is_shut_in(mesh, floor_m, tolerance_m).sum() > len(floor_m) / 2)


def _is_shut_in(mesh: Mesh, points_m: Floats, tolerance_m: float) -> Bools:
    shut_in = np.ones(len(points_m), np.bool_)
    for way in _WAYS_OUT:
        if shut_in.any():
            shut_in[shut_in] = mesh.cast(points_m[shut_in] + way * tolerance_m / 2, way)[1] >= 0
    return shut_in


def _scattered(mesh: Mesh, spacing_m: float, within_m: Floats | None) -> tuple[Floats, float]:
    """Points spread evenly over the mesh, and the area that each stands for."""
    corners_m = mesh.vertices_m[mesh.faces]
    if within_m is not None:
        near = (corners_m.min(axis=1) <= within_m[1]) & (corners_m.max(axis=1) >= within_m[0])
        corners_m = corners_m[near.all(axis=1)]
    a_m, ab_m, ac_m = corners_m[:, 0], *np.moveaxis(corners_m[:, 1:] - corners_m[:, :1], 1, 0)
    ends_m2 = np.cumsum(np.linalg.norm(np.cross(ab_m, ac_m), axis=1) / 2)
    if len(ends_m2) == 0:
        return np.empty((0, 3)), 0.0
    count = int(np.clip(ends_m2[-1] / spacing_m**2, _LEAST_MESH_SAMPLES, _MOST_MESH_SAMPLES))
    faces = np.searchsorted(ends_m2, (np.arange(count) + 0.5) * ends_m2[-1] / count)
    # Steps of these two irrational sizes fill a square evenly, which folds into a triangle.
    shares = np.arange(count)[:, None] * np.array([0.7548776662, 0.5698402910]) % 1
    shares = np.where(shares.sum(axis=1, keepdims=True) > 1, 1 - shares, shares)
    points_m = a_m[faces] + shares[:, :1] * ab_m[faces] + shares[:, 1:] * ac_m[faces]
    if within_m is not None:
        points_m = points_m[_inside(points_m, within_m)]
    return points_m, float(ends_m2[-1] / count)


def _inside(points_m: Floats, box_m: Floats) -> Bools:
    return np.asarray(((points_m >= box_m[0]) & (points_m <= box_m[1])).all(axis=1))
