"""What ties the scene frame to the Earth."""

from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from skytwin_core.files.access import read_xml
from skytwin_core.geometry.bounds import require_in_range
from skytwin_core.utils.arrays import Floats, Vec3, vec3
from skytwin_core.utils.errors import SkyTwinError

if TYPE_CHECKING:
    from pyproj import Transformer


@dataclass(frozen=True)
class Georeference:
    """The scene frame is (easting, northing, height) in `crs`, minus `origin_m`."""

    crs: str
    origin_m: Vec3

    def geodetic(self, position_m: Floats) -> Vec3:
        """Return a point's WGS 84 latitude and longitude in degrees, and its height in metres."""
        return vec3(self.geodetic_rows(position_m))

    def geodetic_rows(self, positions_m: Floats) -> Floats:
        easting, northing, height = (positions_m + np.array(self.origin_m)).T
        longitude, latitude = _to_wgs84(self.crs).transform(easting, northing)
        return np.array([latitude, longitude, height]).T

    def position_m(self, geodetic: Floats) -> Floats:
        """Return the scene position of one (latitude, longitude, height), or of rows of them."""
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


def read_terra_metadata(path: Path) -> tuple[str, Vec3]:
    """Return the coordinate system and the origin in a DJI Terra `metadata.xml`.

    HUGE-Bench's scenes keep this file.
    """
    try:
        root = read_xml(path, "scene metadata")
        x, y, z = map(float, root.findtext("SRSOrigin", "").split(","))
    except ValueError as error:
        raise SkyTwinError(
            f"{path}: expected XML with `SRS` and a three-number `SRSOrigin` ({error}). "
            "Copy it again."
        ) from None
    require_in_range(path, (x, y, z))
    return root.findtext("SRS", "").strip(), (x, y, z)


@cache
def _to_wgs84(crs: str) -> "Transformer":
    from pyproj import Transformer

    return Transformer.from_crs(crs, "EPSG:4326", always_xy=True)
