"""A closed skin around solid cells, shrunk on to what they hold, and then simplified."""

import itertools
import math

import numpy as np

from skytwin_scene.arrays import Floats, Ints
from skytwin_scene.ellipsoids import principal_axes
from skytwin_scene.frames import matrix_from_wxyz
from skytwin_scene.mesh import Mesh
from skytwin_scene.meshing.matter import SIDE, Matter

_AROUND_CORNER = np.array(list(itertools.product((-1, 0), repeat=3)))
_QUAD = np.array([(0, 0, 0), (0, 1, 0), (0, 1, 1), (0, 0, 1)])
"""A cell's face across x, anticlockwise as seen from +x."""
_FLAT_CELLS = 0.15


def skin_of(matter: Matter, margin_m: float) -> Mesh:
    """It stands `margin_m` off the matter, and simplifying it takes no more than that back."""
    rows = np.full((SIDE, SIDE, SIDE), -1, np.int32)
    rows[tuple(matter.cells.T)] = np.arange(len(matter.cells))
    # One cell of overlap closes the seam beside a tile that has cells of another size.
    keys = np.ravel_multi_index(_bare_faces(matter.cells[matter.is_within(1)], rows).T, rows.shape)
    keys, quads = np.unique(keys.T, return_inverse=True)
    corners = np.column_stack(np.unravel_index(keys, rows.shape))
    faces = quads.reshape(-1, 4)[:, [0, 1, 2, 0, 2, 3]].reshape(-1, 3)
    if len(faces) == 0:
        return Mesh(np.empty((0, 3)), faces)
    margin = margin_m / matter.tile.cell_m
    vertices, faces = _simplified(_shrunk(corners, rows, matter.moments, margin), faces, margin)
    return Mesh(matter.in_scene_m(vertices), faces)


def _bare_faces(cells: Ints, rows: Ints) -> Ints:
    """(n, 4, 3): the corners of the faces between these cells and empty ones."""
    quads = []
    for axis, step in enumerate(np.eye(3, dtype=np.int64)):
        quad = np.roll(_QUAD, axis, axis=1)
        quads.append(cells[rows[tuple((cells + step).T)] < 0, None] + quad + step)
        quads.append(cells[rows[tuple((cells - step).T)] < 0, None] + quad[::-1])
    return np.concatenate(quads)


def _shrunk(corners: Ints, rows: Ints, moments: Floats, margin: float) -> Floats:
    """Move each corner into the box that fits the matter of its eight cells.

    The box lies along the matter's own axes, so a slope gets no steps and a thin wall stays thin.
    """
    sums, outward = np.zeros((len(corners), 10)), np.zeros((len(corners), 3))
    padded = np.vstack([moments, np.zeros(10)])
    for step in _AROUND_CORNER:
        around = rows[tuple((corners + step).T)]
        sums += padded.take(around, axis=0)
        outward += (around < 0)[:, None] * (step + 0.5)
    means = sums[:, 1:4] / sums[:, :1]
    products = means[:, [0, 1, 2, 0, 0, 1]] * means[:, [0, 1, 2, 1, 2, 2]]
    sigmas, wxyz = principal_axes(sums[:, 4:] / sums[:, :1] - products)
    turns = matrix_from_wxyz(wxyz)
    local = np.einsum("nij,ni->nj", turns, corners - means)
    # A sheet may pass right through a corner, which then belongs on the side that is open.
    local += (sigmas < _FLAT_CELLS) * np.einsum("nij,ni->nj", turns, outward) / 2
    # What is spread evenly reaches √3 standard deviations from its middle.
    reach = math.sqrt(3) * sigmas + margin
    return np.asarray(means + np.einsum("nij,nj->ni", turns, np.clip(local, -reach, reach)))


def _simplified(vertices: Floats, faces: Ints, tolerance: float) -> tuple[Floats, Ints]:
    """To an error, not a count: the library's last round allows 1e-9 · 102 ^ `agg`, squared."""
    import fast_simplification

    scale = math.sqrt(1e-9 * 102**3) / (3 * tolerance)
    vertices, faces = fast_simplification.simplify(
        vertices * scale, faces, target_count=4, agg=3, preserve_border=True
    )
    return vertices / scale, faces.astype(np.int64)
