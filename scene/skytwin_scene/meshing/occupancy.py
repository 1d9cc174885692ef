"""Finding which cells of a tile the splats fill, and how they are spread within each."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from skytwin_core.geometry.transforms import matrix_from_wxyz
from skytwin_core.utils.arrays import Bools, Floats, Ints
from skytwin_core.utils.jit import jit
from skytwin_scene.meshing.tiles import HALO_CELLS, REACH_SIGMAS, TILE_CELLS, MeshingTile, splats_in
from skytwin_scene.splats.store import SplatStore

SIDE = TILE_CELLS + 2 * HALO_CELLS
LEAST_COVER = 0.15
"""The share of a cell's face that its splats must cover. A thin pole does."""
FLOATER_CELLS = 4
"""A clump that touches nothing, and is no longer than this, is a floater."""

_HAZE_OPACITY = 0.15
"""A splat that is fainter than this, and as wide as a cell, is haze."""
_STEP_CELLS = 0.7
"""A square lattice this fine misses no cell, however it is turned."""
_NEGLIGIBLE_COVER = LEAST_COVER / 20
_SHARED = -1
_FIRST, _SECOND = (0, 1, 2, 0, 0, 1), (0, 1, 2, 1, 2, 2)
"""The two axes of each second moment."""
_BELL_AREA = math.sqrt(2 * math.pi) * math.erf(REACH_SIGMAS / math.sqrt(2))


@dataclass(frozen=True, eq=False)
class OccupancyGrid:
    """The solid cells of one tile. Lengths are in cells, from the lowest corner of its halo."""

    tile: MeshingTile
    cells: Ints
    """(n, 3) the indices of the solid cells."""
    moments: Floats
    """(n, 10) sums over each, weighted by cover, of 1, x, y, z, xx, yy, zz, xy, xz and yz."""

    @property
    def own_centres_m(self) -> Floats:
        """Return the centre of mass of each solid cell, leaving out the halo."""
        moments = self.moments[self.is_within(0)]
        return self.in_scene_m(moments[:, 1:4] / moments[:, :1])

    def is_within(self, beyond_cells: int) -> Bools:
        """Return whether each cell is the tile's own, or at most `beyond_cells` into its halo."""
        low = HALO_CELLS - beyond_cells
        return np.asarray(((self.cells >= low) & (self.cells < SIDE - low)).all(axis=1))

    def in_scene_m(self, points: Floats) -> Floats:
        return np.asarray(self.tile.box_m[0] + points * self.tile.cell_m)


class _Sums(NamedTuple):
    """A row for each cell that has been touched. The system gives no memory to the other rows."""

    rows: Ints
    """Each cell's row, or 0 until it has one."""
    row_count: Ints
    """(1,)"""
    moments: Floats
    owners: Ints
    """For each row, the one splat that reached its cell, or `_SHARED`."""


def occupancy_of(store: SplatStore, tile: MeshingTile) -> OccupancyGrid:
    """Return the cells of a tile that the splats make solid, without haze or floaters."""
    most, count = SIDE**3 + 1, 0
    grid = np.zeros((SIDE, SIDE, SIDE), np.int32)
    sums = _Sums(grid, np.ones(1, np.int64), np.zeros((most, 10)), np.zeros(most, np.int64))
    for splats in filter(len, splats_in(store, tile.box_m)):
        sigmas = np.maximum(splats.sigmas_m.astype(np.float64) / tile.cell_m, 1e-6)
        thin, middle, long = np.sort(sigmas).T
        is_haze = (splats.opacities < _HAZE_OPACITY) & (middle >= 0.5)
        covers = 2 * math.pi * middle * long * splats.opacities * ~is_haze
        # A flat splat is seen at its middle, and a round one at its outside.
        sigmas[np.arange(len(sigmas)), sigmas.argmin(axis=1)] *= thin / middle
        centres = (splats.centres_m - tile.box_m[0]) / tile.cell_m
        _spread(centres, sigmas, matrix_from_wxyz(splats.wxyz), covers, count + 1, sums)
        count += len(splats)
    places = np.flatnonzero(grid != 0)
    places = places[sums.moments[grid.take(places), 0] >= LEAST_COVER]
    cells, rows = np.column_stack(np.unravel_index(places, grid.shape)), grid.take(places)
    kept = _without_floaters(cells, sums.owners[rows] == _SHARED)
    return OccupancyGrid(tile, cells[kept], sums.moments[rows[kept]])


