"""What kind of place a mesh shows, by a grid of rays from outside it."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from skytwin_core.utils.arrays import Bools, Floats
from skytwin_scene.mesh.collision import Mesh

_RAYS_ACROSS = 128
_GROUND_SHARE = 0.3
"""The share of a mesh's bounding rectangle that open ground must fill."""
_FLAT = 0.25
"""A mesh whose height is under this share of its width is a landscape, and not one object."""
_TALLEST_WALL_M = 850.0
_LEAST_UPRIGHT_GROUND_M = 40.0


@dataclass(frozen=True, eq=False)
class MeshLayout:
    has_ground: bool
    """False for a mesh of obstacles alone, such as one wall. It has no edge to fly beyond."""
    is_on_its_side: bool
    """Its ground stands upright, as when the file has y up."""
    is_oversized: bool
    """It has a wall taller than any building, as when the file is in centimetres."""
    tops_z_m: Floats
    """The heights of an even sample of the surfaces that are open to the sky."""
    tops_face_up: Floats
    """1 for each of those whose triangle faces up, and -1 for one that faces down."""
    filled: Bools
    """A grid over the mesh's bounding rectangle, by x and y: whether it lies beneath each cell."""


@lru_cache(maxsize=16)
def layout_of(mesh: Mesh) -> MeshLayout:
    """Return a mesh's layout, which is worked out once."""
    (_, _, low_m), size_m = mesh.bounds_m[0], np.ptp(mesh.bounds_m, axis=0)
    tops_z_m, tops_normals, filled = _seen_along(mesh, axis=2, sign=-1)
    _, bottoms_normals, _ = _seen_along(mesh, axis=2, sign=1)
    is_flat = size_m[2] < _FLAT * size_m[:2].min()
    open_ground = np.sum(is_flat | (tops_z_m < low_m + size_m[2] / 2)) / _RAYS_ACROSS**2
    # The underside of a solid faces down. A floor, as in a scanned room, faces up.
    has_floor = np.sum(bottoms_normals > 0) > len(bottoms_normals) / 2
    return MeshLayout(
        has_ground=bool(open_ground >= _GROUND_SHARE or has_floor),
        is_on_its_side=_is_on_its_side(mesh),
        is_oversized=bool(size_m[2] > _TALLEST_WALL_M) and _has_giant_wall(mesh),
        tops_z_m=tops_z_m,
        tops_face_up=np.sign(tops_normals),
        filled=filled.reshape(_RAYS_ACROSS, _RAYS_ACROSS),
    )


def _seen_along(mesh: Mesh, axis: int, sign: int) -> tuple[Floats, Floats, Bools]:
    """Cast a grid of rays along an axis.

    Return that coordinate of each hit, that part of its face's normal, and which rays hit.
    """
    low_m, high_m = mesh.bounds_m
    shares = (np.indices((_RAYS_ACROSS,) * 2).reshape(2, -1).T + 0.5) / _RAYS_ACROSS
    origins_m = low_m + np.insert(shares, axis, 0.0, axis=1) * (high_m - low_m)
    origins_m[:, axis] = low_m[axis] - 1 if sign > 0 else high_m[axis] + 1
    lengths_m, faces = mesh.cast(origins_m, sign * np.eye(3)[axis])
    hit = faces >= 0
    hits_m = origins_m[hit, axis] + sign * lengths_m[hit]
    return hits_m, mesh.normals(faces[hit])[:, axis], hit


def _is_on_its_side(mesh: Mesh) -> bool:
    """Return whether it is a wide sheet about z = 0, on which things stand towards +y."""
    low_m, high_m = mesh.bounds_m
    width_m, depth_m, height_m = high_m - low_m
    if height_m < _LEAST_UPRIGHT_GROUND_M or not 2 < depth_m < min(width_m, height_m) / 2:
        return False
    if min(-low_m[2], high_m[2]) < height_m / 10:
        return False
    seen_y_m, _, _ = _seen_along(mesh, axis=1, sign=-1)
    return bool(np.sum(seen_y_m < low_m[1] + depth_m / 2) >= _GROUND_SHARE * _RAYS_ACROSS**2)


def _has_giant_wall(mesh: Mesh) -> bool:
    """Return whether an upright face is too tall. A terrain's skirt, on its edge, may be."""
    tall = np.flatnonzero(np.ptp(mesh.vertices_m[:, 2][mesh.faces], axis=1) > _TALLEST_WALL_M)
    middles_m = mesh.vertices_m[mesh.faces[tall], :2].mean(axis=1)
    low_m, high_m = mesh.bounds_m[:, :2]
    is_inner = ((middles_m > low_m + 1) & (middles_m < high_m - 1)).all(axis=1)
    return bool((is_inner & (np.abs(mesh.normals(tall)[:, 2]) < 0.01)).any())
