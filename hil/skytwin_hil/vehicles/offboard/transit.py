"""From the ground to a task's start, which is usually high in the air: up, across and down."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from skytwin_core.utils.arrays import Floats
from skytwin_core.utils.errors import SkyTwinError
from skytwin_hil.vehicles.base import VehicleContext
from skytwin_scene.mesh.collision import Mesh
from skytwin_scene.mesh.swept_sphere import sweep

LIFT_M = 1.5
"""How far it rises before it goes anywhere."""

_UP = np.array([0.0, 0.0, 1.0])
_MARGIN_M = 0.5
_RUNG_M = 3.0
_LEVEL = 0.98
_RINGS_M = (2, 4, 7, 10, 15, 20, 30, 45)
_BELOW_ROUTE_M = 10.0


@dataclass(frozen=True, eq=False)
class LaunchSite:
    ground_m: Floats
    way_m: Floats
    level_ground_z_m: float | None
    """An endless floor, where the mesh gives none."""


def way_to(
    start_m: Floats, ground_m: Floats, mesh: Mesh | None, radius_m: float, top_z_m: float
) -> Floats | None:
    """Return the corners of the lowest clear way from just above the ground to the start."""
    lift_m = ground_m + max(LIFT_M, radius_m + 0.1) * _UP
    lowest_m = max(start_m[2], lift_m[2])
    top_z_m = max(lowest_m, top_z_m - 0.01)
    for z_m in [*np.arange(lowest_m, top_z_m, _RUNG_M), top_z_m]:
        corners_m = np.array([lift_m, [*lift_m[:2], z_m], [*start_m[:2], z_m], start_m])
        if mesh is None or is_clear(mesh, corners_m, radius_m):
            moves = np.linalg.norm(np.diff(corners_m, axis=0), axis=1) > 0.01
            return np.compress(np.append(True, moves), corners_m, axis=0)
    return None


def is_clear(mesh: Mesh, path_m: Floats, radius_m: float) -> bool:
    return sweep(mesh, np.arange(float(len(path_m))), path_m, radius_m).contact is None


def launch_site(context: VehicleContext, ground_z_m: float | None = None) -> LaunchSite:
    """Return the nearest level spot from which a simulated aircraft can reach the start."""
    mesh, start_m = context.mesh, context.start.position_m
    radius_m = context.body_radius_m + _MARGIN_M
    if mesh is not None:
        radius_m = min(radius_m, 0.9 * float(mesh.clearance_m(start_m[None])[0]))
    lowest_m = context.route_m[:, 2].min() - _BELOW_ROUTE_M if mesh is None else mesh.bounds_m[0, 2]
    floor_z_m = min(float(lowest_m), start_m[2] - 2) if ground_z_m is None else ground_z_m
    for spot_m in _around(start_m):
        surface_z_m, is_level = _surface_below(mesh, spot_m)
        on_floor = surface_z_m < floor_z_m
        ground_m = np.array([*spot_m[:2], max(surface_z_m, floor_z_m)])
        way_m = way_to(start_m, ground_m, mesh, radius_m, -np.inf) if is_level or on_floor else None
        if way_m is not None and ground_m[2] < start_m[2]:
            return LaunchSite(ground_m, way_m, floor_z_m if on_floor else ground_z_m)
    raise SkyTwinError(
        f"There is no level spot within {_RINGS_M[-1]} m of the task's start with a clear way up "
        "to it. Start the task further from the mesh."
    )


def _around(centre_m: Floats) -> Iterator[Floats]:
    yield centre_m
    for radius_m, angle_rad in itertools.product(_RINGS_M, np.arange(12) * np.pi / 6):
        yield centre_m + radius_m * np.array([np.cos(angle_rad), np.sin(angle_rad), 0])


def _surface_below(mesh: Mesh | None, point_m: Floats) -> tuple[float, bool]:
    if mesh is None:
        return -np.inf, False
    (depth_m,), faces = mesh.cast(point_m[None], -_UP[None])
    if not np.isfinite(depth_m):
        return -np.inf, False
    return float(point_m[2] - depth_m), bool(abs(mesh.normals(faces)[0, 2]) > _LEVEL)
