"""Pictures of splats that come with their depth, so that other things can be drawn among them."""

from collections.abc import Callable
from typing import NamedTuple, Protocol

from skytwin_core.geometry.camera import Camera
from skytwin_core.utils.arrays import Floats, Image

LEAST_ALPHA = 0.5
"""A pixel that the splats cover less than this hides nothing."""


class DepthImage(NamedTuple):
    rgb: Image
    depths_m: Floats
    """(height, width): the splats' depths along the camera's axis, blended as their colours are.

    It is infinite under `LEAST_ALPHA`.
    """


class DepthRenderer(Protocol):
    def render_with_depth(
        self, camera: Camera, lod_px: float | None, is_cancelled: Callable[[], bool]
    ) -> DepthImage | None:
        """Return a picture with its depth, or None if it was cancelled before it was done."""
        ...
