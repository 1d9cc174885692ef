"""What the camera must keep out of, and what hides the path."""

import logging
from dataclasses import dataclass

import numpy as np

from skytwin_scene.arrays import Bools, Floats
from skytwin_scene.mesh import Mesh
from skytwin_scene.scene import Scene
from skytwin_scene.splat_store import SplatStore, ranges
from skytwin_viewer.shown import Area

log = logging.getLogger("skytwin")

_MOST_SPLATS = 2_000_000
_MOST_CELLS_ACROSS = 320
_SOLID_COVER = 0.5
"""A cell is solid if its splats would cover this share of one of its sides."""
_CUBE_SIDE = np.array([[0, 0, 0], [0, 1, 0], [0, 1, 1], [0, 0, 0], [0, 1, 1], [0, 0, 1]])


@dataclass(frozen=True, eq=False)
class Obstacles:
    mesh: Mesh
    slack_m: float
    """What lies less than this behind a surface still shows, as the surface may be that far out."""


def obstacles_of(scene: Scene | None, area: Area) -> Obstacles | None:
    if scene is not None and scene.mesh is not None:
        return Obstacles(scene.mesh, 0.2)
    if scene is None or scene.splats is None:
        return None
    log.info("%s has no mesh, so what hides the path is estimated from its splats.", scene.name)
    return _blocks(scene.splats, area)


def _blocks(store: SplatStore, area: Area) -> Obstacles | None:
    """A cube wherever splats are dense, as far from the flight as the camera goes."""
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
    cells = np.floor((store.splats.centres_m[rows] - low_m) / cell_m).astype(np.int64)
    inside = ((cells >= 0) & (cells < shape)).all(axis=1)
    filled, which = np.unique(np.ravel_multi_index(cells[inside].T, shape), return_inverse=True)
    solid = np.zeros(shape, bool)
    solid.flat[filled] = np.bincount(which, covers[inside]) > _SOLID_COVER
    if not solid.any():
        return None
    corners_m = low_m + cell_m * _outer_corners(solid)
    return Obstacles(Mesh(corners_m, np.arange(len(corners_m)).reshape(-1, 3)), 2 * cell_m)


def _outer_corners(solid: Bools) -> Floats:
    """Three for each triangle between a solid cell and an empty one."""
    sides = []
    for axis in range(3):
        cells = np.argwhere(np.diff(solid, axis=axis, prepend=False, append=False))
        sides.append((cells[:, None] + np.roll(_CUBE_SIDE, axis, axis=1)).reshape(-1, 3))
    return np.concatenate(sides).astype(np.float64)
