"""The frames of a DJI Terra export, each of which a `metadata.xml` describes."""

from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from skytwin_core.geometry.georeference import Georeference, read_terra_metadata
from skytwin_core.utils.arrays import Floats, Vec3, vec3
from skytwin_core.utils.errors import SkyTwinError
from skytwin_scene.splats.data import Splats
from skytwin_scene.splats.similarity import Similarity

if TYPE_CHECKING:
    from pyproj import Transformer

_PROBE_M = 100.0


@dataclass(frozen=True)
class TangentFrame:
    """East, north and up, on the plane that touches the WGS 84 ellipsoid at one place."""

    latitude_deg: float
    longitude_deg: float
    origin_m: Vec3

    def geodetic_rows(self, positions_m: Floats) -> Floats:
        longitude, latitude, height_m = self._to_wgs84.transform(*(positions_m + self.origin_m).T)
        return np.stack([latitude, longitude, height_m], axis=-1)

    def in_utm(self) -> Georeference:
        """Return the same origin, in its UTM zone."""
        zone = int((self.longitude_deg + 180) // 6) % 60 + 1
        grid = Georeference(f"EPSG:{(32600 if self.latitude_deg >= 0 else 32700) + zone}", (0,) * 3)
        return replace(grid, origin_m=vec3(grid.position_m(self.geodetic_rows(np.zeros(3)))))

    @cached_property
    def _to_wgs84(self) -> "Transformer":
        from pyproj import Transformer

        place = f"+lat_0={self.latitude_deg} +lon_0={self.longitude_deg}"
        return Transformer.from_pipeline(
            f"+proj=pipeline +ellps=WGS84 +step +inv +proj=topocentric {place} "
            "+step +inv +proj=cart"
        )


Frame = TangentFrame | Georeference


@dataclass(frozen=True)
class Alignment:
    """The transform from a part's frame to the scene's.

    Every point is projected: a map grid's north is not true north, so a shift is not enough.
    """

    source: Frame
    scene: Georeference

    def points_m(self, points_m: Floats) -> Floats:
        if self.source == self.scene:
            return points_m
        return self.scene.position_m(self.source.geodetic_rows(points_m))

    def splats(self, splats: Splats) -> Splats:
        centres_m = self.points_m(splats.centres_m).astype(np.float32)
        return replace(self.at_origin.splats(splats), centres_m=centres_m)

    @cached_property
    def at_origin(self) -> Similarity:
        """Return the rotation and scale at the origin, for each splat's shape and colours.

        A kilometre away, it is wrong by about 0.01°.
        """
        probes_m = _PROBE_M * np.eye(3)
        axes = (self.points_m(probes_m) - self.points_m(-probes_m)).T / (2 * _PROBE_M)
        left, stretches, right = np.linalg.svd(axes)
        return Similarity(left @ right, float(np.median(stretches)))


def read_frame(path: Path) -> Frame:
    system, origin_m = read_terra_metadata(path)
    if not system.upper().startswith("ENU:"):
        georeference = Georeference(system, origin_m)
        georeference.check(path)
        return georeference
    with suppress(ValueError):
        latitude, longitude = map(float, system[4:].split(","))
        if abs(latitude) <= 90 and abs(longitude) <= 180:
            return TangentFrame(latitude, longitude, origin_m)
    raise SkyTwinError(
        f"{path}: `{system}` is not a latitude and then a longitude. Copy it again from the export."
    )
