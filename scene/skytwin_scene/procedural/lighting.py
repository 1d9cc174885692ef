"""A sunny late afternoon, baked into the colours."""

from dataclasses import replace

import numpy as np
from scipy import ndimage

from skytwin_core.utils.arrays import Floats
from skytwin_scene.mesh.collision import Mesh
from skytwin_scene.procedural.discs import LIFT_M, Discs, unit
from skytwin_scene.procedural.layout import TOWN_REACH_M
from skytwin_scene.procedural.paints import mix
from skytwin_scene.sky import Sky

SKY = Sky(zenith_rgb=(0.33, 0.55, 0.84), horizon_rgb=(0.80, 0.87, 0.93))
TO_SUN = unit(np.array([-0.76, -0.44, 0.48], dtype=np.float32))

# Linear light. The sky is cool, and what the ground throws back is warm.
_SUNLIGHT = np.array([1.6, 1.28, 0.85], dtype=np.float32)
_SKYLIGHT = np.array([0.26, 0.35, 0.49], dtype=np.float32)
_BOUNCE = np.array([0.88, 0.80, 0.64], dtype=np.float32)
_GAMMA = 2.2
_HIGHLIGHTS_FROM = 0.75
_SATURATION = 0.9

_VOXEL_M = 1.5
_HIGHEST_M = 48
_OCCLUSION_REACH_M = 2.2
_OCCLUSION_STRENGTH = 1.45
_CROWN_DEPTH_M = 1.6
"""Sunlight reaches this far into foliage."""
_LEAF_GLOW = 0.35
"""How far light wraps round a clump of leaves, as a cosine."""
_HAZE_FROM_M = 190
_HAZE_DEPTH_M = 720


class Daylight:
    """Lights the town. Shadows come from rays, and ambient occlusion from a blurred model."""

    def __init__(self, mesh: Mesh) -> None:
        self._mesh = mesh
        self._crowding = _crowding(mesh)

    def on_solids(self, discs: Discs) -> Discs:
        facing = discs.normals @ TO_SUN
        sun = np.zeros_like(facing)
        lit = facing > 0
        sun[lit] = facing[lit] * self.sunny(discs.centres_m[lit] + LIFT_M * discs.normals[lit])
        return replace(discs, rgb=discs.rgb * self.gain(discs.centres_m, discs.normals, sun))

    def on_openwork(self, discs: Discs) -> Discs:
        facing = np.clip((discs.normals @ TO_SUN + _LEAF_GLOW) / (1 + _LEAF_GLOW), 0, 1)
        sun = facing * self.sunny(discs.centres_m + _CROWN_DEPTH_M * TO_SUN)
        return replace(discs, rgb=discs.rgb * self.gain(discs.centres_m, discs.normals, sun))

    def sunny(self, points_m: Floats) -> Floats:
        """Return 1 for each point in the sun, and 0 for each in shadow."""
        return (self._mesh.cast(points_m, TO_SUN)[1] < 0).astype(np.float32)

    def gain(self, points_m: Floats, normals: Floats, sun: Floats) -> Floats:
        """Return (n, 3) factors for colours that catch the given share of full sunlight."""
        probes_m = points_m + _OCCLUSION_REACH_M * normals + (TOWN_REACH_M, TOWN_REACH_M, 0)
        voxels = (probes_m / _VOXEL_M - 0.5).T
        voxels[2] = np.maximum(voxels[2], 0)
        crowding = ndimage.map_coordinates(self._crowding, voxels, order=1)
        openness = np.exp(-_OCCLUSION_STRENGTH * crowding)[:, None]
        ambient = mix(_BOUNCE, _SKYLIGHT, (1 + normals[:, 2:]) / 2)
        light = openness * ambient + np.sqrt(openness) * sun[:, None] * _SUNLIGHT
        return np.asarray(light.astype(np.float32) ** (1 / _GAMMA))


def tone_mapped(discs: Discs) -> Discs:
    """Roll off the highlights, calm the colours, and fade the countryside into the horizon."""
    headroom = 1 - _HIGHLIGHTS_FROM
    excess = np.maximum(discs.rgb - _HIGHLIGHTS_FROM, 0)
    rgb = discs.rgb - excess + headroom * np.tanh(excess / headroom)
    rgb = mix(rgb.mean(axis=1, keepdims=True), rgb, _SATURATION)
    beyond_m = np.maximum(np.hypot(*discs.centres_m[:, :2].T) - _HAZE_FROM_M, 0)
    haze = 1 - np.exp(-((beyond_m / _HAZE_DEPTH_M) ** 1.4))
    horizon = np.array(SKY.horizon_rgb, dtype=np.float32)
    return replace(discs, rgb=mix(rgb, horizon, haze[:, None]))


def _crowding(mesh: Mesh) -> Floats:
    """Return an (x, y, z) grid over the town: how much of the space near each voxel is solid."""
    steps_m = np.arange(-TOWN_REACH_M, TOWN_REACH_M, _VOXEL_M) + _VOXEL_M / 2
    xy_m = np.stack(np.meshgrid(steps_m, steps_m, indexing="ij"), axis=-1)
    tops_m = mesh.top_z_m(xy_m.reshape(-1, 2)).reshape(*xy_m.shape[:2], 1)
    solid = np.clip((tops_m - np.arange(0, _HIGHEST_M, _VOXEL_M)) / _VOXEL_M, 0, 1)
    blur = _OCCLUSION_REACH_M / _VOXEL_M
    return np.asarray(ndimage.gaussian_filter(solid.astype(np.float32), blur, mode="nearest"))
