"""What ties the scene frame to the Earth."""

from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING

import numpy as np

from skytwin_scene.arrays import Floats, Vec3, vec3
from skytwin_scene.coordinates import require_in_range
from skytwin_scene.errors import SkyTwinError

if TYPE_CHECKING:
    from pyproj import Transformer


@dataclass(frozen=True)
class Georeference:
    """The scene frame is (easting, northing, height) in `crs`, minus `origin_m`."""

    crs: str
    origin_m: Vec3

    def geodetic(self, position_m: Floats) -> Vec3:
        """WGS 84 latitude and longitude in degrees, and height in metres."""
        return vec3(self.geodetic_rows(position_m))

    def geodetic_rows(self, positions_m: Floats) -> Floats:
        easting, northing, height = (positions_m + np.array(self.origin_m)).T
        longitude, latitude = _to_wgs84(self.crs).transform(easting, northing)
        return np.array([latitude, longitude, height]).T

    def position_m(self, geodetic: Floats) -> Floats:
        """The inverse of `geodetic`, for one (latitude, longitude, height) or rows of them."""
        latitude, longitude, height = np.array(geodetic, dtype=np.float64).T
        easting, northing = _to_wgs84(self.crs).transform(longitude, latitude, direction="INVERSE")
        return np.asarray(np.stack([easting, northing, height], axis=-1) - self.origin_m)

    def check(self, where: object) -> None:
        """Refuse a system in which the scene frame would not be in metres."""
        from pyproj import CRS
        from pyproj.exceptions import CRSError

        try:
            crs = CRS(self.crs)
            in_metres = crs.is_projected and crs.axis_info[0].unit_conversion_factor == 1
        except CRSError:
            in_metres = False
        if not in_metres:
            raise SkyTwinError(
                f"{where}: `{self.crs}` is not a projected coordinate system in metres. "
                "Give one such as EPSG:32650."
            )
        require_in_range(where, self.origin_m)


@cache
def _to_wgs84(crs: str) -> "Transformer":
    from pyproj import Transformer

    return Transformer.from_crs(crs, "EPSG:4326", always_xy=True)
