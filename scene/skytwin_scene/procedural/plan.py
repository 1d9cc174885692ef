"""Flat shapes, and the plan: what is painted on the ground, and where there is room for a tree."""

from dataclasses import dataclass, field

import numpy as np
from PIL import Image, ImageDraw
from scipy import interpolate, ndimage

from skytwin_core.utils.arrays import Floats
from skytwin_scene.procedural import palette
from skytwin_scene.procedural.discs import unit

Vec2 = tuple[float, float]
_SUPERSAMPLING = 2


def rectangle(west_m: float, south_m: float, east_m: float, north_m: float) -> Floats:
    return np.array([(west_m, south_m), (east_m, south_m), (east_m, north_m), (west_m, north_m)])


def centred(width_m: float, depth_m: float, centre_m: Vec2 | Floats = (0, 0)) -> Floats:
    x_m, y_m = centre_m
    return rectangle(x_m - width_m / 2, y_m - depth_m / 2, x_m + width_m / 2, y_m + depth_m / 2)


def circle(centre_m: Vec2 | Floats, radius_m: float | Vec2, sides: int = 48) -> Floats:
    """Return the corners of a circle or, given two radii, of an ellipse."""
    angles_rad = np.linspace(0, 2 * np.pi, sides, endpoint=False)
    around = np.column_stack([np.cos(angles_rad), np.sin(angles_rad)])
    return np.asarray(around * radius_m + centre_m)


def closed(polygon_m: Floats) -> Floats:
    return np.vstack([polygon_m, polygon_m[:1]])


def curve(*points_m: Vec2) -> Floats:
    """Return a smooth line through the points; straight where three of them are in line."""
    knots = np.arange(len(points_m))
    spline = interpolate.Akima1DInterpolator(knots, np.array(points_m), method="makima")
    return np.asarray(spline(np.linspace(0, knots[-1], 10 * knots[-1] + 1)))


def distances_m(line_m: Floats) -> Floats:
    """Return how far along the line each of its points is."""
    return np.append(0, np.linalg.norm(np.diff(line_m, axis=0), axis=1).cumsum())


def spaced(line_m: Floats, step_m: float) -> Floats:
    """Return points about `step_m` apart, from one end of a line to the other."""
    along_m = distances_m(line_m)
    wanted_m = np.linspace(0, along_m[-1], max(1, round(along_m[-1] / step_m)) + 1)
    return np.column_stack([np.interp(wanted_m, along_m, values) for values in line_m.T])


def headings_deg(line_m: Floats) -> Floats:
    east, north = np.gradient(line_m, axis=0).T
    return np.asarray(np.degrees(np.arctan2(north, east)))


def beside(line_m: Floats, left_m: float) -> Floats:
    east, north = unit(np.gradient(line_m, axis=0)).T
    return np.asarray(line_m + left_m * np.column_stack([-north, east]))


def ribbon(line_m: Floats, width_m: float) -> Floats:
    return np.vstack([beside(line_m, width_m / 2), beside(line_m, -width_m / 2)[::-1]])


@dataclass(eq=False)
class GroundPlan:
    patches: list[tuple[Floats, Floats]] = field(default_factory=list)
    """Polygons and their colours, in painting order."""
    taken: list[Floats] = field(default_factory=list)

    def tint(self, polygon_m: Floats, colour: Floats) -> None:
        """Colour ground on which trees may still grow."""
        self.patches.append((polygon_m, colour))

    def reserve(self, polygon_m: Floats) -> None:
        self.taken.append(polygon_m)

    def pave(self, polygon_m: Floats, colour: Floats) -> None:
        self.tint(polygon_m, colour)
        self.reserve(polygon_m)

    def stroke(self, line_m: Floats, width_m: float, colour: Floats) -> None:
        self.pave(ribbon(line_m, width_m), colour)

    def rows(self, corners_m: Floats, period_m: float, colour: Floats) -> None:
        """Stripe half of a four-sided patch, along its first side."""
        a, b, c, d = corners_m
        count = round(float(np.linalg.norm(d - a)) / period_m)
        for row in range(count):
            near, far = (row + 0.25) / count, (row + 0.75) / count
            ends = a + near * (d - a), b + near * (c - b), b + far * (c - b), a + far * (d - a)
            self.tint(np.array(ends), colour)

    def picture(self, reach_m: float, cell_m: float) -> Floats:
        """Draw the square within `reach_m` of the origin. Rows run north and columns east."""
        fine_m = cell_m / _SUPERSAMPLING
        image = Image.new("RGB", (round(2 * reach_m / fine_m),) * 2, _ink(palette.GRASS))
        pen = ImageDraw.Draw(image)
        for polygon_m, colour in self.patches:
            pen.polygon(((polygon_m + reach_m) / fine_m).ravel().tolist(), _ink(colour))
        return np.asarray(image.reduce(_SUPERSAMPLING), dtype=np.float32) / 255

    def room_m(self, points_m: Floats, reach_m: int) -> Floats:
        """Return how far (n, 2) points within `reach_m` are from taken ground, to about a metre."""
        image = Image.new("1", (2 * reach_m + 1,) * 2, 1)
        pen = ImageDraw.Draw(image)
        for polygon_m in self.taken:
            pen.polygon((polygon_m + reach_m).ravel().tolist(), 0)
        columns, rows = (points_m + reach_m).astype(int).T
        return np.asarray(ndimage.distance_transform_edt(np.asarray(image))[rows, columns])


def _ink(colour: Floats) -> tuple[int, ...]:
    return tuple(int(255 * value) for value in colour.tolist())
