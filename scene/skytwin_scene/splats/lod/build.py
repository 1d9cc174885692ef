"""Splats merged on ever coarser voxel grids, built once and kept in the cache."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from skytwin_core.files.array_cache import ArrayWriter, cached_arrays
from skytwin_core.utils.arrays import Floats, Ints
from skytwin_core.utils.jit import jit
from skytwin_core.utils.progress import progress
from skytwin_scene.splats.data import SH_C0, Splats, sh_from_rgb
from skytwin_scene.splats.lod.eigen import principal_axes
from skytwin_scene.splats.morton import AXIS_BITS
from skytwin_scene.splats.store import SplatStore

LEVELS_VERSION = 2

CENTRE, RGB, COVER = slice(0, 3), slice(9, 12), 12
"""The columns of a blob, which is one splat or several merged.

Columns 3 to 8 are its covariance. Its cover is the sum of opacity × area over its splats.
"""
BLOB_COLUMNS = 13
AXIS_PAIRS = np.array([(0, 0), (1, 1), (2, 2), (0, 1), (0, 2), (1, 2)])

Covariance = tuple[float, float, float, float, float, float]
"""xx, yy, zz, xy, xz, yz"""

_BLOCK = 2**15
_SOLID_SIGMA_VOXELS = 0.75
"""Opaque splats of this sigma, a voxel apart, let under 1 % through."""
_LEAST_COVER = 1e-30
"""The least cover of a splat, so that a voxel of invisible splats still has a mean."""


@dataclass(frozen=True, eq=False)
class Level:
    voxel_m: float
    """The side of a voxel. It is infinite where one may hold floaters from beyond the grid."""
    blobs: Floats
    """(n, 13): one for each voxel that holds anything."""
    child_starts: Ints
    """(n + 1,) where each blob's parts start in the next finer level, or among the splats."""


def merged_levels(store: SplatStore) -> list[Level]:
    """Return the levels from the coarsest, one blob, to the finest.

    Each at least doubles in count.
    """
    key = f"v{LEVELS_VERSION}"
    arrays = cached_arrays(store.folder / "levels", key, lambda writer: _build(store, writer))
    levels = []
    for power in arrays["powers"][::-1]:
        voxel_m = store.grid.cell_m * 2.0**power if power < AXIS_BITS - 1 else np.inf
        levels.append(Level(float(voxel_m), arrays[f"blobs-{power}"], arrays[f"starts-{power}"]))
    return levels


def splat_blobs(store: SplatStore, rows: Ints) -> Floats:
    """Return each of these splats as a blob of its own."""
    splats = store.splats
    blobs = np.empty((len(rows), BLOB_COLUMNS), np.float32)
    arrays = splats.centres_m, splats.sigmas_m, splats.wxyz, splats.opacities, splats.sh
    _fill_blobs(*arrays, rows, blobs)
    return blobs


def blob_splats(blobs: Floats, voxels_m: Floats) -> Splats:
    """Return blobs as splats of base colour, grown so that surfaces stay solid."""
    opacities, growths = np.empty((2, len(blobs)), np.float32)
    _fill_solid(blobs, voxels_m, opacities, growths)
    sigmas_m, wxyz = principal_axes(blobs[:, 3:9] * growths[:, None])
    return Splats(blobs[:, CENTRE].copy(), sigmas_m, wxyz, opacities, sh_from_rgb(blobs[:, RGB]))


@jit(_nrt=False, forceinline=True, no_cpython_wrapper=True)
def covariance_of(blobs: Floats, row: int) -> Covariance:
    xx, yy, zz = np.float64(blobs[row, 3]), np.float64(blobs[row, 4]), np.float64(blobs[row, 5])
    xy, xz, yz = np.float64(blobs[row, 6]), np.float64(blobs[row, 7]), np.float64(blobs[row, 8])
    return xx, yy, zz, xy, xz, yz


@jit(forceinline=True, no_cpython_wrapper=True)
def area_m2(covariance: Covariance) -> float:
    """Return a blob's area: for a flat one, the product of its sigmas. It is never quite zero."""
    xx, yy, zz, xy, xz, yz = covariance
    minors = xx * yy + xx * zz + yy * zz - xy * xy - xz * xz - yz * yz
    return float(np.sqrt(minors + 1e-4 * (xx + yy + zz) ** 2 + 1e-36))


@jit(_nrt=False, forceinline=True, no_cpython_wrapper=True)
def opacity_and_growth(blobs: Floats, row: int, voxel_m: float) -> tuple[float, float]:
    """Return a blob's opacity, and the factor to grow its covariance by.

    Cover that does not fit in an opacity of 1 makes the blob larger, or there would be holes.
    """
    covariance = covariance_of(blobs, row)
    trace_m2 = covariance[0] + covariance[1] + covariance[2] + 1e-30
    density = blobs[row, COVER] / area_m2(covariance)
    solid_m2 = 2 * (_SOLID_SIGMA_VOXELS * voxel_m) ** 2
    return min(density, 1.0), max(min(density, solid_m2 / trace_m2), 1.0)


@jit(_nrt=False)
def _fill_solid(blobs: Floats, voxels_m: Floats, opacities: Floats, growths: Floats) -> None:
    for row in range(len(blobs)):
        opacities[row], growths[row] = opacity_and_growth(blobs, row, voxels_m[row])


