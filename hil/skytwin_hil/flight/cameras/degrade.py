"""What fog, light, a lens and a sensor do to a picture, in the order in which light meets them."""

import numpy as np

from skytwin_core.utils.arrays import Bools, Floats, Image
from skytwin_hil.vehicles.faults.settings import FOG_RANGE_M, CameraFaultSettings

_GAMMA = 2.2
_FOG_GREY = np.array([0.78, 0.8, 0.82])
_FARTHEST_M = 1e6


def degraded(
    image: Image,
    faults: CameraFaultSettings,
    ranges_m: Floats | None,
    cover_rad: float,
    random: np.random.Generator,
) -> Image:
    """Return the picture as a camera with these faults takes it.

    Fog needs `ranges_m`, the distance to what each pixel shows. `cover_rad` is the side from which
    the lens is covered.
    """
    shades = image / 255
    if ranges_m is not None:
        ranges_m = np.nan_to_num(ranges_m, nan=_FARTHEST_M, posinf=_FARTHEST_M)
        clear = (1 - faults.fog) ** (ranges_m / FOG_RANGE_M)
        shades = _FOG_GREY + (shades - _FOG_GREY) * clear[..., None]
    shades *= 2 ** ((faults.brighten_stops - faults.darken_stops) / _GAMMA)
    if faults.covered:
        shades[_covered(image, faults.covered, cover_rad)] = 0
    if faults.blur_px:
        from scipy.ndimage import gaussian_filter

        shades = gaussian_filter(shades, (faults.blur_px, faults.blur_px, 0), mode="nearest")
    if faults.noise:
        shades += faults.noise * random.standard_normal(shades.shape)
    return np.asarray(np.rint(255 * shades.clip(0, 1)), dtype=np.uint8)


def _covered(image: Image, share: float, side_rad: float) -> Bools:
    """Return the share of the pixels that lies furthest to one side."""
    rows, columns = np.ogrid[: image.shape[0], : image.shape[1]]
    along = columns * np.cos(side_rad) + rows * np.sin(side_rad)
    return np.asarray(along <= np.quantile(along, share))
