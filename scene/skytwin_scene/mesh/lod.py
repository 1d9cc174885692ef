"""A large mesh for drawing: in full near one place, and ever coarser away from it."""

import numpy as np

from skytwin_core.utils.arrays import Bools, Floats, Ints, Vec3
from skytwin_scene.mesh.collision import Mesh

_NEAR_SHARE = 0.6
"""The share of the allowed faces that goes to the near part, which is not simplified."""
_CELL_BITS = 18


def nearest_part(mesh: Mesh, centre_m: Vec3, most_faces: int) -> Mesh:
    """Return the faces nearest to a place, seen from above, and no others."""
    if len(mesh.faces) <= most_faces:
        return mesh
    nearest = _nearest_faces(mesh, _gaps_m(mesh, centre_m), most_faces)
    return _compact(mesh.vertices_m, mesh.faces[nearest])


def within_budget(mesh: Mesh, centre_m: Vec3, most_faces: int) -> Mesh:
    """Return the whole mesh in at most `most_faces`, coarser with distance from `centre_m`.

    Far vertices that share a cell are merged into one, which opens no cracks.
    """
    if len(mesh.faces) <= most_faces:
        return mesh
    gaps_m = _gaps_m(mesh, centre_m)
    near_faces = mesh.faces[_nearest_faces(mesh, gaps_m, max(int(_NEAR_SHARE * most_faces), 1))]
    fixed = np.zeros(len(gaps_m), np.bool_)
    fixed[near_faces] = True
    # Cells double with each doubling of the distance, so all look about the same size.
    reach_m = max(float(gaps_m[near_faces].min(axis=1).max()), 1e-3)
    rings = np.log2(np.maximum(gaps_m / reach_m, 1)).astype(np.int64)
    cell_m, faces = 4 * reach_m / np.sqrt(len(near_faces)), mesh.faces
    while len(faces) > most_faces and cell_m < reach_m:
        faces = _welded(faces, _representatives(mesh.vertices_m, faces, fixed, rings, cell_m))
        cell_m *= 1.5
    return nearest_part(_compact(mesh.vertices_m, faces), centre_m, most_faces)


def _gaps_m(mesh: Mesh, centre_m: Vec3) -> Floats:
    x_m, y_m = mesh.vertices_m[:, 0] - centre_m[0], mesh.vertices_m[:, 1] - centre_m[1]
    return np.asarray(np.sqrt(x_m * x_m + y_m * y_m))


def _nearest_faces(mesh: Mesh, gaps_m: Floats, count: int) -> Ints:
    a, b, c = (gaps_m[corners] for corners in mesh.faces.T)
    return np.sort(np.argpartition(np.minimum(np.minimum(a, b), c), count)[:count])


def _representatives(
    vertices_m: Floats, faces: Ints, fixed: Bools, rings: Ints, cell_m: float
) -> Ints:
    """Return, for each vertex, the vertex that replaces all those in its cell."""
    loose = np.flatnonzero(_used(faces, len(vertices_m)) & ~fixed)
    keys = rings[loose]
    cells_m = cell_m * 2.0**keys
    for axis in range(3):
        cells = np.floor(vertices_m[loose, axis] / cells_m).astype(np.int64)
        keys = keys << _CELL_BITS | cells & 2**_CELL_BITS - 1
    _, firsts, cell_of = np.unique(keys, return_index=True, return_inverse=True)
    representatives = np.arange(len(vertices_m))
    representatives[loose] = loose[firsts][cell_of]
    return representatives


def _welded(faces: Ints, representatives: Ints) -> Ints:
    moved = representatives[faces]
    a, b, c = moved.T
    return np.asarray(moved[(a != b) & (b != c) & (c != a)])


def _used(faces: Ints, vertex_count: int) -> Bools:
    used = np.zeros(vertex_count, np.bool_)
    used[faces] = True
    return used


def _compact(vertices_m: Floats, faces: Ints) -> Mesh:
    used = _used(faces, len(vertices_m))
    return Mesh(vertices_m[used], (np.cumsum(used) - 1)[faces])
