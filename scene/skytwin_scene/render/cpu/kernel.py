"""What the rendering kernels share: compiler settings, the camera, and vectors as tuples."""

from typing import NamedTuple

import numpy as np

from skytwin_core.geometry.camera import Camera
from skytwin_core.utils.jit import jit
from skytwin_scene.mesh.precision import is_far
from skytwin_scene.render.constants import slope_limits

f32 = np.float32
Triple = tuple[f32, f32, f32]

# Of fast math, all but the assumption that there is no NaN or infinity. Kernels allocate nothing,
# so they need no reference counts (`_nrt`), which would keep loops from being vectorised.
_SETTINGS = {"fastmath": {"contract", "reassoc", "arcp", "nsz"}, "_nrt": False}
kernel = jit(**_SETTINGS)
helper = jit(**_SETTINGS, forceinline=True, no_cpython_wrapper=True, cache=False)
"""The decorator for functions that only kernels call. They compile faster without a wrapper."""


class KernelCamera(NamedTuple):
    """A camera, in the form that kernels take."""

    eye_m: Triple
    right: Triple
    down: Triple
    forward: Triple
    focal_px: tuple[f32, f32]
    centre_px: tuple[f32, f32]
    size_px: tuple[f32, f32]
    slope_limits: tuple[f32, f32, f32, f32]
    near_m: f32
    spheres: bool

    @staticmethod
    def of(camera: Camera) -> "KernelCamera":
        lens = camera.intrinsics
        vectors = (
            *camera.rotation_scene_camera.T,
            (lens.fx, lens.fy),
            (lens.cx, lens.cy),
            (lens.width, lens.height),
            slope_limits(lens),
        )
        tuples = [tuple(np.array(vector, f32)) for vector in vectors]
        # In a map's coordinates, float32 would move the eye by a quarter of a metre.
        eye_m = np.array(camera.position_m, np.float64 if is_far(camera.position_m[None]) else f32)
        spheres = camera.look == "huge-bench"
        return KernelCamera._make([tuple(eye_m), *tuples, f32(camera.near_m), spheres])


@helper
def dot(a: Triple, b: Triple) -> f32:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@helper
def cross(a: Triple, b: Triple) -> Triple:
    return a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]


@helper
def less(a: Triple, amount: f32, b: Triple) -> Triple:
    """Return a − amount × b."""
    return a[0] - amount * b[0], a[1] - amount * b[1], a[2] - amount * b[2]


@helper
def times(a: Triple, b: Triple, factor: f32) -> Triple:
    return a[0] * b[0] * factor, a[1] * b[1] * factor, a[2] * b[2] * factor


@helper
def unrotated(vector: Triple, w: f32, xyz: Triple) -> Triple:
    """Return the vector turned by the inverse of a unit quaternion."""
    return less(vector, f32(-2), cross(xyz, less(cross(xyz, vector), w, vector)))
