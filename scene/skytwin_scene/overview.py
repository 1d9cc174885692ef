"""A whole scene in a limited number of splats, for a browser that has no levels of detail.

The merged levels form a tree. An overview is a cut through it: a blob that looks too large from
the eye gives way to its parts, and in the end to the splats themselves.
"""

from dataclasses import dataclass

import numpy as np

from skytwin_scene.arrays import Floats, Ints
from skytwin_scene.jit import jit
from skytwin_scene.merging import (
    AXIS_PAIRS,
    CENTRE,
    COVER,
    RGB,
    Level,
    merged_levels,
    splat_blobs,
)
from skytwin_scene.splat_store import SplatStore, ranges

FINEST_PX = 3.0
"""A blob that looks narrower than this stays whole: its parts would be too small to draw."""
MIN_SIGMA_M, MAX_SIGMA_M = 0.00025, 250.0
"""viser keeps covariances as float16."""

_BLUR_PX2 = 0.3
_LEAST_WEIGHT_PX4 = 0.25
"""viser drops a splat if opacity × det(covariance on the screen + blur) is less."""
_RETREAT = 1.5
"""How many times farther the eye may go before any splat is dropped."""
_SOLID_SIGMA_VOXELS = 0.75
"""Opaque splats of this sigma, a voxel apart, let under 1 % through."""
_LEAST_OPACITY = 0.01
"""viser draws nothing fainter."""


@dataclass(frozen=True, eq=False)
class Overview:
    """float32, in the shapes that viser's `add_gaussian_splats` takes."""

    centres_m: Floats
    """(n, 3)"""
    covariances: Floats
    """(n, 3, 3)"""
    rgb: Floats
    """(n, 3) from 0 to 1, without the part that depends on the view."""
    opacities: Floats
    """(n, 1)"""

    def __len__(self) -> int:
        return len(self.centres_m)


def overview(store: SplatStore, eye_m: Floats, focal_px: float, budget: int) -> Overview:
    """At most `budget` splats, all around the eye. The first call for a scene builds its levels."""
    levels = merged_levels(store)
    eye_m = np.array(eye_m, dtype=np.float64)
    whole, splat_rows = _cut(levels, eye_m, FINEST_PX / focal_px, max(budget, 1))
    parts = [level.blobs.take(rows, axis=0) for level, rows in zip(levels, whole, strict=True)]
    parts.append(splat_blobs(store, splat_rows))
    voxels_m = np.repeat([*(level.voxel_m for level in levels), 0.0], [len(part) for part in parts])
    blobs = np.concatenate(parts)
    covariances = np.empty((len(blobs), 3, 3), np.float32)
    opacities = np.empty((len(blobs), 1), np.float32)
    _shape_for_drawing(blobs, voxels_m, eye_m, float(focal_px), covariances, opacities)
    drawn = np.flatnonzero(opacities >= _LEAST_OPACITY)
    arrays = blobs[:, CENTRE], covariances, blobs[:, RGB], opacities
    return Overview(*(array.take(drawn, axis=0) for array in arrays))


def _cut(
    levels: list[Level], eye_m: Floats, limit_rad: float, budget: int
) -> tuple[list[Ints], Ints]:
    """The blobs to draw from each level, and the splats. The limit rises to meet the budget."""
    rows: Ints = np.arange(len(levels[0].blobs))
    parent_rad: Floats = np.full(len(rows), np.inf)
    visited = []
    open_rad, open_gains = np.empty(0), np.empty(0, np.int64)
    for level in levels:
        # No part counts as wider than its whole, so one limit makes a consistent cut.
        width_rad = parent_rad.copy()
        _narrow_to_widths(level.blobs, rows, eye_m, width_rad)
        visited.append((rows, parent_rad, width_rad))
        firsts = level.child_starts[rows]
        sizes = level.child_starts[rows + 1] - firsts
        wide = width_rad > limit_rad
        open_rad = np.append(open_rad, width_rad[wide])
        open_gains = np.append(open_gains, sizes[wide] - 1)
        limit_rad = _affordable(open_rad, open_gains, limit_rad, budget - 1)
        wide = width_rad > limit_rad
        rows, parent_rad = ranges(firsts[wide], sizes[wide]), width_rad[wide].repeat(sizes[wide])
    whole = [rows[(above > limit_rad) & (own <= limit_rad)] for rows, above, own in visited]
    return whole, rows