def _without_floaters(cells: Ints, is_shared: Bools) -> Bools:
    """Return which cells to keep: those of a large clump that is made of more than one splat."""
    if len(cells) == 0:
        return is_shared
    places = tuple((cells - cells.min(axis=0)).T)
    solid = np.zeros(np.ptp(cells, axis=0) + 1, np.bool_)
    solid[places] = True
    labels, count = ndimage.label(solid, np.ones((3, 3, 3)))
    lengths = [max(side.stop - side.start for side in box) for box in ndimage.find_objects(labels)]
    clumps = labels[places] - 1
    stays = (np.array(lengths) > FLOATER_CELLS) & (np.bincount(clumps, is_shared, count) > 0)
    return np.asarray(stays[clumps])


@jit()
def _spread(
    centres: Floats, sigmas: Floats, turns: Floats, covers: Floats, first_owner: int, sums: _Sums
) -> None:
    """Cut each splat into a lattice of pieces, along its own axes, and add each to its cell."""
    offsets, shares = np.empty((3, 4 * SIDE)), np.empty((3, 4 * SIDE))
    counts, variances, piece = np.empty(3, np.int64), np.empty(3), np.empty(9)
    for n in range(len(centres)):
        turn, peak = turns[n], covers[n]
        for axis in range(3):
            middle = half = 0.0
            for k in range(3):
                middle += turn[k, axis] * (SIDE / 2 - centres[n, k])
                half += abs(turn[k, axis]) * SIDE / 2
            sigma = sigmas[n, axis]
            counts[axis], variances[axis] = _cut(sigma, middle, half, offsets[axis], shares[axis])
            peak /= max(math.sqrt(2 * math.pi) * sigma, 1.0)
        if peak < _NEGLIGIBLE_COVER and max(sigmas[n, 0], sigmas[n, 1], sigmas[n, 2]) > 0.5:
            continue
        for k in range(6):
            piece[3 + k] = 0.0
            for axis in range(3):
                piece[3 + k] += turn[_FIRST[k], axis] * turn[_SECOND[k], axis] * variances[axis]
        for a in range(counts[0]):
            for b in range(counts[1]):
                for c in range(counts[2]):
                    u, v, w = offsets[0, a], offsets[1, b], offsets[2, c]
                    for k in range(3):
                        piece[k] = centres[n, k] + turn[k, 0] * u + turn[k, 1] * v + turn[k, 2] * w
                    cover = covers[n] * shares[0, a] * shares[1, b] * shares[2, c]
                    _add(piece, cover, first_owner + n, sums)


@jit(_nrt=False)
def _cut(
    sigma: float, middle: float, half: float, offsets: Floats, shares: Floats
) -> tuple[int, float]:
    """Cut one axis into pieces, as far as the tile goes. Return their count and variance."""
    reach = REACH_SIGMAS * sigma
    if 2 * reach <= _STEP_CELLS:
        offsets[0], shares[0] = 0.0, 1.0
        return 1, sigma * sigma
    step = 2 * reach / np.ceil(2 * reach / _STEP_CELLS)
    skipped = max(np.floor((middle - half + reach) / step), 0.0)
    offset, count = (skipped + 0.5) * step - reach, 0
    while offset < min(reach, middle + half) and count < len(offsets):
        offsets[count] = offset
        shares[count] = step / sigma * math.exp(-0.5 * (offset / sigma) ** 2) / _BELL_AREA
        offset, count = offset + step, count + 1
    return count, step * step / 12


@jit(_nrt=False)
def _add(piece: Floats, cover: float, owner: int, sums: _Sums) -> None:
    """Add a piece, given as its centre and then its covariance, to the sums of its cell."""
    if 0 <= piece[0] < SIDE and 0 <= piece[1] < SIDE and 0 <= piece[2] < SIDE:
        cell = int(piece[0]), int(piece[1]), int(piece[2])
        row = sums.rows[cell]
        if row == 0:
            row = sums.rows[cell] = sums.row_count[0]
            sums.row_count[0] += 1
            sums.owners[row] = owner
        elif sums.owners[row] != owner:
            sums.owners[row] = _SHARED
        sums.moments[row, 0] += cover
        for k in range(3):
            sums.moments[row, 1 + k] += cover * piece[k]
        for k in range(6):
            product = piece[_FIRST[k]] * piece[_SECOND[k]]
            sums.moments[row, 4 + k] += cover * (product + piece[3 + k])
