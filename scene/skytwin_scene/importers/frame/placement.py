"""From a survey's own coordinates to a map in metres: easting, northing and height."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from pyproj import CRS, Proj, Transformer
from pyproj.exceptions import ProjError

from skytwin_core.geometry.georeference import Georeference
from skytwin_core.utils.arrays import Floats, Vec3
from skytwin_core.utils.errors import SkyTwinError
from skytwin_scene.importers.terra.frames import TangentFrame
from skytwin_scene.mesh.precision import is_far

_MOST_SCALE_ERROR = 0.005
"""A map whose metres are further from true, as Web Mercator's are, is replaced by UTM."""
_HIGHEST_M = 30_000.0
_SHIFTED_WITHIN = 10_000.0


@dataclass(frozen=True)
class Reference:
    """What is known of where a file's coordinates lie on the Earth."""

    system: CRS | TangentFrame | None = None
    offset: Vec3 | None = None
    """What must be added to the coordinates, in the system's units."""
    height_unit_m: float | None = None
    """The unit of height, if it is given apart from the system."""
    is_z_up: bool = False
    """Whether it comes from a program that writes z up in every format."""
    is_own: bool = False
    """Whether the file itself states the system, which so needs no offset."""


@dataclass(frozen=True, eq=False)
class MapPlacement:
    crs: str | None
    """The map's coordinate system, if it is known."""
    to_map_m: Callable[[Floats], Floats]
    is_shifted: bool = False
    """Whether the file has an origin of its own, near the site."""


def parse_crs(text: str, where: object) -> CRS:
    try:
        return CRS(text.strip())
    except (ProjError, ValueError):
        raise SkyTwinError(
            f"{where}: `{text.strip():.60}` is not a coordinate system. "
            "Give --crs one such as EPSG:32615."
        ) from None


def is_on_a_map(points: Floats) -> bool:
    """Return whether coordinates are a map's: far from the origin, but not in height."""
    return is_far(points) and bool(np.median(np.abs(points[:, 2])) < _HIGHEST_M)


def placement_of(path: Path, reference: Reference, point: Floats) -> MapPlacement:
    """Return the way to a map for a file, given one of its points."""
    system, offset = reference.system, np.array(reference.offset or (0.0, 0.0, 0.0))
    if np.linalg.norm((point - offset)[:2]) < _SHIFTED_WITHIN < np.linalg.norm(point[:2]):
        offset = np.zeros(
            3
        )  # The offset is for the program's other files. This one is not shifted.
    if system is None:
        return MapPlacement(None, lambda points: points + offset)
    if isinstance(system, TangentFrame):
        grid = Georeference(system.in_utm().crs, (0.0, 0.0, 0.0))
        to_earth = system.geodetic_rows
        return MapPlacement(
            grid.crs, lambda points: grid.position_m(to_earth(points + offset)), True
        )
    is_near_0 = not system.is_geographic and np.abs(point[:2]).max() < _SHIFTED_WITHIN
    if is_near_0 and reference.offset is None and not reference.is_own:
        raise SkyTwinError(
            f"{path}: its coordinates lie near 0, so they were shifted from {system.name:.60}. "
            "Give the shift as --offset X,Y,Z, or 0,0,0 if there is none."
        )
    try:
        crs, convert = _conversion(system, reference.height_unit_m, point + offset)
    except (ProjError, ValueError, IndexError):
        raise SkyTwinError(
            f"{path}: its coordinates are no place on the Earth in {system.name:.60}. "
            "Give the right system with --crs."
        ) from None
    return MapPlacement(crs, lambda points: convert(points + offset), bool(offset[:2].any()))


def _conversion(
    system: CRS, height_unit_m: float | None, point: Floats
) -> tuple[str | None, Callable[[Floats], Floats]]:
    """Return the map's system, and the function that takes points to it."""
    if system.is_geocentric:
        utm = _utm_at(*_transformer(system, "EPSG:4979").transform(*point)[:2])
        from_centre = _transformer(system, CRS(utm).to_3d())
        return utm, lambda points: np.column_stack(from_centre.transform(*points.T))
    axes = system.axis_info
    unit_m = 1.0 if system.is_geographic else axes[0].unit_conversion_factor
    height_unit_m = axes[2].unit_conversion_factor if len(axes) > 2 else height_unit_m or unit_m
    if system.is_engineering:  # A site's own grid, which is tied to no place.
        return None, lambda points: points * [unit_m, unit_m, height_unit_m]
    flat = system.to_2d()
    longitude, latitude = _transformer(flat, "EPSG:4326").transform(*point[:2])
    utm = _utm_at(longitude, latitude)
    if _is_true_map(flat, longitude, latitude):
        return _name(flat), lambda points: points * [1, 1, height_unit_m]
    to_utm = _transformer(flat, utm)
    return utm, lambda p: np.column_stack([*to_utm.transform(*p.T[:2]), height_unit_m * p[:, 2]])


def _transformer(source: CRS, target: CRS | str) -> Transformer:
    return Transformer.from_crs(source, target, always_xy=True)


def _utm_at(longitude_deg: float, latitude_deg: float) -> str:
    if not (abs(longitude_deg) <= 360 and abs(latitude_deg) <= 90):
        raise ValueError
    return TangentFrame(latitude_deg, (longitude_deg + 180) % 360 - 180, (0, 0, 0)).in_utm().crs


def _is_true_map(system: CRS, longitude_deg: float, latitude_deg: float) -> bool:
    """Return whether a system can be the scene's own: east and north, in true metres."""
    axes = {(axis.direction, axis.unit_conversion_factor) for axis in system.axis_info}
    if not system.is_projected or axes != {("east", 1), ("north", 1)}:
        return False
    scales = Proj(system).get_factors(longitude_deg, latitude_deg)
    errors = abs(scales.meridional_scale - 1), abs(scales.parallel_scale - 1)
    return max(errors) <= _MOST_SCALE_ERROR


def _name(system: CRS) -> str:
    code = system.to_epsg(min_confidence=90)
    return f"EPSG:{code}" if code else system.to_wkt()
