"""Lines as short SVG paths, in whole units of their drawing, and round lengths to measure by."""

import math

import numpy as np
import shapely

from skytwin_core.geometry.polyline import runs_of
from skytwin_core.utils.arrays import Bools, Floats

_MOST_POINTS = 400
_PART_POINTS = 1000
_FARTHEST = 1e6
"""Browsers draw nothing reliably beyond this."""


def path(points: Floats, drawn: Bools | None = None, tolerance: float = 0.8) -> str:
    """Return an SVG path through (n, 2) points, with only the corners that would show.

    `drawn` says which of the n - 1 moves are drawn.
    """
    known = np.isfinite(points[:, 0]) & np.isfinite(points[:, 1])
    moves = known[:-1] & known[1:] & (True if drawn is None else drawn)
    spans = runs_of(moves)
    points = points.clip(-_FARTHEST, _FARTHEST)
    pieces = [points[first : last + 1] for first, last in spans]
    if len(pieces) > _MOST_POINTS:
        pieces = sorted(pieces, key=len)[-_MOST_POINTS:]
    lines = [_line_through(piece, tolerance) for piece in pieces]
    while True:
        thin = shapely.simplify(lines, tolerance, preserve_topology=False)
        if shapely.get_num_coordinates(thin).sum() <= _MOST_POINTS + 2 * len(lines):
            return "".join(_relative(shapely.get_coordinates(line)) for line in thin)
        tolerance *= 1.5


def round_down(length: float) -> float:
    """Round a length down to 1, 2 or 5 times a power of ten."""
    power = 10.0 ** math.floor(math.log10(length))
    return max(step * power for step in (1, 2, 5) if step == 1 or step * power <= length)


def _line_through(points: Floats, tolerance: float) -> shapely.LineString:
    """Return a line. A long one is thinned in parts, as the time grows with its laps squared."""
    if len(points) > _PART_POINTS:
        starts = range(0, len(points) - 1, _PART_POINTS)
        parts = [shapely.LineString(points[first : first + _PART_POINTS + 1]) for first in starts]
        points = shapely.get_coordinates(
            shapely.simplify(parts, tolerance, preserve_topology=False)
        )
    return shapely.LineString(points)


def _relative(points: Floats) -> str:
    whole = np.rint(points).astype(int)
    moves = " ".join(map(str, np.diff(whole, axis=0).ravel())).replace(" -", "-")
    return f"M{whole[0, 0]} {whole[0, 1]}l{moves}" if moves else ""
