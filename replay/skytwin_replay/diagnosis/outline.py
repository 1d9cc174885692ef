"""The parts of a route that causes are stated in: the way in, the main stage and the way out."""

import math
from dataclasses import dataclass

import numpy as np

from skytwin_replay.polyline import norms_m
from skytwin_replay.task import Route
from skytwin_scene.arrays import Floats, Ints

_STEEP = math.sin(math.radians(15))
_CORNER = math.cos(math.radians(45))


@dataclass(frozen=True, eq=False)
class Outline:
    name: str
    """What to call the main stage in a sentence."""
    first: int
    last: int
    """The rows at which the main stage begins and ends."""
    is_landing: bool
    """The main stage is the first leg, and all that follows is a descent."""
    centre_m: complex
    """As x + iy."""
    radius_m: float
    """The main stage's root-mean-square distance from its centre, seen from above."""
    laps: float
    """How many times the main stage goes round its centre, counter-clockwise. 0 if no loop."""
    is_round: bool
    """A circle or a spiral, which is the same loop wherever it is entered."""


def outline_of(route: Route, tolerance_m: float) -> Outline:
    """By the route's stages, or else by its shape."""
    main = next((stage for stage in route.stages if stage.main), None)
    if main is None:
        first, last = _main_rows(route, tolerance_m)
    else:
        first, last = max(main.first - 1, 0), main.last
    end_m, final_m = route.positions_m[last].tolist(), route.positions_m[-1].tolist()
    is_landing = bool(
        route.along_m[first] <= 1e-3
        and end_m[2] - final_m[2] > max(math.dist(end_m[:2], final_m[:2]), 1e-3)
    )

    centre_m, radius_m, laps, is_round = _from_above(route.positions_m[first : last + 1])
    name = main.name if main else "approach" if is_landing else "loop" if laps else "main leg"
    return Outline(name, first, last, is_landing, centre_m, radius_m, laps, is_round)


def _from_above(positions_m: Floats) -> tuple[complex, float, float, bool]:
    plan_m = positions_m[:, 0] + 1j * positions_m[:, 1]
    legs_m = plan_m[1:] - plan_m[:-1]
    lengths_m, middles_m = np.abs(legs_m), plan_m[:-1] + legs_m / 2
    length_m = float(lengths_m.sum())
    if length_m < 1e-6:
        return complex(plan_m[0]), 0.0, 0.0, False
    centre_m = complex(middles_m @ lengths_m / length_m)
    laps = np.angle((plan_m[1:] - centre_m) * (plan_m[:-1] - centre_m).conj()).sum() / math.tau
    is_loop = is_round = False
    if abs(laps) > 0.85:
        # Each leg's part along its spoke (real) and across it. A loop's all go across the same way.
        parts_m = legs_m * np.exp(-1j * np.angle(middles_m - centre_m))
        is_loop = abs(parts_m.imag.sum()) > 0.8 * np.abs(parts_m.imag).sum()
        is_round = bool(is_loop and np.abs(parts_m.real).sum() < 0.12 * length_m)
    if is_round:  # A spiral's centroid is off its axis, which is where its normals meet.
        along = legs_m / np.maximum(lengths_m, 1e-12)
        centre_m += 2 * ((middles_m - centre_m) * along.conj()).real @ legs_m / length_m
    radius_m = math.sqrt(np.abs(middles_m - centre_m) ** 2 @ lengths_m / length_m)
    return centre_m, radius_m, float(laps * is_loop), is_round


def corners(points_m: Floats) -> Ints:
    """The rows at which a line with no repeated points turns sharply."""
    legs_m = points_m[1:, :3] - points_m[:-1, :3]
    legs = legs_m / np.maximum(norms_m(legs_m), 1e-9)[:, None]
    return np.flatnonzero(np.einsum("ij,ij->i", legs[1:], legs[:-1]) < _CORNER) + 1


def _main_rows(route: Route, tolerance_m: float) -> tuple[int, int]:
    """What lies between the change of level on the way in and the one on the way out."""
    legs_m = np.diff(route.along_m)
    moves = np.flatnonzero(legs_m > 1e-3)
    if len(moves) == 0:
        return 0, len(route) - 1
    steep = np.abs(np.diff(route.positions_m[:, 2]))[moves] > _STEEP * legs_m[moves]
    edges = np.flatnonzero(np.diff(steep, prepend=False, append=False)).reshape(-1, 2)
    slopes = [(int(moves[a]), int(moves[b - 1]) + 1) for a, b in edges]
    z_m = route.positions_m[:, 2]
    slopes = [(a, b) for a, b in slopes if abs(z_m[b] - z_m[a]) > tolerance_m]
    first, last = int(moves[0]), int(moves[-1]) + 1
    if len(slopes) >= 2:
        first, last = slopes[0][1], slopes[-1][0]
    elif slopes and slopes[0][1] == last:
        last = slopes[0][0]
    elif math.dist(route.positions_m[0], route.positions_m[-1]) <= tolerance_m:
        rows = np.append(moves, last)
        sharp = rows[corners(route.positions_m[rows])]
        first, last = (int(sharp[0]), int(sharp[-1])) if len(sharp) == 2 else (first, last)
    return first, last
