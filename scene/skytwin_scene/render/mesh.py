"""A mesh drawn as a sunlit clay model, for scenes that have no splats."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from skytwin_core.geometry.camera import Camera
from skytwin_core.utils.arrays import Floats, Image, Vec3
from skytwin_scene.mesh.collision import Mesh
from skytwin_scene.sky import Sky

_SKY = Sky(zenith_rgb=(0.50, 0.66, 0.86), horizon_rgb=(0.86, 0.90, 0.94))
_TO_SUN = np.array([0.48, -0.36, 0.80])
_SUNLIGHT = np.array([0.45, 0.41, 0.33])
_SKYLIGHT = np.array([0.66, 0.69, 0.76])
_SQUARE_M = 10.0


class ClayStyle(NamedTuple):
    """How a mesh looks. The defaults are what a policy sees."""

    ground_rgb: Vec3 = (0.64, 0.68, 0.60)
    low_roof_rgb: Vec3 = (0.90, 0.80, 0.66)
    high_roof_rgb: Vec3 = (0.88, 0.58, 0.44)
    wall_rgb: Vec3 = (0.96, 0.93, 0.88)
    outline_gain: float = 30.0
    """A step in depth gets a full outline if it is the distance divided by this."""


class ClayRenderer:
    """Colour tells ground, walls and roofs apart; shadows and outlines give the shape."""

    name = "mesh"

    def __init__(self, mesh: Mesh, sky: Sky | None = None, style: ClayStyle | None = None) -> None:
        self._mesh = mesh
        self._sky, self._style = sky or _SKY, style or ClayStyle()
        self._size_m = float(np.linalg.norm(np.ptp(mesh.bounds_m, axis=0)))
        self._ground_z_m, self._relief_m = _relief(mesh)

    def render(self, cameras: Sequence[Camera]) -> list[Image]:
        return [self._frame(camera) for camera in cameras]

    def _frame(self, camera: Camera) -> Image:
        rays = camera.pixel_rays()
        shape, rays = rays.shape, rays.reshape(-1, 3)
        depths_m, faces = self._mesh.cast(camera.position_m, rays)
        rgb = self._sky.colours(rays)
        hit = np.flatnonzero(faces >= 0)
        if len(hit):
            seen, which = np.unique(faces[hit], return_inverse=True)
            normals = self._mesh.normals(seen)[which]
            normals *= -np.sign(np.einsum("ij,ij->i", normals, rays[hit]))[:, None]
            points_m = camera.position_m + depths_m[hit, None] * rays[hit]
            clay = self._colours(points_m, normals) * self._light(points_m, normals)
            outlines = _outlines(depths_m.reshape(shape[:2]), self._style.outline_gain)
            clay *= 1 - 0.35 * outlines.reshape(-1, 1)[hit]
            haze = 0.5 * (1 - np.exp(-depths_m[hit, None] / (2 * self._size_m)))
            rgb[hit] = _mix(clay, np.array(self._sky.horizon_rgb), haze)
        return np.asarray(np.clip(rgb, 0, 1) * 255 + 0.5, np.uint8).reshape(shape)

    def _colours(self, points_m: Floats, normals: Floats) -> Floats:
        height = (points_m[:, 2:] - self._ground_z_m) / self._relief_m
        ground, low_roof, high_roof, wall = map(np.array, self._style[:4])
        roof = _mix(low_roof, high_roof, height)
        # Without the squares, open ground would look the same from everywhere.
        cells = (points_m - self._mesh.bounds_m[0])[:, :2] // _SQUARE_M
        square = cells.sum(axis=1, keepdims=True) % 2
        level = _mix(ground * (1 - 0.04 * square), roof, 5 * height)
        return _mix(wall, level, 2.5 * np.abs(normals[:, 2:]) - 0.75)

    def _light(self, points_m: Floats, normals: Floats) -> Floats:
        sun = np.maximum(np.einsum("ij,j->i", normals, _TO_SUN), 0)
        lifted_m = points_m + 1e-4 * self._size_m * normals
        sun[self._mesh.cast(lifted_m, _TO_SUN)[1] >= 0] = 0
        # Walls in the shade still differ by the way that they face.
        sky = 0.9 + 0.1 * normals[:, 2] + 0.07 * normals[:, 0]
        return np.asarray(sun[:, None] * _SUNLIGHT + sky[:, None] * _SKYLIGHT)


def _relief(mesh: Mesh) -> tuple[float, float]:
    """The height of the usual ground, and how far the tall things rise above it."""
    low_m, high_m = mesh.bounds_m
    xs_m, ys_m = np.linspace(low_m[:2], high_m[:2], 128).T
    tops_m = mesh.top_z_m(np.stack(np.meshgrid(xs_m, ys_m), axis=-1).reshape(-1, 2))
    tops_m = np.append(tops_m[np.isfinite(tops_m)], low_m[2])
    ground_m, tall_m = np.quantile(tops_m, [0.3, 0.995])
    return float(ground_m), float(max(tall_m - ground_m, (high_m[2] - ground_m) / 4, 1e-3))


def _outlines(depths_m: Floats, gain: float) -> Floats:
    """From 0 to 1 where a surface ends in front of another. On a plane, 1 / depth is linear."""
    nearness = 1 / np.maximum(depths_m, 1e-6)
    wide = np.pad(nearness, 1, mode="reflect", reflect_type="odd")
    around = wide[:-2, 1:-1] + wide[2:, 1:-1] + wide[1:-1, :-2] + wide[1:-1, 2:]
    return np.asarray(np.clip(gain * (4 * nearness - around) / (nearness + 1e-30), 0, 1))


def _mix(start: Floats, end: Floats, share: Floats) -> Floats:
    return np.asarray(start + np.clip(share, 0, 1) * (end - start))
