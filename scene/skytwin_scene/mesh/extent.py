"""How far a mesh reaches, seen from above. A survey's edge is ragged, and its splats run on."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from skytwin_core.utils.arrays import Bools, Floats
from skytwin_scene.mesh.collision import Mesh
from skytwin_scene.mesh.sampling import is_inside, sample_surface

_CELLS_ACROSS = 256
_PAD_CELLS = 2


@dataclass(frozen=True, eq=False)
class Extent:
    """The area that a mesh covers, seen from above."""

    mesh: Mesh
    corner_m: Floats
    cell_m: float
    enclosed: Bools
    """A grid of the cells that lie well inside the edge, with any holes, such as a lake's."""

    def holds(self, points_m: Floats) -> Bools:
        """Return whether each of (n, 3) points lies over the mesh, under it, or in a hole in it."""
        held = is_inside(points_m[:, :2], self.mesh.bounds_m[:, :2])
        xy_m = points_m[held, :2]
        if len(xy_m):
            x, y = ((xy_m - self.corner_m) / self.cell_m).astype(np.int64).T
            held[held] = self.enclosed[x, y] | np.isfinite(self.mesh.top_z_m(xy_m))
        return held


@lru_cache(maxsize=16)
def extent_of(mesh: Mesh) -> Extent:
    from scipy import ndimage

    low_m, high_m = mesh.bounds_m[:, :2]
    cell_m = float(np.max(high_m - low_m)) / _CELLS_ACROSS or 1.0
    corner_m = low_m - _PAD_CELLS * cell_m
    points_m, _ = sample_surface(mesh, cell_m / 2)
    touched = np.zeros((_CELLS_ACROSS + 2 * _PAD_CELLS + 1,) * 2, np.bool_)
    touched[tuple(((points_m[:, :2] - corner_m) / cell_m).astype(np.int64).T)] = True
    # Growing by a cell closes the gaps between samples. Shrinking by two undoes that, and drops
    # the cells that the edge runs through.
    filled = ndimage.binary_fill_holes(ndimage.binary_dilation(touched))
    return Extent(mesh, corner_m, cell_m, ndimage.binary_erosion(filled, iterations=2))
