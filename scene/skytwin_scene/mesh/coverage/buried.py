"""Points under the ground or inside a solid, where a distance to the mesh means nothing.

Surveyed meshes are not watertight, so a fan of rays decides, and not a count of crossings.
"""

import numpy as np

from skytwin_core.utils.arrays import Floats
from skytwin_scene.mesh.collision import Mesh
from skytwin_scene.mesh.coverage.layout import layout_of

UP = np.array([0.0, 0.0, 1.0])

_RAYS = 64
_RISES = (np.arange(_RAYS) + 0.5) / _RAYS
_TURNS_RAD = np.arange(_RAYS) * np.pi * (3 - np.sqrt(5))
_SKYWARDS = np.column_stack(
    [*(np.sqrt(1 - _RISES**2) * [np.cos(_TURNS_RAD), np.sin(_TURNS_RAD)]), _RISES]
)
"""Unit vectors that are spread evenly over the upper half of a sphere."""
_AROUND = np.column_stack([np.cos(_TURNS_RAD), np.sin(_TURNS_RAD), np.zeros(_RAYS)])

_ENCLOSED_SHARE = 0.95
_FROM_BEHIND_SHARE = 0.3
"""A room's triangles face its inside. With mixed winding, about half of a solid's do too."""
_MOSTLY_OUTDOORS_SHARE = 0.3
_OUTDOORS_SHARE = 0.05
_WIDEST_ROOM_M = 100.0


def is_under_ground(mesh: Mesh, point_m: Floats) -> bool:
    """Return whether a point has ground over it and nothing beneath it."""
    _, (over, under) = mesh.cast(point_m, np.array([UP, -UP]))
    if under >= 0 or not layout_of(mesh).has_ground:
        return False
    if point_m[2] < mesh.bounds_m[0, 2]:
        return True
    if over < 0 or _hit_share(mesh, point_m, -_SKYWARDS) > 0.5:
        return False  # It is over a hole in a floor, or in the water beneath a bridge.
    is_top_surface = mesh.normals(np.array([over]))[0, 2] > 0
    return bool(is_top_surface or _hit_share(mesh, point_m, _SKYWARDS) > 0.9)


def is_inside_solid(mesh: Mesh, point_m: Floats) -> bool:
    """Return whether a point is shut in by the mesh, and is not in a room."""
    lengths_m, faces = mesh.cast(point_m, _SKYWARDS)
    hit = faces >= 0
    if hit.mean() < _ENCLOSED_SHARE:
        return False
    layout = layout_of(mesh)
    open_ground = layout.tops_face_up[layout.tops_z_m < point_m[2]]
    outdoors_share = len(open_ground) / max(len(layout.tops_z_m), 1)
    is_outdoors = outdoors_share > _OUTDOORS_SHARE
    if _is_whole_room(mesh, point_m + lengths_m[hit, None] * _SKYWARDS[hit], is_outdoors):
        return False
    if mesh.derived:  # It has a skin on both sides of a wall, so its winding tells nothing.
        return outdoors_share > _MOSTLY_OUTDOORS_SHARE
    is_mirrored = is_outdoors and open_ground.sum() < 0
    for directions in (_SKYWARDS, _AROUND):
        faces = mesh.cast(point_m, directions)[1]
        facing = np.einsum("ij,ij->i", mesh.normals(faces), directions) * (faces >= 0)
        if np.mean(facing < 0 if is_mirrored else facing > 0) >= _FROM_BEHIND_SHARE:
            return True
    return False


def _hit_share(mesh: Mesh, point_m: Floats, directions: Floats) -> float:
    return float(np.mean(mesh.cast(point_m, directions)[1] >= 0))


def _is_whole_room(mesh: Mesh, walls_m: Floats, is_outdoors: bool) -> bool:
    """Return whether the mesh is only these walls, and of a room's shape, however it is wound."""
    size_m = np.ptp(mesh.bounds_m, axis=0)
    spans = np.ptp(walls_m[:, :2], axis=0) / size_m[:2]
    # Few rays reach the ends of a corridor. A floor may be drawn a little wider than its room.
    is_whole = spans.min() > 0.75 if is_outdoors else spans.max() > 0.5
    return bool(is_whole and size_m[2] <= size_m[:2].max() <= _WIDEST_ROOM_M)
