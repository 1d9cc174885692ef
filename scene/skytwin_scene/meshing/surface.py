"""Building a closed surface around solid cells, shrinking it onto them and simplifying it."""

import itertools
import math
from functools import cache

import numpy as np
from scipy import ndimage

from skytwin_core.geometry.transforms import matrix_from_wxyz
from skytwin_core.utils.arrays import Floats, Ints
from skytwin_scene.mesh.collision import Mesh
from skytwin_scene.meshing.occupancy import SIDE, OccupancyGrid
from skytwin_scene.splats.lod.eigen import principal_axes

MARGIN_CELLS = 0.15

_AROUND = np.array(list(itertools.product((-1, 0), repeat=3)))
"""The offsets from a corner to its eight cells."""
_QUAD = np.array([(0, 0, 0), (0, 1, 0), (0, 1, 1), (0, 0, 1)])
"""A cell's face across x, anticlockwise as seen from +x."""
_STRIDES = np.array([SIDE**2, SIDE, 1])
_FLAT_CELLS = 0.15


def surface_of(occupancy: OccupancyGrid, finest_cell_m: float) -> Mesh:
    """Return the surface of a tile's solid cells.

    It stands a margin away from the splats, and simplifying seldom uses up all of that margin.
    """
    places = occupancy.cells @ _STRIDES
    rows = np.full(SIDE**3, -1, np.int32)
    rows[places] = np.arange(len(places))
    # One cell of overlap closes the seam beside a tile that has cells of another size.
    corners, open_cells = _bare_faces(places[occupancy.is_within(1)], rows)
    if len(corners) == 0:
        return Mesh(np.empty((0, 3)), np.empty((0, 3), np.int64))
    corners, corner_of = np.unique(corners, return_inverse=True)
    around = rows[corners[:, None] + _AROUND @ _STRIDES]
    sides = _sides()[np.packbits(around < 0, axis=1, bitorder="little")[:, 0]]
    # Where a thin sheet passes through a corner, each of its sides needs a vertex of its own.
    keys, quads = np.unique(8 * corner_of + sides[corner_of, open_cells], return_inverse=True)
    corner_of, side = np.divmod(keys, 8)
    margin = MARGIN_CELLS * finest_cell_m / occupancy.tile.cell_m
    vertices = _shrunk(
        np.column_stack(np.unravel_index(corners[corner_of], (SIDE,) * 3)),
        outward=(sides[corner_of] == side[:, None]) @ (_AROUND + 0.5),
        sums=_summed(occupancy.moments, around)[corner_of],
        margin=margin,
    )
    faces = quads.reshape(-1, 4)[:, [0, 1, 2, 0, 2, 3]].reshape(-1, 3)
    vertices, fewer_faces = _simplified(vertices, faces, margin)
    return Mesh(occupancy.in_scene_m(vertices), fewer_faces)


def _bare_faces(places: Ints, rows: Ints) -> tuple[Ints, Ints]:
    """Return the corners of each face beside an empty cell, and that cell's index at each."""
    corners, open_cells = [], []
    for axis, step in enumerate(np.eye(3, dtype=np.int64)):
        quad = np.roll(_QUAD, axis, axis=1)
        for way, offsets in ((step, quad + step), (-step, quad[::-1])):
            bare = places[rows[places + way @ _STRIDES] < 0]
            corners.append((bare[:, None] + offsets @ _STRIDES).ravel())
            open_cells.append(np.tile((way - offsets + 1) @ np.array([4, 2, 1]), len(bare)))
    return np.concatenate(corners), np.concatenate(open_cells)


@cache
def _sides() -> Ints:
    """Return a (256, 8) table: for each pattern of empty cells at a corner, which are joined."""
    empties = np.unpackbits(np.arange(256, dtype=np.uint8)[:, None], axis=1, bitorder="little")
    return np.array([ndimage.label(empty.reshape(2, 2, 2))[0].ravel() for empty in empties])


def _summed(moments: Floats, around: Ints) -> Floats:
    padded = np.vstack([moments, np.zeros(10)])
    return np.asarray(sum(padded.take(rows, axis=0) for rows in around.T))


def _shrunk(corners: Ints, outward: Floats, sums: Floats, margin: float) -> Floats:
    """Move each corner into the box that fits the contents of its eight cells.

    The box lies along their principal axes, so a slope gets no steps and a thin wall stays thin.
    """
    means = sums[:, 1:4] / sums[:, :1]
    products = means[:, [0, 1, 2, 0, 0, 1]] * means[:, [0, 1, 2, 1, 2, 2]]
    sigmas, wxyz = principal_axes(sums[:, 4:] / sums[:, :1] - products)
    turns = matrix_from_wxyz(wxyz)
    outward = outward / (np.linalg.norm(outward, axis=1, keepdims=True) + 1e-9)
    # A corner may lie within a flat sheet, or just behind it, and belongs on its open side.
    push = np.where(sigmas < _FLAT_CELLS, 1.0, margin) * np.einsum("nij,ni->nj", turns, outward)
    local = np.einsum("nij,ni->nj", turns, corners - means) + push
    # What is spread evenly reaches √3 standard deviations from its middle.
    reach = math.sqrt(3) * sigmas + margin
    return np.asarray(means + np.einsum("nij,nj->ni", turns, np.clip(local, -reach, reach)))


def _simplified(vertices: Floats, faces: Ints, margin: float) -> tuple[Floats, Ints]:
    """Simplify a surface to within an error, and not to a number of faces.

    The library's last round allows a squared error of 1e-9 · 102 ^ `agg`, so the mesh is scaled to
    suit.
    """
    import fast_simplification

    scale = math.sqrt(1e-9 * 102**3) / (2 * margin)
    vertices, faces = fast_simplification.simplify(
        vertices * scale, faces, target_count=4, agg=3, preserve_border=True
    )
    return vertices / scale, faces.astype(np.int64)
