"""A whole scene in a limited number of splats, shaped so that a browser draws every one."""

from dataclasses import dataclass

import numpy as np

from skytwin_core.utils.arrays import Floats, Vec3, vec3
from skytwin_core.utils.jit import jit
from skytwin_scene.splats.lod.build import (
    AXIS_PAIRS,
    CENTRE,
    RGB,
    Covariance,
    covariance_of,
    opacity_and_growth,
    splat_blobs,
)
from skytwin_scene.splats.lod.select import LodViewpoint, select_lod
from skytwin_scene.splats.store import SplatStore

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
_LEAST_OPACITY = 0.01
"""viser draws nothing fainter."""


@dataclass(frozen=True, eq=False)
class Overview:
    """Splats for a browser, as float32 in the shapes that viser's `add_gaussian_splats` takes."""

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
    """Return at most `budget` splats, all around the eye.

    A scene's first call builds its levels.
    """
    return overview_for(store, LodViewpoint(eye_m, FINEST_PX / focal_px), focal_px, budget)


def overview_for(
    store: SplatStore, viewpoint: LodViewpoint, focal_px: float, budget: int
) -> Overview:
    selection, eye = select_lod(store, viewpoint, budget), vec3(viewpoint.eye_m)
    blobs = np.concatenate([selection.blobs, splat_blobs(store, selection.splat_rows)])
    voxels_m = np.append(selection.voxels_m, np.zeros(len(selection.splat_rows)))
    covariances = np.empty((len(blobs), 3, 3), np.float32)
    opacities = np.empty((len(blobs), 1), np.float32)
    _shape_for_drawing(blobs, voxels_m, eye, float(focal_px), covariances, opacities)
    drawn = np.flatnonzero(opacities >= _LEAST_OPACITY)
    arrays = blobs[:, CENTRE], covariances, blobs[:, RGB], opacities
    return Overview(*(array.take(drawn, axis=0) for array in arrays))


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
        opacity, growth = opacity_and_growth(blobs, row, voxels_m[row])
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
    """Return the variance to add all round for viser to keep a splat; negative if it has enough."""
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
