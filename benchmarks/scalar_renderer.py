"""The baseline: 3D Gaussian Splatting as a plain numba loop, on one thread, with no culling."""

import numba
import numpy as np

from skytwin_core.geometry.camera import Camera
from skytwin_core.utils.arrays import Floats, Image
from skytwin_scene.splats.data import SH_C0, Splats


def render_scalar(splats: Splats, camera: Camera) -> Image:
    """Base colours on black."""
    lens = camera.intrinsics
    pinhole = float(lens.width), float(lens.height), lens.fx, lens.fy, lens.cx, lens.cy
    rotation = np.ascontiguousarray(camera.rotation_scene_camera.T)
    shapes = splats.centres_m, splats.sigmas_m, splats.wxyz, splats.opacities
    shown = _project(*shapes, rotation, camera.position_m, pinhole, camera.near_m)
    shown = shown[np.argsort(shown[:, 0], kind="stable")]
    rgb = np.maximum(0.5 + SH_C0 * splats.sh[shown[:, 1].astype(np.int64), 0], 0)
    image = _blend(shown, rgb, lens.width, lens.height)
    return (np.minimum(image, 1) * 255 + 0.5).astype(np.uint8)


@numba.njit(fastmath=True, error_model="numpy")
def _project(centres_m, sigmas_m, wxyz, opacities, rotation, eye_m, pinhole, near_m) -> Floats:
    """A row for each splat on the image: depth, index, centre, conic, opacity and reach."""
    width, height, fx, fy, cx, cy = pinhole
    shown = np.empty((len(centres_m), 10))
    count = 0
    right = rotation[0, 0], rotation[0, 1], rotation[0, 2]
    down = rotation[1, 0], rotation[1, 1], rotation[1, 2]
    forward = rotation[2, 0], rotation[2, 1], rotation[2, 2]
    for i in range(len(centres_m)):
        ray = centres_m[i, 0] - eye_m[0], centres_m[i, 1] - eye_m[1], centres_m[i, 2] - eye_m[2]
        depth = _dot(forward, ray)
        if depth < near_m or opacities[i] < 1 / 255:
            continue
        u, v = fx * _dot(right, ray) / depth + cx, fy * _dot(down, ray) / depth + cy
        slope_x = (min(max(u, -0.15 * width), 1.15 * width) - cx) / fx
        slope_y = (min(max(v, -0.15 * height), 1.15 * height) - cy) / fy
        w, x, y, z = wxyz[i, 0], wxyz[i, 1], wxyz[i, 2], wxyz[i, 3]
        axes = (
            (1 - 2 * (y * y + z * z), 2 * (x * y + w * z), 2 * (x * z - w * y)),
            (2 * (x * y - w * z), 1 - 2 * (x * x + z * z), 2 * (y * z + w * x)),
            (2 * (x * z + w * y), 2 * (y * z - w * x), 1 - 2 * (x * x + y * y)),
        )
        xx, xy, yy = 0.3, 0.0, 0.3
        for k in range(3):
            away, scale = _dot(forward, axes[k]), sigmas_m[i, k] / depth
            du = fx * scale * (_dot(right, axes[k]) - slope_x * away)
            dv = fy * scale * (_dot(down, axes[k]) - slope_y * away)
            xx, xy, yy = xx + du * du, xy + du * dv, yy + dv * dv
        reach_u, reach_v = 3.33 * np.sqrt(xx), 3.33 * np.sqrt(yy)
        if -reach_u < u < width + reach_u and -reach_v < v < height + reach_v:
            det = xx * yy - xy * xy
            conic = yy / det, -xy / det, xx / det
            shown[count] = (depth, float(i), u, v, *conic, opacities[i] * 1.0, reach_u, reach_v)
            count += 1
    return shown[:count]


@numba.njit(fastmath=True, error_model="numpy")
def _blend(shown, rgb, width, height) -> Floats:
    image = np.zeros((height, width, 3))
    clear = np.ones((height, width))
    for i in range(len(shown)):
        u, v, a, b, c, opacity, reach_u, reach_v = shown[i, 2:]
        for y in range(max(int(v - reach_v + 0.5), 0), min(int(v + reach_v + 0.5), height)):
            for x in range(max(int(u - reach_u + 0.5), 0), min(int(u + reach_u + 0.5), width)):
                if clear[y, x] <= 1e-4:
                    continue
                dx, dy = x + 0.5 - u, y + 0.5 - v
                alpha = min(opacity * np.exp(-0.5 * (a * dx**2 + c * dy**2) - b * dx * dy), 0.999)
                if alpha >= 1 / 255:
                    for channel in range(3):
                        image[y, x, channel] += clear[y, x] * alpha * rgb[i, channel]
                    clear[y, x] *= 1 - alpha
    return image


@numba.njit(fastmath=True, inline="always")
def _dot(a, b) -> float:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]
