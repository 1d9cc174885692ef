"""A whole scene in a limited number of splats, for a browser that has no levels of detail.

The merged levels form a tree. An overview is a cut through it: a blob that looks too large from
the eye gives way to its parts, and in the end to the splats themselves.
"""

from dataclasses import dataclass

import numpy as np

from skytwin_scene.arrays import Floats, Ints, Vec3, vec3
from skytwin_scene.jit import jit
from skytwin_scene.merging import (
    AXIS_PAIRS,
    CENTRE,
    COVER,
    RGB,
    Covariance,
    Level,
    area_m2,
    covariance_of,
    merged_levels,
    splat_blobs,
)
from skytwin_scene.splat_store import SplatStore, ranges

FINEST_PX = 2.5
"""A blob that looks narrower than this stays whole: its parts would be too small to draw."""
MIN_SIGMA_M, MAX_SIGMA_M = 0.00025, 250.0
"""viser keeps covariances as float16."""

_FLOAT16_ROUNDING = 2.0**-11
"""A flat splat needs this share of its variance as thickness, or rounding makes that negative."""
_BLUR_PX2 = 0.3
_LEAST_WEIGHT_PX4 = 0.25
"""viser drops a splat if opacity × det(covariance on the screen + blur) is less."""
_RETREAT = 1.5
"""How many times farther the eye may go before any splat is dropped."""
_SOLID_SIGMA_VOXELS = 0.75
"""Opaque splats of this sigma, a voxel apart, let under 1 % through."""
_WIDEST_RAD = 1e6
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
    eye = vec3(eye_m)
    whole, splat_rows = _cut(levels, eye, FINEST_PX / focal_px, max(budget, 1))
    parts = [level.blobs.take(rows, axis=0) for level, rows in zip(levels, whole, strict=True)]
    parts.append(splat_blobs(store, splat_rows))
    voxels_m = np.repeat([*(level.voxel_m for level in levels), 0.0], [len(part) for part in parts])
    blobs = np.concatenate(parts)
    covariances = np.empty((len(blobs), 3, 3), np.float32)
    opacities = np.empty((len(blobs), 1), np.float32)
    _shape_for_drawing(blobs, voxels_m, eye, float(focal_px), covariances, opacities)
    drawn = np.flatnonzero(opacities >= _LEAST_OPACITY)
    arrays = blobs[:, CENTRE], covariances, blobs[:, RGB], opacities
    return Overview(*(array.take(drawn, axis=0) for array in arrays))


def _cut(
    levels: list[Level], eye_m: Vec3, limit_rad: float, budget: int
) -> tuple[list[Ints], Ints]:
    """The blobs to draw from each level, and the splats. The limit rises to meet the budget."""
    rows: Ints = np.arange(len(levels[0].blobs))
    parent_rad: Floats = np.full(len(rows), np.inf)
    visited = []
    open_rad, open_gains = np.empty(0), np.empty(0, np.int64)
    for level in levels:
        # No part counts as wider than its whole, so one limit makes a consistent cut.
        width_rad = np.minimum(parent_rad, _WIDEST_RAD)
        _narrow_to_widths(level.blobs, rows, level.voxel_m, eye_m, width_rad)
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
def _narrow_to_widths(
    blobs: Floats, rows: Ints, voxel_m: float, eye_m: Vec3, widths_rad: Floats
) -> None:
    """Lower each angle to that which its blob fills: its voxel, or more if it has large splats."""
    for index in range(len(rows)):
        row = rows[index]
        # An evenly covered square has a variance of a twelfth of its area along each side.
        width_m2 = max(6.0 * (blobs[row, 3] + blobs[row, 4] + blobs[row, 5]), voxel_m**2)
        x, y, z = blobs[row, 0] - eye_m[0], blobs[row, 1] - eye_m[1], blobs[row, 2] - eye_m[2]
        widths_rad[index] = min(widths_rad[index], np.sqrt(width_m2 / (x * x + y * y + z * z)))


@jit(_nrt=False)
def _shape_for_drawing(
    blobs: Floats,
    voxels_m: Floats,
    eye_m: Vec3,
    focal_px: float,
    covariances: Floats,
    opacities: Floats,
) -> None:
    for row in range(len(blobs)):
        covariance = covariance_of(blobs, row)
        trace_m2 = covariance[0] + covariance[1] + covariance[2] + 1e-30
        # Cover that will not fit in the opacity goes into the size, or surfaces would have holes.
        density = blobs[row, COVER] / area_m2(covariance)
        solid_m2 = 2 * (_SOLID_SIGMA_VOXELS * voxels_m[row]) ** 2
        opacity, growth = min(density, 1.0), max(min(density, solid_m2 / trace_m2), 1.0)

        ray_m = blobs[row, 0] - eye_m[0], blobs[row, 1] - eye_m[1], blobs[row, 2] - eye_m[2]
        padding_m2 = _padding_to_be_drawn_m2(covariance, growth, opacity, ray_m, focal_px)
        padding_m2 = max(padding_m2, MIN_SIGMA_M**2, _FLOAT16_ROUNDING * growth * trace_m2)
        widest_m2 = growth * max(covariance[0], covariance[1], covariance[2]) + padding_m2
        fit = min(MAX_SIGMA_M**2 / widest_m2, 1.0)
        for pair in range(6):
            i, j = AXIS_PAIRS[pair, 0], AXIS_PAIRS[pair, 1]
            value = fit * (growth * covariance[pair] + (padding_m2 if i == j else 0.0))
            covariances[row, i, j] = covariances[row, j, i] = value
        opacities[row, 0] = opacity


@jit(forceinline=True, no_cpython_wrapper=True)
def _padding_to_be_drawn_m2(
    covariance: Covariance, growth: float, opacity: float, ray_m: Vec3, focal_px: float
) -> float:
    """The variance to add all round for viser to keep a splat; negative if it has enough."""
    xx, yy, zz, xy, xz, yz = covariance
    x, y, z = ray_m
    range_m2 = x * x + y * y + z * z + 1e-30
    # Seen along the ray, its trace is what is left across it, and its determinant is the adjugate's
    # part along it.
    along = xx * x * x + yy * y * y + zz * z * z + 2 * (xy * x * y + xz * x * z + yz * y * z)
    adjugate = (yy * zz - yz * yz) * x * x + 2 * (xz * yz - xy * zz) * x * y
    adjugate += (xx * zz - xz * xz) * y * y + 2 * (xy * xz - yz * xx) * y * z
    adjugate += (xx * yy - xy * xy) * z * z + 2 * (xy * yz - xz * yy) * x * z
    trace = growth * (xx + yy + zz - along / range_m2)
    determinant = growth**2 * adjugate / range_m2
    # Solve determinant + trace × p + p² = needed. The opacity loses up to 1/255 on its way.
    pixel_m2 = range_m2 * (_RETREAT / focal_px) ** 2
    needed = _LEAST_WEIGHT_PX4 * pixel_m2**2 / max(opacity - 1 / 255, 1 / 255)
    root = float(np.sqrt(max(trace**2 / 4 + needed - determinant, 0.0)))
    return root - trace / 2 - _BLUR_PX2 * pixel_m2
