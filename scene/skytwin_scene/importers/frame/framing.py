"""How an import's coordinates become the scene's: upright, in metres and near the origin."""

from dataclasses import dataclass

import numpy as np

from skytwin_core.geometry.georeference import Georeference
from skytwin_core.utils.arrays import Floats, Vec3, vec3
from skytwin_scene.importers.frame.ground import Ground
from skytwin_scene.mesh.precision import LEAST_ROUNDING_M, is_far
from skytwin_scene.scene_file import SceneFile
from skytwin_scene.splats.similarity import Similarity

_NEAR_ORIGIN_M = 10_000.0


@dataclass(frozen=True, eq=False)
class SceneFraming:
    move: Similarity
    up: Floats
    """The direction that is up in the file."""
    scale: float | None
    """Metres for each of the file's units, if that is known."""
    crs: str | None = None
    origin_m: Vec3 | None = None
    """The scene's origin on the file's map, if it has one. The map's system may be unknown."""
    ground: Ground | None = None
    """The ground, if the scene was stood on it."""
    rounding_m: float = 0.0
    """How far float32 may have moved a point of the file."""

    @property
    def is_coarse(self) -> bool:
        return self.rounding_m > LEAST_ROUNDING_M

    def scene_file(self, splats_untrained: bool = False) -> SceneFile:
        return SceneFile(
            scaled=self.scale is not None,
            splats_untrained=splats_untrained,
            mesh_rounding_m=round(self.rounding_m, 3) if self.is_coarse else None,
            georeference=Georeference(self.crs, self.origin_m)
            if self.crs and self.origin_m
            else None,
        )


def framing_on_map(
    points_m: Floats, crs: str | None, rounding_m: float, own_origin_m: Floats | None = None
) -> SceneFraming:
    """Return the frame for points on a map.

    Its origin is the file's own if that is near them, or else whole metres, low in their middle.
    """
    low_m, high_m = np.quantile(points_m, [0.02, 0.98], axis=0)
    origin_m = np.round([*(low_m + high_m)[:2] / 2, low_m[2]])
    if own_origin_m is not None and np.linalg.norm(own_origin_m - origin_m) < _NEAR_ORIGIN_M:
        origin_m = own_origin_m.round(4)
    if crs is None and not is_far(points_m):
        return SceneFraming(Similarity(), np.eye(3)[2], 1.0, rounding_m=rounding_m)
    move = Similarity(offset_m=-origin_m)
    return SceneFraming(move, np.eye(3)[2], 1.0, crs, vec3(origin_m), rounding_m=rounding_m)
