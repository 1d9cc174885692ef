"""The point of a scene that a click lands on."""

import math
from dataclasses import dataclass
from functools import partial

import numpy as np

from skytwin_core.geometry.transforms import matrix_from_wxyz
from skytwin_core.utils.arrays import Bools, Floats, Vec3, vec3
from skytwin_scene.render.constants import MAX_ALPHA, MIN_ALPHA, REACH_SIGMAS
from skytwin_scene.scene import Scene
from skytwin_scene.splats.store import SplatStore

_BLUR_RAD = 0.0005
"""About half a pixel. A browser draws no splat smaller, so none is too small to be clicked."""
_LEAST_COVER = 0.3


@dataclass(frozen=True, eq=False)
class Ray:
    origin_m: Floats
    direction: Floats
    """Of unit length."""

    @staticmethod
    def parse(text: str) -> "Ray":
        """Parse six numbers: the eye, and a point under the pointer."""
        origin_m, through_m = np.array(text.split(), float).reshape(2, 3)
        if not 0 < (length_m := math.dist(origin_m, through_m)) < math.inf:
            raise ValueError(f"{text} is no ray")
        return Ray(origin_m, (through_m - origin_m) / length_m)


def pick(scene: Scene, ray: Ray, splats_first: bool = False) -> Vec3 | None:
    """Return the point that a ray hits: on the mesh, or on the splats where there is no mesh."""
    surfaces = (_to_splats_m, _to_mesh_m) if splats_first else (_to_mesh_m, _to_splats_m)
    for distance_to in surfaces:
        if math.isfinite(distance_m := distance_to(scene, ray)):
            # An unscaled scene may be tiny, so the digits kept follow the distance.
            digits = max(3, 4 - math.floor(math.log10(distance_m + 1e-12)))
            return vec3((ray.origin_m + distance_m * ray.direction).round(digits) + 0.0)
    return None


def _to_mesh_m(scene: Scene, ray: Ray) -> float:
    if scene.mesh is None:
        return math.inf
    return float(scene.mesh.cast(ray.origin_m, ray.direction[None])[0][0])


def _to_splats_m(scene: Scene, ray: Ray) -> float:
    """Return the distance at which half of the pixel's colour is gathered, which ignores haze."""
    if scene.splats is None:
        return math.inf
    distances_m, alphas = _crossings(scene.splats, ray)
    order = np.argsort(distances_m)
    cover = 1 - np.cumprod(1 - alphas[order])
    if len(cover) == 0 or cover[-1] < _LEAST_COVER:
        return math.inf
    return float(distances_m[order[np.searchsorted(cover, cover[-1] / 2)]])


def _crossings(store: SplatStore, ray: Ray) -> tuple[Floats, Floats]:
    """Return how far along the ray each splat on it is densest, and its alpha there."""
    rows = store.chunks.members(store.chunks_where(partial(_passes_near, ray)))
    if len(rows) == 0:
        return np.empty(0), np.empty(0)
    splats = store.splats
    offsets_m = splats.centres_m[rows] - ray.origin_m
    blur_m = _BLUR_RAD * np.linalg.norm(offsets_m, axis=1, keepdims=True)
    # In these axes each splat is a ball of unit sigma.
    axes = matrix_from_wxyz(splats.wxyz[rows]) / np.hypot(splats.sigmas_m[rows], blur_m)[:, None]
    centres, along = np.einsum("ni,nij->nj", offsets_m, axes), ray.direction @ axes
    distances_m = (centres * along).sum(axis=1) / (along * along).sum(axis=1)
    misses = np.linalg.norm(centres - distances_m[:, None] * along, axis=1)
    alphas = np.minimum(splats.opacities[rows] * np.exp(-(misses**2) / 2), MAX_ALPHA)
    seen = (distances_m > 0) & (alphas >= MIN_ALPHA)
    return distances_m[seen], alphas[seen]


def _passes_near(ray: Ray, boxes_m: Floats) -> Bools:
    """Return whether the ray crosses each box, grown by the reach of its splats."""
    low_m, high_m = boxes_m[:, :3] - ray.origin_m, boxes_m[:, 3:6] - ray.origin_m
    farthest_m = np.linalg.norm(np.maximum(-low_m, high_m), axis=1, keepdims=True)
    reach_m = REACH_SIGMAS * np.hypot(boxes_m[:, 6:], _BLUR_RAD * farthest_m)
    direction = np.where(ray.direction == 0, 1e-30, ray.direction)
    sides_m = np.stack([low_m - reach_m, high_m + reach_m]) / direction
    enters_m, leaves_m = sides_m.min(axis=0).max(axis=1), sides_m.max(axis=0).min(axis=1)
    return np.asarray(leaves_m >= np.maximum(enters_m, 0))
