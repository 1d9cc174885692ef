"""Which chunks can colour a camera's image. No chunk that does is ever left out."""

import numpy as np

from skytwin_scene.arrays import Bools, Floats, Ints
from skytwin_scene.camera import Camera
from skytwin_scene.render.rules import BLUR_PX2, REACH_SIGMAS, slope_limits
from skytwin_scene.splat_store import SplatStore

_ROUNDING = 1e-6
"""The projection works in float32, so it may err by this share of a coordinate."""


def chunks_in_view(store: SplatStore, camera: Camera) -> Ints:
    normals, offsets_m, reaches = _half_spaces(camera)
    offsets_m = offsets_m - normals @ camera.position_m
    offsets_m += _ROUNDING * (np.abs(camera.position_m).sum() + camera.near_m)
    # A box reaches farthest into a half-space at the corner that the normal points to.
    weights = np.column_stack([np.minimum(normals, 0), np.maximum(normals, 0), reaches])

    def in_view(boxes_m: Floats) -> Bools:
        depths_m = np.einsum("pk,nk->pn", weights, boxes_m.astype(np.float64))
        return np.asarray((depths_m >= -offsets_m[:, None]).all(axis=0))

    return store.chunks_where(in_view)


def _half_spaces(camera: Camera) -> tuple[Floats, Floats, Floats]:
    """A splat shows only if `normal · (centre − eye) + offset + reach × sigma ≥ 0` for all five.

    On the image, its sigma is at most `sigma × focal / z × √(1 + slope²)` plus the blur's. Set
    against the distance to an edge, and multiplied by z, that is linear in the centre.
    """
    lens = camera.intrinsics
    margin_px = REACH_SIGMAS * BLUR_PX2**0.5
    normals_camera = [
        [1, 0, (lens.cx + margin_px) / lens.fx],
        [-1, 0, (lens.width - lens.cx + margin_px) / lens.fx],
        [0, 1, (lens.cy + margin_px) / lens.fy],
        [0, -1, (lens.height - lens.cy + margin_px) / lens.fy],
        [0, 0, 1],
    ]
    steepest = np.abs(slope_limits(lens)).reshape(2, 2).max(axis=1).repeat(2)
    reaches = np.append(REACH_SIGMAS * np.hypot(1, steepest), 0)
    offsets_m = np.array([0, 0, 0, 0, -camera.near_m], dtype=np.float64)
    return np.array(normals_camera) @ camera.rotation_scene_camera.T, offsets_m, reaches
