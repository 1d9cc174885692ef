"""The shortest line between two places on the Earth, by Vincenty's formulae.

It agrees with pyproj to a millimetre, except near the opposite side of the Earth. Importing pyproj
would take a tenth of the time of scoring a log. Angles are in radians.
"""

from typing import Any, NamedTuple

import numpy as np

_ROUNDS = 5
"""Each leaves about a three-hundredth of the error."""


class Earth(NamedTuple):
    """An ellipsoid, or a sphere if it has no flattening. Its methods take numbers or arrays."""

    radius_m: float
    flattening: float = 0.0

    def between(self, latitude: Any, other_latitude: Any, longitude_gap: Any) -> tuple[Any, Any]:
        """Return the bearing from one place to another, and the distance in metres."""
        (sin_1, cos_1), (sin_2, cos_2) = self._reduced(latitude), self._reduced(other_latitude)
        gap = longitude_gap
        for _ in range(_ROUNDS if self.flattening else 1):
            east, north = cos_2 * np.sin(gap), cos_1 * sin_2 - sin_1 * cos_2 * np.cos(gap)
            arc = np.arctan2(np.hypot(east, north), sin_1 * sin_2 + cos_1 * cos_2 * np.cos(gap))
            bearing = np.arctan2(east, north)
            line = _Line(self, cos_1 * np.sin(bearing), np.arctan2(sin_1, cos_1 * np.cos(bearing)))
            gap = longitude_gap + line.longitude_excess(arc)
        return bearing, line.metres_per_rad * (arc - line.arc_excess(arc))

    def onwards(self, latitude: Any, bearing: Any, distance_m: Any) -> tuple[Any, Any]:
        """Return the latitude that a line reaches, and the longitude that it gains."""
        (sin_1, cos_1), east, north = self._reduced(latitude), np.sin(bearing), np.cos(bearing)
        line = _Line(self, cos_1 * east, np.arctan2(sin_1, cos_1 * north))
        arc = nominal = distance_m / line.metres_per_rad
        for _ in range(_ROUNDS):
            arc = nominal + line.arc_excess(arc)
        sin, cos = np.sin(arc), np.cos(arc)
        x, y = cos_1 * cos - sin_1 * sin * north, sin * east
        z = sin_1 * cos + cos_1 * sin * north
        reached = np.arctan2(z, (1 - self.flattening) * np.hypot(x, y))
        return reached, np.arctan2(y, x) - line.longitude_excess(arc)

    def _reduced(self, latitude: Any) -> tuple[Any, Any]:
        """Return the sine and the cosine of the latitude on the auxiliary sphere."""
        reduced = np.arctan2((1 - self.flattening) * np.sin(latitude), np.cos(latitude))
        reduced = np.where(np.abs(latitude) <= np.pi / 2, reduced, np.nan)
        return np.sin(reduced), np.cos(reduced)


WGS84 = Earth(6_378_137.0, 1 / 298.257223563)


class _Line:
    """A great circle of the auxiliary sphere, and how far its measures exceed the ellipsoid's.

    It crosses the equator at a bearing with the sine `crossing`, and starts `start` beyond that.
    """

    def __init__(self, earth: Earth, crossing: Any, start: Any) -> None:
        f, tilt = earth.flattening, 1 - crossing**2
        root = np.sqrt(1 + tilt * f * (2 - f) / (1 - f) ** 2)
        k = (root - 1) / (root + 1)
        self.metres_per_rad = earth.radius_m * (1 - f) * (1 + k * k / 4) / (1 - k)
        self._b, self._c = k * (1 - 3 / 8 * k * k), f / 16 * tilt * (4 + f * (4 - 3 * tilt))
        self._start, self._slip = start, (1 - self._c) * f * crossing

    def arc_excess(self, arc: Any) -> Any:
        b, middle, sin = self._b, np.cos(2 * self._start + arc), np.sin(arc)
        third = b / 6 * middle * (4 * sin * sin - 3) * (4 * middle**2 - 3)
        return b * sin * (middle + b / 4 * (np.cos(arc) * (2 * middle**2 - 1) - third))

    def longitude_excess(self, arc: Any) -> Any:
        c, middle = self._c, np.cos(2 * self._start + arc)
        swing = c * np.sin(arc) * (middle + c * np.cos(arc) * (2 * middle**2 - 1))
        return self._slip * (arc + swing)
