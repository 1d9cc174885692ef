"""Cutting a scene into cubes that each fit in memory, with fine cells only among small splats."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from skytwin_core.utils.arrays import Bools, Floats
from skytwin_core.utils.errors import SkyTwinError
from skytwin_scene.splats.data import Splats
from skytwin_scene.splats.store import SplatStore

TILE_CELLS = 96
HALO_CELLS = 6
"""A tile looks this far beyond its own cells, so that neighbours agree where they meet."""
REACH_SIGMAS = 2.0
"""A splat is taken to end this many standard deviations from its centre."""
USUAL_CELL_M = 0.5

_LEAST_SMALL_SPLATS = 24
"""Fewer than this are floaters, for which no tile is divided."""
_MOST_CELLS_ACROSS = 50_000
_BATCH_CHUNKS = 64
_SAMPLE_SPLATS = 2**14


@dataclass(frozen=True, eq=False)
class MeshingTile:
    corner_m: Floats
    """The lowest corner of its own cells, without the halo."""
    cell_m: float

    @property
    def box_m(self) -> Floats:
        """Return the lowest and the highest corner, with the halo, as a (2, 3) array."""
        ends = np.array([[-HALO_CELLS], [TILE_CELLS + HALO_CELLS]])
        return np.asarray(self.corner_m + ends * self.cell_m)

    def children(self) -> list["MeshingTile"]:
        half_m = self.cell_m * TILE_CELLS / 2
        steps = itertools.product((0, half_m), repeat=3)
        return [MeshingTile(self.corner_m + np.array(step), self.cell_m / 2) for step in steps]


def bulk_box_m(store: SplatStore) -> Floats:
    """Return the (2, 3) box around the splats, without the far floaters."""
    sample_m = store.splats.centres_m[:: len(store) // _SAMPLE_SPLATS + 1]
    return np.asarray(np.quantile(sample_m.astype(np.float64), [0.02, 0.98], axis=0))


def default_cell_m(store: SplatStore, scaled: bool = True) -> float:
    """Return the cell size: 0.5 m outdoors, or a share of a small or unscaled scene's size."""
    across_m = float(np.ptp(bulk_box_m(store), axis=0).max()) or 1.0
    return float(f"{min(across_m / 100, USUAL_CELL_M) if scaled else across_m / 200:.2g}")


def tiles_of(store: SplatStore, cell_m: float, within_m: Floats | None = None) -> list[MeshingTile]:
    """Return the tiles that splats reach into, in all of the scene or in a (2, 3) box."""
    bulk_m = bulk_box_m(store)
    across_m = float(np.ptp(bulk_m, axis=0).max())
    if not across_m / _MOST_CELLS_ACROSS < cell_m < math.inf:
        raise SkyTwinError(
            f"Cells of {cell_m:g} m do not suit a scene that is {across_m:,.3g} m across. "
            f"Give a size above {across_m / _MOST_CELLS_ACROSS:.2g} m."
        )
    # What lies a hundred times the scene's size away is no obstacle.
    side_m = 100 * max(across_m, cell_m * TILE_CELLS)
    widest_m = cell_m * 2.0 ** math.ceil(math.log2(side_m / (cell_m * TILE_CELLS)))
    # A third is 0.0101… in binary, so level ground is far from a tile's face at every size.
    middle_m = np.array([*bulk_m.mean(axis=0)[:2], bulk_m[0, 2]])
    pending, tiles = [MeshingTile(middle_m - widest_m * TILE_CELLS / 3 - cell_m / 3, widest_m)], []
    while pending:
        tile = pending.pop()
        if within_m is not None and not _overlaps(within_m[:1], within_m[1:], tile.box_m)[0]:
            continue
        count, small_count = _count_splats(store, tile)
        if small_count >= _LEAST_SMALL_SPLATS and tile.cell_m > cell_m:
            pending += tile.children()
        elif count > 1:
            tiles.append(tile)
    return tiles


def splats_in(store: SplatStore, box_m: Floats) -> Iterator[Splats]:
    """Yield the splats that may reach into a (2, 3) box, in batches and without their colours."""

    def reaches(boxes_m: Floats) -> Bools:
        reach_m = REACH_SIGMAS * boxes_m[:, 6:]
        return _overlaps(boxes_m[:, :3] - reach_m, boxes_m[:, 3:6] + reach_m, box_m)

    chunks, stored = store.chunks_where(reaches), store.splats
    shapes = stored.centres_m, stored.sigmas_m, stored.wxyz, stored.opacities
    for start in range(0, len(chunks), _BATCH_CHUNKS):
        rows = store.chunks.members(chunks[start : start + _BATCH_CHUNKS])
        centres_m, (a, b, c) = stored.centres_m.take(rows, 0), stored.sigmas_m.take(rows, 0).T
        reach_m = REACH_SIGMAS * np.maximum(np.maximum(a, b), c)[:, None]
        rows = rows[_overlaps(centres_m - reach_m, centres_m + reach_m, box_m)]
        centres_m, sigmas_m, wxyz, opacities = (array.take(rows, 0) for array in shapes)
        yield Splats(centres_m, sigmas_m, wxyz, opacities, np.empty((len(rows), 0, 3)))


def _count_splats(store: SplatStore, tile: MeshingTile) -> tuple[int, int]:
    """Count the splats that reach a tile, and those finer than its cells. It stops at enough."""
    count = small_count = 0
    for splats in splats_in(store, tile.box_m):
        count += len(splats)
        small_count += int(np.sum(np.sort(splats.sigmas_m)[:, 1] < tile.cell_m / 2))
        if small_count >= _LEAST_SMALL_SPLATS:
            break
    return count, small_count


def _overlaps(lows_m: Floats, highs_m: Floats, box_m: Floats) -> Bools:
    x, y, z = ((lows_m <= box_m[1]) & (highs_m >= box_m[0])).T
    return np.asarray(x & y & z)
