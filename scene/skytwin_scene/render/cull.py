"""Which chunks can colour a camera's image, and where. No chunk that does is ever left out."""

from typing import NamedTuple

import numpy as np

from skytwin_core.geometry.camera import Camera
from skytwin_core.utils.arrays import Floats, Ints
from skytwin_scene.render.constants import BLUR_PX2, REACH_SIGMAS
from skytwin_scene.render.cpu.kernel import KernelCamera, Triple, f32, helper, kernel
from skytwin_scene.splats.store import Runs, SplatStore

X, Y, DEPTH = range(3)

_ROUNDING = 1e-6
"""The projection works in float32, so it may err by this share of a distance."""
_ROUNDING_PX = 0.01
_BLUR_REACH_PX = REACH_SIGMAS * BLUR_PX2**0.5

_Vector = tuple[float, float, float]


class VisibleChunks(NamedTuple):
    chunks: Ints
    """Their indices, in rising order."""
    extents: Floats
    """(n, 3, 2): the columns, the rows and the depths in metres that each may reach.

    Each range includes its start and not its stop.
    """


def chunks_in_view(store: SplatStore, camera: Camera) -> Ints:
    return visible_in_store(store, KernelCamera.of(camera)).chunks


def visible_in_store(store: SplatStore, view: KernelCamera) -> VisibleChunks:
    groups = visible_among(store.groups, np.arange(len(store.groups.boxes_m)), view).chunks
    return visible_among(store.chunks, store.groups.members(groups), view)


def visible_among(runs: Runs, candidates: Ints, view: KernelCamera) -> VisibleChunks:
    kept, extents = np.empty_like(candidates), np.empty((len(candidates), 3, 2), f32)
    count = _keep_visible(view, runs.boxes_m, candidates, kept, extents)
    return VisibleChunks(kept[:count], extents[:count])


@kernel
def _keep_visible(
    view: KernelCamera, boxes_m: Floats, candidates: Ints, kept: Ints, extents: Floats
) -> int:
    # As constants, each axis would have its own copy of the helpers compiled.
    count, x, y = 0, np.int64(X), np.int64(Y)
    for run in candidates:
        ray_m, half_m = _box_from(view.eye_m, boxes_m, run)
        depth_m, deep_m = _along(view.forward, ray_m), _across(view.forward, half_m)
        depths_m = max(depth_m - deep_m, float(view.near_m)), depth_m + deep_m
        sigma_m = np.float64(boxes_m[run, 6])
        if (
            depths_m[0] >= depths_m[1]
            or _is_beside(view, x, view.right, ray_m, half_m, sigma_m)
            or _is_beside(view, y, view.down, ray_m, half_m, sigma_m)
        ):
            continue
        left, right = _pixels(view, x, view.right, ray_m, half_m, depths_m, sigma_m)
        top, bottom = _pixels(view, y, view.down, ray_m, half_m, depths_m, sigma_m)
        extents[count, X, 0], extents[count, X, 1] = left, right
        extents[count, Y, 0], extents[count, Y, 1] = top, bottom
        extents[count, DEPTH, 0], extents[count, DEPTH, 1] = depths_m
        kept[count] = run
        count += left < right and top < bottom
    return count


@helper
def _box_from(eye_m: Triple, boxes_m: Floats, run: int) -> tuple[_Vector, _Vector]:
    """Return the vector from the eye to a box's middle, and half its size plus rounding."""
    x, y, z = np.float64(boxes_m[run, 0]), np.float64(boxes_m[run, 1]), np.float64(boxes_m[run, 2])
    a, b, c = (boxes_m[run, 3] - x) / 2, (boxes_m[run, 4] - y) / 2, (boxes_m[run, 5] - z) / 2
    x, y, z = x + a - eye_m[0], y + b - eye_m[1], z + c - eye_m[2]
    room_m = _ROUNDING * (abs(x) + abs(y) + abs(z) + a + b + c)
    return (x, y, z), (a + room_m, b + room_m, c + room_m)


@helper
def _is_beside(
    view: KernelCamera,
    axis: np.int64,
    outwards: Triple,
    ray_m: _Vector,
    half_m: _Vector,
    sigma_m: float,
) -> bool:
    """Return whether a box lies beyond an edge of the image. Near the eye, it beats `_pixels`.

    On the image, a splat's sigma is at most `sigma × stretch × focal / z` plus the blur's. Set
    against the distance to an edge, and multiplied by z, that is linear in its centre.
    """
    focal_px, centre_px = view.focal_px[axis], view.centre_px[axis]
    first = _normal(view, outwards, (-_BLUR_REACH_PX - centre_px) / focal_px)
    last = _normal(view, outwards, (view.size_px[axis] + _BLUR_REACH_PX - centre_px) / focal_px)
    reach_m = REACH_SIGMAS * stretch(view, axis) * sigma_m
    return (
        _along(first, ray_m) + _across(first, half_m) < -reach_m
        or _along(last, ray_m) - _across(last, half_m) > reach_m
    )


@helper
def _pixels(
    view: KernelCamera,
    axis: np.int64,
    outwards: Triple,
    ray_m: _Vector,
    half_m: _Vector,
    depths_m: tuple[float, float],
    sigma_m: float,
) -> tuple[float, float]:
    """Return the range of pixels, along one axis of the image, that a box's splats may colour.

    Its centres are bounded about a plane through the eye and its middle, which stays tight for
    ground seen at a grazing angle.
    """
    per_near, per_far = 1 / depths_m[0], 1 / depths_m[1]
    least, most = float(view.slope_limits[2 * axis]), float(view.slope_limits[2 * axis + 1])
    slope = min(max(_along(outwards, ray_m) * (per_near + per_far) / 2, least), most)
    normal = _normal(view, outwards, slope)
    off_m, wide_m = _along(normal, ray_m), _across(normal, half_m)
    low = slope + min((off_m - wide_m) * per_near, (off_m - wide_m) * per_far)
    high = slope + max((off_m + wide_m) * per_near, (off_m + wide_m) * per_far)

    focal_px, centre_px = view.focal_px[axis], view.centre_px[axis] - 0.5
    variance_px2 = (sigma_m * stretch(view, axis) * focal_px * per_near) ** 2 + BLUR_PX2
    reach_px = REACH_SIGMAS * np.sqrt(variance_px2) + _ROUNDING_PX
    start = np.ceil(focal_px * low + centre_px - reach_px)
    stop = np.floor(focal_px * high + centre_px + reach_px) + 1
    return max(start, 0.0), min(stop, float(view.size_px[axis]))


@helper
def _normal(view: KernelCamera, outwards: Triple, slope: float) -> _Vector:
    """Return the normal of the plane through the eye that moves out by `slope` with depth."""
    (a, b, c), (x, y, z) = outwards, view.forward
    return float(a - slope * x), float(b - slope * y), float(c - slope * z)


@helper
def stretch(view: KernelCamera, axis: np.int64) -> float:
    """Return the most that perspective widens a splat at the edge of the image."""
    least, most = view.slope_limits[2 * axis], view.slope_limits[2 * axis + 1]
    return float(np.sqrt(1.0 + max(least * least, most * most)))


@helper
def _along(direction: Triple | _Vector, ray_m: _Vector) -> float:
    return float(direction[0] * ray_m[0] + direction[1] * ray_m[1] + direction[2] * ray_m[2])


@helper
def _across(direction: Triple | _Vector, half_m: _Vector) -> float:
    """Return how far a box reaches from its middle."""
    x, y, z = float(direction[0]), float(direction[1]), float(direction[2])
    return abs(x) * half_m[0] + abs(y) * half_m[1] + abs(z) * half_m[2]
