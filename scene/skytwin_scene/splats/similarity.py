"""Turning, scaling and shifting splats, so that they look the same from the moved camera."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from skytwin_core.geometry.transforms import wxyz_from_matrix
from skytwin_core.utils.arrays import Floats
from skytwin_scene.mesh.precision import is_far
from skytwin_scene.splats.data import Splats


@dataclass(frozen=True, eq=False)
class Similarity:
    """A transform that takes a point p to scale · rotation · p + offset."""

    rotation: Floats = field(default_factory=lambda: np.eye(3))
    scale: float = 1.0
    offset_m: Floats = field(default_factory=lambda: np.zeros(3))

    def points_m(self, points: Floats) -> Floats:
        return points @ (self.scale * self.rotation.T) + self.offset_m

    def splats(self, splats: Splats) -> Splats:
        centres_m = self.points_m(splats.centres_m)
        return Splats(
            centres_m if is_far(centres_m) else centres_m.astype(np.float32),
            splats.sigmas_m * np.float32(self.scale),
            splats.wxyz @ self._turning_wxyz,
            splats.opacities,
            self._turned_sh(splats.sh),
        )

    def _turned_sh(self, sh: Floats) -> Floats:
        count = sh.shape[1]
        return sh if count == 1 else self._turning_sh[:count, :count] @ sh

    @cached_property
    def _turning_wxyz(self) -> Floats:
        """Return the matrix that multiplies rows of quaternions by this rotation from the left."""
        w, x, y, z = wxyz_from_matrix(self.rotation)
        return np.array([[w, x, y, z], [-x, w, z, -y], [-y, -z, w, x], [-z, y, -x, w]], np.float32)

    @cached_property
    def _turning_sh(self) -> Floats:
        """Return the matrix that rotates spherical harmonics.

        A rotation mixes each degree's harmonics linearly, so a fit to a few rays is exact.
        """
        rays = np.random.default_rng(0).normal(size=(64, 3))
        rays /= np.linalg.norm(rays, axis=1, keepdims=True)
        mixing = np.linalg.lstsq(_harmonics(rays @ self.rotation.T), _harmonics(rays))[0]
        return mixing.astype(np.float32)


def _harmonics(rays: Floats) -> Floats:
    """Return the (n, 16) real harmonics up to degree 3, with the Condon–Shortley phase."""
    from scipy.special import sph_harm_y

    degrees, orders = np.array([(n, m) for n in range(4) for m in range(-n, n + 1)]).T
    x, y, z = rays.T[:, :, None]
    waves = sph_harm_y(degrees, np.abs(orders), np.arccos(z), np.arctan2(y, x))
    parts = np.where(orders < 0, waves.imag, waves.real)
    return np.asarray(np.where(orders == 0, parts, np.sqrt(2) * parts))