def _build(store: SplatStore, writer: ArrayWriter) -> None:
    powers = _useful_powers(store.keys)
    with progress("Merging splats for distant views", len(store)) as advance:

        def from_splats(rows: Ints) -> Floats:
            advance(len(rows))
            return splat_blobs(store, rows)

        keys = store.keys
        finer: Callable[[Ints], Floats] = from_splats
        for power in powers:
            starts = _write_voxel_starts(keys, power, writer)
            for first in range(0, len(starts) - 1, _BLOCK):
                writer.append(f"blobs-{power}", _merge(finer, starts[first : first + _BLOCK + 1]))
            keys = writer.take(f"keys-{power}")
            finer = partial(writer.read(f"blobs-{power}").take, axis=0)
    writer.append("powers", np.array(powers))


def _merge(finer: Callable[[Ints], Floats], starts: Ints) -> Floats:
    """Return a blob for each run of finer ones, which are fetched a block at a time."""
    blobs = np.zeros((len(starts) - 1, BLOB_COLUMNS))
    for start in range(starts[0], starts[-1], _BLOCK):
        parts = finer(np.arange(start, min(start + _BLOCK, starts[-1])))
        _absorb(parts, np.clip(starts - start, 0, len(parts)), blobs)
    return blobs.astype(np.float32)


def _useful_powers(keys: Ints) -> list[int]:
    """Return the grids that at least halve the count, as powers of two of the finest cell."""
    # Neighbours lie in different voxels of a grid if their keys differ by that power of eight.
    eights = 8 ** np.arange(AXIS_BITS)
    parted = np.zeros(AXIS_BITS + 2, np.int64)
    for start in range(0, len(keys), _BLOCK):
        block = keys[start : start + _BLOCK + 1]
        grids = np.searchsorted(eights, block[1:] ^ block[:-1], side="right")
        parted += np.bincount(grids, minlength=len(parted))
    counts = 1 + parted[::-1].cumsum()[::-1][1:]
    powers, finer_count = [], len(keys)
    for power, count in enumerate(counts):
        if 2 * count <= finer_count:
            powers.append(power)
            finer_count = int(count)
    return powers or [0]


def _write_voxel_starts(keys: Ints, power: int, writer: ArrayWriter) -> Ints:
    previous = -1
    for start in range(0, len(keys), _BLOCK):
        block = keys[start : start + _BLOCK]
        voxels = block >> 3 * power
        firsts = np.flatnonzero(np.diff(voxels, prepend=previous))
        writer.append(f"starts-{power}", start + firsts)
        writer.append(f"keys-{power}", block[firsts])
        previous = voxels[-1]
    writer.append(f"starts-{power}", np.array([len(keys)]))
    return writer.read(f"starts-{power}")


@jit(_nrt=False)
def _absorb(parts: Floats, starts: Ints, blobs: Floats) -> None:
    """Merge runs of parts into blobs, keeping their mean and covariance, weighted by cover."""
    for blob in range(len(blobs)):
        for part in range(starts[blob], starts[blob + 1]):
            blobs[blob, COVER] += parts[part, COVER]
            share = parts[part, COVER] / blobs[blob, COVER]
            for pair in range(6):
                i, j = AXIS_PAIRS[pair, 0], AXIS_PAIRS[pair, 1]
                apart = (parts[part, i] - blobs[blob, i]) * (parts[part, j] - blobs[blob, j])
                spread = parts[part, 3 + pair] + (1 - share) * apart
                blobs[blob, 3 + pair] += share * (spread - blobs[blob, 3 + pair])
            for column in (0, 1, 2, 9, 10, 11):
                blobs[blob, column] += share * (parts[part, column] - blobs[blob, column])


@jit(_nrt=False)
def _fill_blobs(
    centres_m: Floats,
    sigmas_m: Floats,
    wxyz: Floats,
    opacities: Floats,
    sh: Floats,
    rows: Ints,
    blobs: Floats,
) -> None:
    for blob in range(len(rows)):
        row = rows[blob]
        w, x, y, z = wxyz[row, 0], wxyz[row, 1], wxyz[row, 2], wxyz[row, 3]
        rotation = (
            (1 - 2 * (y * y + z * z), 2 * (x * y - w * z), 2 * (x * z + w * y)),
            (2 * (x * y + w * z), 1 - 2 * (x * x + z * z), 2 * (y * z - w * x)),
            (2 * (x * z - w * y), 2 * (y * z + w * x), 1 - 2 * (x * x + y * y)),
        )
        a, b, c = sigmas_m[row, 0] ** 2.0, sigmas_m[row, 1] ** 2.0, sigmas_m[row, 2] ** 2.0
        for pair in range(6):
            p, q = rotation[AXIS_PAIRS[pair, 0]], rotation[AXIS_PAIRS[pair, 1]]
            blobs[blob, 3 + pair] = a * p[0] * q[0] + b * p[1] * q[1] + c * p[2] * q[2]
        for axis in range(3):
            blobs[blob, axis] = centres_m[row, axis]
            blobs[blob, 9 + axis] = min(max(0.5 + SH_C0 * sh[row, 0, axis], 0.0), 1.0)
        blobs[blob, COVER] = max(opacities[row] * area_m2(covariance_of(blobs, blob)), _LEAST_COVER)
