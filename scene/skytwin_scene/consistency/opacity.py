"""How much the splats stop light near given points, straight from the store's chunks."""

import math

import numpy as np

from skytwin_core.utils.arrays import Bools, Floats, Ints
from skytwin_core.utils.jit import jit
from skytwin_scene.splats.store import SplatStore

_SEEN_COVER = 0.05
_BLURS_IN_TOLERANCE = 2.8
"""An opaque sheet's cover has fallen to `_SEEN_COVER` at this many blurs from it."""
_REACH_SIGMAS = 3.5
_STRETCH = 64
"""How many points look for their chunks together."""


def cover_at(
    store: SplatStore, points_m: Floats, blur_m: float, enough: float = math.inf
) -> Floats:
    """Return the splats' optical depth through a Gaussian ball at each of (n, 3) points.

    On a sheet it is the sum of opacity times area, for each unit of area: about 3 if it is opaque.
    Counting stops at `enough`. It is quickest when the points come in runs of neighbours.
    """
    splats, groups, chunks = store.splats, store.groups, store.chunks
    points_m = np.array(points_m, np.float64, order="C")
    firsts, covers = np.arange(0, len(points_m), _STRETCH), np.zeros(len(points_m))
    _add_covers(
        points_m,
        (np.minimum.reduceat(points_m, firsts), np.maximum.reduceat(points_m, firsts)),
        float(blur_m),
        float(enough),
        (groups.starts, groups.boxes_m, chunks.starts, chunks.boxes_m),
        (splats.centres_m, splats.sigmas_m, splats.wxyz, splats.opacities),
        covers,
    )
    return covers


def is_visible(store: SplatStore, points_m: Floats, within_m: float) -> Bools:
    """Return whether anything can be seen within about this distance of each point."""
    return cover_at(store, points_m, within_m / _BLURS_IN_TOLERANCE, _SEEN_COVER) >= _SEEN_COVER


_Shapes = tuple[Floats, Floats, Floats, Floats]


@jit(_nrt=False)
def _add_covers(
    points_m: Floats,
    stretch_corners_m: tuple[Floats, Floats],
    blur_m: float,
    enough: float,
    runs: tuple[Ints, Floats, Ints, Floats],
    shapes: _Shapes,
    covers: Floats,
) -> None:
    group_starts, group_boxes_m, chunk_starts, chunk_boxes_m = runs
    lows_m, highs_m = stretch_corners_m
    for first in range(0, len(points_m), _STRETCH):
        last = min(first + _STRETCH, len(points_m))
        low_m, high_m = lows_m[first // _STRETCH], highs_m[first // _STRETCH]
        for group in range(len(group_boxes_m)):
            if not _reaches(group_boxes_m[group], low_m, high_m, blur_m):
                continue
            for chunk in range(group_starts[group], group_starts[group + 1]):
                box_m = chunk_boxes_m[chunk]
                start = chunk_starts[chunk]
                stop = chunk_starts[chunk + 1]
                if not _reaches(box_m, low_m, high_m, blur_m):
                    continue
                for n in range(first, last):
                    if covers[n] < enough and _reaches(box_m, points_m[n], points_m[n], blur_m):
                        covers[n] += _sum(shapes, start, stop, box_m[6], points_m[n], blur_m)


@jit(_nrt=False)
def _reaches(box_m: Floats, low_m: Floats, high_m: Floats, blur_m: float) -> bool:
    squared_m2 = 0.0
    for k in range(3):
        squared_m2 += max(box_m[k] - high_m[k], low_m[k] - box_m[3 + k], 0.0) ** 2
    return bool(squared_m2 <= _REACH_SIGMAS**2 * (box_m[6] ** 2 + blur_m**2))


@jit(_nrt=False)
def _sum(
    shapes: _Shapes, start: int, stop: int, widest_m: float, point_m: Floats, blur_m: float
) -> float:
    """Return one chunk's optical depth at a point.

    Blurring a Gaussian only widens it along its own axes, so each term is exact.
    """
    centres_m, sigmas_m, wxyz, opacities = shapes
    total, blur_m2 = 0.0, blur_m**2
    reach_m2 = _REACH_SIGMAS**2 * (widest_m**2 + blur_m2)
    for n in range(start, stop):
        u, v = point_m[0] - centres_m[n, 0], point_m[1] - centres_m[n, 1]
        t = point_m[2] - centres_m[n, 2]
        if u * u + v * v + t * t > reach_m2:
            continue
        # The offset, turned back into the splat's axes.
        w, x, y, z = wxyz[n, 0], wxyz[n, 1], wxyz[n, 2], wxyz[n, 3]
        p, q, r = 2 * (v * z - t * y), 2 * (t * x - u * z), 2 * (u * y - v * x)
        u, v, t = u + w * p + q * z - r * y, v + w * q + r * x - p * z, t + w * r + p * y - q * x
        a, b, c = 1.0 * sigmas_m[n, 0], 1.0 * sigmas_m[n, 1], 1.0 * sigmas_m[n, 2]
        aa, bb, cc = a * a + blur_m2, b * b + blur_m2, c * c + blur_m2
        fall = math.exp(-0.5 * (u * u / aa + v * v / bb + t * t / cc))
        total += opacities[n] * max(a * b, b * c, c * a) * blur_m / math.sqrt(aa * bb * cc) * fall
    return total
