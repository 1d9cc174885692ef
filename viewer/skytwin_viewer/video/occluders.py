"""What the camera must keep out of, and what hides the path."""

import logging
from dataclasses import dataclass

import numpy as np

from skytwin_core.utils.arrays import Bools, Floats, Ints
from skytwin_scene.mesh.collision import Mesh
from skytwin_scene.scene import Scene
from skytwin_scene.splats.store import SplatStore, ranges
from skytwin_viewer.model.bounds import Area

log = logging.getLogger("skytwin")

_MOST_SPLATS = 2_000_000
_MOST_CELLS_ACROSS = 320
_SOLID_COVER = 0.5
"""A cell is solid if its splats would cover this share of one of its sides."""
_CUBE_CORNERS = np.indices((2, 2, 2)).reshape(3, 8)
_CUBE_SIDE = np.array([[0, 0, 0], [0, 1, 0], [0, 1, 1], [0, 0, 0], [0, 1, 1], [0, 0, 1]])


@dataclass(frozen=True, eq=False)
class Occluders:
    mesh: Mesh
    slack_m: float
    """What lies less than this behind a surface still shows, as the surface may be that far out."""


def occluders_of(scene: Scene | None, area: Area) -> Occluders | None:
    if scene is not None and scene.mesh is not None:
        return Occluders(scene.mesh, 0.2)
    if scene is None or scene.splats is None:
        return None
    log.info("%s has no mesh, so what hides the path is estimated from its splats.", scene.name)
    return _estimated(scene.splats, area)


def _estimated(store: SplatStore, area: Area) -> Occluders | None:
    """Return a surface around the dense splats, as far from the flight as the camera goes."""
    reach_m = 3 * area.radius_m + 30
    low_m, high_m = np.subtract(area.centre_m, reach_m), np.add(area.centre_m, reach_m)

    def near(boxes_m: Floats) -> Bools:
        return np.asarray(((boxes_m[:, :3] < high_m) & (boxes_m[:, 3:6] > low_m)).all(axis=1))

    chunks = store.chunks_where(near)
    if len(chunks) == 0:
        return None
    starts, sizes = store.chunks.starts[chunks], store.chunks.sizes(chunks)
    stride = int(sizes.sum()) // _MOST_SPLATS + 1
    counts = -(-sizes // stride)
    rows = starts.repeat(counts) + stride * ranges(0 * counts, counts)
    _, middle_m, widest_m = np.sort(store.splats.sigmas_m[rows], axis=1).T
    cell_m = max(2 * reach_m / _MOST_CELLS_ACROSS, 2.5 * float(np.median(widest_m)))
    covers = stride * store.splats.opacities[rows] * 2 * np.pi * middle_m * widest_m / cell_m**2

    shape = (int(np.ceil(2 * reach_m / cell_m)),) * 3
    centres_m = store.splats.centres_m[rows]
    cells = np.floor((centres_m - low_m) / cell_m).astype(np.int64)
    inside = ((cells >= 0) & (cells < shape)).all(axis=1)
    filled, which = np.unique(np.ravel_multi_index(cells[inside].T, shape), return_inverse=True)
    totals = np.bincount(which, covers[inside])
    if not (dense := totals > _SOLID_COVER).any():
        return None
    sums_m = [np.bincount(which, covers[inside] * along_m) for along_m in centres_m[inside].T]
    middles_m = np.column_stack(sums_m)[dense] / totals[dense, None]
    return Occluders(_skin(filled[dense], middles_m, shape), 1.5 * cell_m)


def _skin(solid_cells: Ints, middles_m: Floats, shape: tuple[int, ...]) -> Mesh:
    """Return the cells' outer surface, with each corner moved to the splats around it."""
    solid = np.zeros(shape, bool)
    solid.flat[solid_cells] = True
    sides = []
    for axis in range(3):
        cells = np.argwhere(np.diff(solid, axis=axis, prepend=False, append=False))
        sides.append((cells[:, None] + np.roll(_CUBE_SIDE, axis, axis=1)).reshape(-1, 3))

    lattice = tuple(size + 1 for size in shape)
    touched = np.array(np.unravel_index(solid_cells, shape))[:, :, None] + _CUBE_CORNERS[:, None]
    corners, which = np.unique(np.ravel_multi_index(tuple(touched), lattice), return_inverse=True)
    sums_m = [np.bincount(which.ravel(), along_m.repeat(8)) for along_m in middles_m.T]
    faces = np.searchsorted(corners, np.ravel_multi_index(np.concatenate(sides).T, lattice))
    return Mesh(np.column_stack(sums_m) / np.bincount(which.ravel())[:, None], faces.reshape(-1, 3))