def _affordable(widths_rad: Floats, gains: Ints, limit_rad: float, spare: int) -> float:
    """The least limit, to 1 %, at which opening every wider blob adds at most `spare` splats."""
    if gains[widths_rad > limit_rad].sum() <= spare:
        return limit_rad
    steps = np.ceil(100 * np.log(widths_rad / limit_rad)).clip(0).astype(np.int64)
    added = np.bincount(steps, gains)[::-1].cumsum()[::-1]
    return float(widths_rad[steps < np.count_nonzero(added > spare)].max())


@jit(_nrt=False)
def _narrow_to_widths(blobs: Floats, rows: Ints, eye_m: Floats, widths_rad: Floats) -> None:
    """Lower each angle to that which the blob fills, taken as an evenly covered square."""
    for index in range(len(rows)):
        row = rows[index]
        width_m2 = 6.0 * (blobs[row, 3] + blobs[row, 4] + blobs[row, 5])
        x, y, z = blobs[row, 0] - eye_m[0], blobs[row, 1] - eye_m[1], blobs[row, 2] - eye_m[2]
        width_rad = np.sqrt(width_m2 / (x * x + y * y + z * z + 1e-12))
        widths_rad[index] = min(widths_rad[index], width_rad)


@jit(_nrt=False)
def _shape_for_drawing(
    blobs: Floats,
    voxels_m: Floats,
    eye_m: Floats,
    focal_px: float,
    covariances: Floats,
    opacities: Floats,
) -> None:
    for row in range(len(blobs)):
        xx, yy, zz = np.float64(blobs[row, 3]), np.float64(blobs[row, 4]), np.float64(blobs[row, 5])
        xy, xz, yz = np.float64(blobs[row, 6]), np.float64(blobs[row, 7]), np.float64(blobs[row, 8])
        trace = xx + yy + zz + 1e-30
        area2 = max(xx * yy + xx * zz + yy * zz - xy * xy - xz * xz - yz * yz, 1e-8 * trace * trace)

        # Cover that will not fit in the opacity goes into the size, or surfaces would have holes.
        density = blobs[row, COVER] / np.sqrt(area2)
        growth = max(min(density, 2 * (_SOLID_SIGMA_VOXELS * voxels_m[row]) ** 2 / trace), 1.0)
        opacity = min(density, 1.0)

        # The trace and determinant of the blurred covariance, seen along the ray from the eye.
        x, y, z = blobs[row, 0] - eye_m[0], blobs[row, 1] - eye_m[1], blobs[row, 2] - eye_m[2]
        range_m2 = x * x + y * y + z * z + 1e-30
        along = xx * x * x + yy * y * y + zz * z * z + 2 * (xy * x * y + xz * x * z + yz * y * z)
        pixel_m2 = range_m2 * (_RETREAT / focal_px) ** 2
        across = growth * (trace - along / range_m2)
        facing = (yy * zz - yz * yz) * x * x + 2 * (xz * yz - xy * zz) * x * y
        facing += (xx * zz - xz * xz) * y * y + 2 * (xy * xz - yz * xx) * y * z
        facing += (xx * yy - xy * xy) * z * z + 2 * (xy * yz - xz * yy) * x * z
        lacking = _LEAST_WEIGHT_PX4 * pixel_m2**2 / max(opacity - 1 / 255, 1 / 255)
        lacking -= growth**2 * facing / range_m2
        padding = np.sqrt(max(across**2 / 4 + lacking, 0.0)) - across / 2 - _BLUR_PX2 * pixel_m2
        padding = max(padding, MIN_SIGMA_M**2)

        fit = min(MAX_SIGMA_M**2 / (growth * max(xx, yy, zz) + padding), 1.0)
        for pair in range(6):
            i, j = AXIS_PAIRS[pair, 0], AXIS_PAIRS[pair, 1]
            value = fit * (growth * blobs[row, 3 + pair] + (padding if i == j else 0.0))
            covariances[row, i, j] = covariances[row, j, i] = value
        opacities[row, 0] = opacity
