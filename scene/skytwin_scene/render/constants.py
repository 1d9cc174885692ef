"""The constants of 3D Gaussian Splatting's image formation, with the values that gsplat uses."""

import math

from skytwin_core.geometry.camera import Intrinsics

BLUR_PX2 = 0.3
"""The variance that is added to every splat on the image."""
MIN_ALPHA = 1 / 255
MAX_ALPHA = 0.999
MIN_TRANSMITTANCE = 1e-4
"""A pixel takes no more splats once it lets this little through."""
MAX_FADE = -math.log(MIN_ALPHA)
REACH_SIGMAS = math.sqrt(2 * MAX_FADE)
"""How far from its centre an opaque splat fades to `MIN_ALPHA`."""


def slope_limits(lens: Intrinsics) -> tuple[float, float, float, float]:
    """Return the least and greatest x/z, then y/z, that the projection's Jacobian may use.

    Without limits, splats beside the camera would be stretched across the image.
    """
    beyond_x_px, beyond_y_px = 0.15 * lens.width, 0.15 * lens.height
    return (
        (-beyond_x_px - lens.cx) / lens.fx,
        (lens.width + beyond_x_px - lens.cx) / lens.fx,
        (-beyond_y_px - lens.cy) / lens.fy,
        (lens.height + beyond_y_px - lens.cy) / lens.fy,
    )
