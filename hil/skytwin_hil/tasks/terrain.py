"""Where a scene's ground is, how high things stand on it, and which places are in the open air."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import shapely
from numpy.lib.stride_tricks import sliding_window_view

from skytwin_core.utils.arrays import Bools, Floats
from skytwin_scene.mesh.collision import Mesh
from skytwin_scene.scene import Scene

UP = np.array([0.0, 0.0, 1.0])

_CELL_M = 4.0
_WIDEST_ROOF_CELLS = 16
_NEIGHBOURS = 8
_LOWEST_LEVEL_M = 40
_LEVEL_STEP_M = 10
_HEADROOM_M = 8.0
_MARGIN_M = 5.0


@dataclass(frozen=True)
class Levels:
    """Three round heights above the ground, 10 m apart, as each of HUGE-Bench's scenes has."""

    ground_z_m: float
    heights_m: tuple[int, int, int]

    def z_m(self, height_m: float) -> float:
        return self.ground_z_m + height_m

    @property
    def lowest_z_m(self) -> float:
        return self.z_m(self.heights_m[0])

    @property
    def highest_z_m(self) -> float:
        return self.z_m(self.heights_m[-1])


def levels_over(scene: Scene, centre_m: Floats, flown_over: Any) -> Levels:
    """Return the heights to fly at: from 40 m above the ground at `centre_m`.

    They are raised as far as is needed to clear `flown_over`, a shapely shape.
    """
    foot_z_m = ground_z_m(scene, centre_m)
    tallest_m = max(_tops_z_m(scene, flown_over.buffer(_MARGIN_M)), default=foot_z_m) - foot_z_m
    # Rounding first keeps the rays' single precision from deciding a level.
    steps = math.ceil(round(tallest_m + _HEADROOM_M, 2) / _LEVEL_STEP_M)
    lowest_m = max(_LOWEST_LEVEL_M, steps * _LEVEL_STEP_M)
    return Levels(foot_z_m, (lowest_m, lowest_m + _LEVEL_STEP_M, lowest_m + 2 * _LEVEL_STEP_M))


def ground_z_m(scene: Scene, point_m: Floats) -> float:
    """Return the height of the ground at a point, under whatever stands there."""
    found = None if scene.mesh is None else _mesh_ground_z_m(scene.mesh, point_m)
    return _annotated_ground_z_m(scene, point_m) if found is None else found


def under_open_sky(mesh: Mesh, points_m: Floats) -> Bools:
    """Return which points are above all of the mesh, so neither indoors nor underground."""
    return np.asarray(points_m[:, 2] > mesh.top_z_m(points_m[:, :2]))


def in_open_air(mesh: Mesh, points_m: Floats, clearance_m: float) -> bool:
    """Return whether all the points are under open sky and clear of the mesh.

    Clearance alone cannot tell, because it has no sign.
    """
    clear = mesh.clearance_m(points_m) >= clearance_m
    return bool((clear & under_open_sky(mesh, points_m)).all())


def underground(mesh: Mesh, points_m: Floats) -> Bools:
    """Return which points have a surface above them and none below.

    A path can get there around the mesh's edge.
    """
    return np.isfinite(mesh.cast(points_m, UP)[0]) & np.isinf(mesh.cast(points_m, -UP)[0])


def _mesh_ground_z_m(mesh: Mesh, point_m: Floats) -> float | None:
    """Return the ground's height by the mesh, or None beyond its edge.

    A morphological opening takes away what is under 64 m wide, and leaves slopes alone.
    """
    steps_m = _CELL_M * np.arange(-_WIDEST_ROOF_CELLS, _WIDEST_ROOF_CELLS + 1)
    grid_m = point_m[:2] + _grid(steps_m, steps_m)
    tops_m = mesh.top_z_m(grid_m).reshape(len(steps_m), -1)
    if np.isnan(tops_m).all():
        return None
    tops_m[np.isnan(tops_m)] = np.nanmedian(tops_m)
    squares = sliding_window_view(tops_m, (_WIDEST_ROOF_CELLS + 1,) * 2)
    return float(squares.min(axis=(2, 3)).max())


def _annotated_ground_z_m(scene: Scene, point_m: Floats) -> float:
    """Return the ground's height by the lowest of the nearest annotations.

    An annotation lies either on the ground or on top of something.
    """
    nearest = []
    for points_m in _annotations(scene):
        apart_m = np.linalg.norm(points_m[:, :2] - point_m[:2], axis=1).round(3)
        nearest.append((apart_m.min(), points_m[apart_m.argmin(), 2]))
    return float(min((z_m for _, z_m in sorted(nearest)[:_NEIGHBOURS]), default=point_m[2]))


def _tops_z_m(scene: Scene, area: Any) -> list[float]:
    """Return heights within an area: annotations and vertices for spires, rays for wide roofs."""
    shapely.prepare(area)
    found_m = _annotations(scene)
    if scene.mesh is not None:
        west_m, south_m, east_m, north_m = area.bounds
        grid_m = _grid(np.linspace(west_m, east_m, 40), np.linspace(south_m, north_m, 40))
        x_m, y_m = scene.mesh.vertices_m[:, :2].T
        near = (west_m <= x_m) & (x_m <= east_m) & (south_m <= y_m) & (y_m <= north_m)
        found_m.append(scene.mesh.vertices_m[near])
        found_m.append(np.column_stack([grid_m, scene.mesh.top_z_m(grid_m)]))
    x_m, y_m, z_m = np.vstack(found_m).T
    return list(z_m[shapely.contains_xy(area, x_m, y_m) & np.isfinite(z_m)].tolist())


def _annotations(scene: Scene) -> list[Floats]:
    """Return the (n, 3) points of each landmark, object and outline."""
    places = [np.array([each.position_m]) for each in (*scene.landmarks, *scene.objects)]
    return places + [np.array(each.points_m) for each in scene.outlines if each.points_m]


def _grid(x_m: Floats, y_m: Floats) -> Floats:
    return np.stack(np.meshgrid(x_m, y_m), axis=-1).reshape(-1, 2)
