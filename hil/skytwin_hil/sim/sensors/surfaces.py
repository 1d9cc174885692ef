"""What a sensor's rays can hit."""

from dataclasses import dataclass

import numpy as np

from skytwin_core.utils.arrays import Floats, Vec3
from skytwin_scene.mesh.collision import Mesh


@dataclass(frozen=True)
class Surfaces:
    """The scene's mesh, and the level ground that the vehicle's settings may add."""

    mesh: Mesh | None
    ground_z_m: float | None = None

    def ranges_m(self, origin_m: Vec3 | Floats, directions: Floats) -> Floats:
        """Return the distance along each of (n, 3) unit vectors. A miss gives infinity."""
        ranges_m = np.full(len(directions), np.inf)
        if self.ground_z_m is not None and origin_m[2] > self.ground_z_m:
            falls = -directions[:, 2]
            np.divide(origin_m[2] - self.ground_z_m, falls, out=ranges_m, where=falls > 0)
        if self.mesh:
            np.minimum(ranges_m, self.mesh.cast(np.array(origin_m), directions)[0], out=ranges_m)
        return ranges_m

    def below_m(self, position_m: Vec3, rotation_scene_body: Floats) -> float:
        """Return the distance along the body's own downward axis."""
        return float(self.ranges_m(position_m, -rotation_scene_body.T[2:])[0])
