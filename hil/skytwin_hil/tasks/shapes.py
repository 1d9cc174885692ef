"""The flat paths that outlines give: a ring around a building, a road's line, a region's sweep."""

import math
from itertools import chain
from typing import Any

import numpy as np
import shapely
from scipy.ndimage import uniform_filter1d

from skytwin_core.geometry.polyline import arc_lengths_m, interpolate
from skytwin_core.utils.arrays import Floats
from skytwin_hil.tasks.route_builder import STEP_M, yaws_of

RING_OFFSET_M = 8.0
PASS_SPACING_M = 32.0
_WIDEST_EDGE_M = 19.2
_WINDOW = 9


def ring_m(outline_m: Floats, start_m: Floats) -> Floats:
    """Return a closed clockwise lap outside an (n, 2) outline, from the point nearest `start_m`."""
    smooth_m = _averaged(_averaged(_evenly(_closed(outline_m))[:-1], True), True)
    # Widening the line rather than the polygon also copes with an outline that crosses itself.
    ring = shapely.LineString(_closed(smooth_m)).buffer(RING_OFFSET_M).exterior
    ring = ring.reverse() if ring.is_ccw else ring
    along_m = np.linspace(0, ring.length, round(ring.length / STEP_M) + 1)
    along_m = (along_m + ring.project(shapely.Point(start_m))) % ring.length
    return np.asarray(shapely.get_coordinates(shapely.line_interpolate_point(ring, along_m)))


def ring_yaws_rad(ring_m: Floats) -> Floats:
    points_m = ring_m[:-1]
    tangents = np.roll(points_m, -1, axis=0) - np.roll(points_m, 1, axis=0)
    return yaws_of(_closed(_averaged(tangents, True)))


def road_m(outline_m: Floats) -> Floats:
    """Return a road's line, smoothed and with a point about every metre."""
    return _averaged(_evenly(outline_m), False)


def road_yaws_rad(road_m: Floats) -> Floats:
    return yaws_of(uniform_filter1d(np.gradient(road_m, axis=0), _WINDOW, axis=0, mode="nearest"))


def region(outline_m: Floats) -> Any:
    """Return the shapely area within an outline, even one that crosses itself."""
    polygon = shapely.Polygon(outline_m)
    return shapely.make_valid(polygon, method="structure", keep_collapsed=False)


def sweep_axes(area: Any) -> Floats:
    """Return unit vectors along the long and short sides of the smallest enclosing rectangle."""
    sides_m = np.diff(shapely.get_coordinates(shapely.oriented_envelope(area))[:3], axis=0)
    lengths_m = np.linalg.norm(sides_m, axis=1)
    return np.asarray((sides_m / lengths_m[:, None])[np.argsort(-lengths_m, kind="stable")])


def sweep_corners_m(area: Any, axes: Floats) -> Floats:
    """Return the ends of passes back and forth along `axes[0]`, which advance along `axes[1]`."""
    upright = shapely.transform(area, lambda points_m: points_m @ axes.T)
    west_m, south_m, east_m, north_m = upright.bounds
    passes_m: list[list[tuple[float, float]]] = []
    for y_m in south_m + _pass_offsets_m(north_m - south_m):
        inside = upright & shapely.LineString([(west_m - 1, y_m), (east_m + 1, y_m)])
        if inside.length > 0:
            # A pass flies on over any bay in the outline. One that only clips a corner is a point.
            ends_m = [(inside.bounds[0], y_m), (inside.bounds[2], y_m)]
            ends_m = ends_m[::-1] if len(passes_m) % 2 else ends_m
            passes_m.append(ends_m if math.dist(*ends_m) >= STEP_M else ends_m[:1])
    return np.asarray(np.reshape(list(chain(*passes_m)), (-1, 2)) @ axes)


def _pass_offsets_m(width_m: float) -> Floats:
    inset_m = PASS_SPACING_M / 2
    if width_m <= PASS_SPACING_M:
        return np.array([width_m / 2])
    offsets_m = np.arange(inset_m, width_m - inset_m + 1e-6, PASS_SPACING_M)
    if width_m - offsets_m[-1] > _WIDEST_EDGE_M:
        # A pass exactly on the edge would be inside or outside the region as rounding fell.
        return np.append(offsets_m, width_m - 0.01)
    return offsets_m


def _closed(points: Floats) -> Floats:
    return np.vstack([points, points[:1]])


def _evenly(line_m: Floats) -> Floats:
    """Return points at equal distances of at most a metre."""
    along_m = arc_lengths_m(line_m)
    at_m = np.linspace(0, along_m[-1], math.ceil(along_m[-1] / STEP_M) + 1)
    return interpolate(at_m, along_m, line_m)


def _averaged(points: Floats, closed: bool) -> Floats:
    """Return a moving average.

    An open line is mirrored through its ends, which therefore stay put.
    """
    half = _WINDOW // 2
    padding = ((half, half), (0, 0))
    padded = (
        np.pad(points, padding, "wrap")
        if closed
        else np.pad(points, padding, "reflect", reflect_type="odd")
    )
    return np.asarray(uniform_filter1d(padded, _WINDOW, axis=0)[half:-half])
