"""A plain gradient sky, drawn behind the splats in the `native` look."""

from dataclasses import dataclass

import numpy as np

from skytwin_core.utils.arrays import Floats, Vec3

_SHADES = 2048


@dataclass(frozen=True)
class Sky:
    """Two RGB colours, from 0 to 1. Everything below the horizon takes the horizon's colour."""

    zenith_rgb: Vec3
    horizon_rgb: Vec3

    def colours(self, directions: Floats) -> Floats:
        """Return (..., 3) RGB seen along scene-frame directions of any length."""
        rise = np.clip(
            directions[..., 2:] / np.linalg.norm(directions, axis=-1, keepdims=True), 0, 1
        )
        haze = (1 - rise) ** 4
        return np.asarray(haze * self.horizon_rgb + (1 - haze) * self.zenith_rgb)

    def shades(self) -> Floats:
        """Return a renderer's table of colours, evenly spaced in the sine of the elevation."""
        rise = np.linspace(0, 1, _SHADES)
        directions = np.column_stack([np.sqrt(1 - rise**2), np.zeros_like(rise), rise])
        return np.ascontiguousarray(self.colours(directions), np.float32)
