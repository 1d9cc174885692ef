"""The parts of a flight in which it gets somewhere: legs, climbs and laps."""

import math
from dataclasses import replace

import numpy as np

from skytwin_core.utils.arrays import Floats
from skytwin_core.utils.jit import jit
from skytwin_replay.analysis.alignment import ROW
from skytwin_replay.analysis.task_reading.motion.manoeuvre import Manoeuvre
from skytwin_replay.analysis.task_reading.motion.samples import FlightSamples

_MOST_POINTS = 100
_LEG_COST, _LAP_COST = 1.5, 2.5
"""What one more manoeuvre must save, in squared tolerances of misfit."""
_WIDEST_LAP = 30.0
"""In tolerances. A wider bend is a leg."""


def find_moves(
    samples: FlightSamples, strides: Floats, first: int, last: int, tolerance_m: float
) -> list[Manoeuvre]:
    """Split the flight between two samples into legs, climbs and laps."""
    if last <= first:
        return []
    inside = strides[slice(*strides[:, ROW].searchsorted([first, last + 1e-9]))]
    inside = inside[:: len(inside) // _MOST_POINTS + 1]
    if len(inside) < 3:
        return [_straight(samples, first, last)]
    rows = [first, *inside[1:-1, ROW].round().astype(int).tolist(), last]
    origin_m, moves = inside[0, :3], []
    for start, end, x_m, y_m, radius_m in _partition(
        inside[:, :3] - origin_m, tolerance_m
    ).tolist():
        a, b = rows[int(start)], rows[int(end)]
        centre_m = complex(x_m + origin_m[0], y_m + origin_m[1])
        moves.append(
            _lap(samples, a, b, centre_m, radius_m) if radius_m else _straight(samples, a, b)
        )
    return _with_laps_joined(moves)


def _straight(samples: FlightSamples, first: int, last: int) -> Manoeuvre:
    east_m, north_m, up_m = (samples.positions_m[last] - samples.positions_m[first]).tolist()
    return Manoeuvre("climb" if abs(up_m) > math.hypot(east_m, north_m) else "leg", first, last)


def _lap(
    samples: FlightSamples, first: int, last: int, centre_m: complex, radius_m: float
) -> Manoeuvre:
    spokes_m = samples.points_m[first : last + 1] - centre_m
    swept_rad = float(np.angle(spokes_m[1:] * spokes_m[:-1].conj()).sum())
    return Manoeuvre("lap", first, last, centre_m, radius_m, swept_rad)


def _with_laps_joined(moves: list[Manoeuvre]) -> list[Manoeuvre]:
    """Join the arcs of a spiral or of an untidy circle, which share a sense and nearly a centre."""
    joined = moves[:1]
    for move in moves[1:]:
        before = joined[-1]
        apart_m, swept_rad = abs(move.centre_m - before.centre_m), move.swept_rad + before.swept_rad
        if move.swept_rad * before.swept_rad <= 0 or apart_m > 0.5 * before.radius_m:
            joined.append(move)
            continue
        share = move.swept_rad / swept_rad
        centre_m = before.centre_m + share * (move.centre_m - before.centre_m)
        radius_m = before.radius_m + share * (move.radius_m - before.radius_m)
        joined[-1] = replace(
            before, last=move.last, centre_m=centre_m, radius_m=radius_m, swept_rad=swept_rad
        )
    return joined


@jit()
def _partition(points_m: Floats, tolerance_m: float) -> Floats:
    """Cut evenly spaced points into the lines and arcs that fit best, by dynamic programming.

    A row of the result has a part's first and last point, and an arc's centre and radius.
    """
    count, sums = len(points_m), _running_sums(points_m)
    totals, parts, span = np.full(count, np.inf), np.zeros((count, 5)), np.empty(sums.shape[1])
    totals[0] = 0.0
    for end in range(1, count):
        for start in range(end):
            for k in range(len(span)):
                span[k] = sums[end + 1, k] - sums[start, k]
            across_m2, up_m2 = _line_misfit(span)
            total = totals[start] + up_m2 / tolerance_m**2
            cost, x_m, y_m, radius_m = _LEG_COST + across_m2 / tolerance_m**2, 0.0, 0.0, 0.0
            if cost > _LAP_COST and total + _LAP_COST < totals[end]:
                arc = _arc(span, points_m[start], points_m[end], tolerance_m)
                if _LAP_COST + arc[0] / tolerance_m**2 < cost:
                    cost, x_m, y_m, radius_m = _LAP_COST + arc[0] / tolerance_m**2, *arc[1:]
            if total + cost < totals[end]:
                totals[end] = total + cost
                parts[end, 0], parts[end, 1] = start, end
                parts[end, 2], parts[end, 3], parts[end, 4] = x_m, y_m, radius_m
    chosen, end = np.zeros(count, dtype=np.bool_), count - 1
    while end > 0:
        chosen[end], end = True, int(parts[end, 0])
    return parts[chosen]


@jit()
def _running_sums(points_m: Floats) -> Floats:
    """Sum up what the fits need, so that any span costs one subtraction. q is x² + y²."""
    sums = np.zeros((len(points_m) + 1, 16))
    for i in range(len(points_m)):
        x, y, z = points_m[i, 0], points_m[i, 1], points_m[i, 2]
        q, before = x * x + y * y, points_m[max(i - 1, 0)]
        leg = math.hypot(x - before[0], y - before[1])
        line = (1.0, float(i), x, y, z, i * x, i * y, i * z, z * z)
        circle = (x * x, y * y, x * y, q * x, q * y, q * q, leg)
        for k, term in enumerate(line + circle):
            sums[i + 1, k] = sums[i, k] + term
    return sums


@jit()
def _line_misfit(span: Floats) -> tuple[float, float]:
    """Return the summed squared distances from a line flown evenly: across, and in height."""
    n, i, x, y, z = span[0], span[1], span[2], span[3], span[4]
    spread = n * (n * n - 1) / 12
    ix, iy, iz = span[5] - i * x / n, span[6] - i * y / n, span[7] - i * z / n
    across_m2 = span[9] + span[10] - (x * x + y * y) / n - (ix * ix + iy * iy) / spread
    return across_m2, span[8] - z * z / n - iz * iz / spread


@jit()
def _arc(
    span: Floats, start_m: Floats, end_m: Floats, tolerance_m: float
) -> tuple[float, float, float, float]:
    """Return the misfit, centre and radius of Kåsa's circle. What is no lap misfits infinitely."""
    n, x, y, q = span[0], span[2], span[3], span[9] + span[10]
    xx, yy, xy = span[9] - x * x / n, span[10] - y * y / n, span[11] - x * y / n
    qx, qy, qq = span[12] - q * x / n, span[13] - q * y / n, span[14] - q * q / n
    determinant = 2 * (xx * yy - xy * xy)
    if n < 5 or determinant < 1e-6:
        return np.inf, 0.0, 0.0, 0.0
    x_m, y_m = (qx * yy - qy * xy) / determinant, (qy * xx - qx * xy) / determinant
    radius_m = math.sqrt(max(x_m * x_m + y_m * y_m + (q - 2 * x_m * x - 2 * y_m * y) / n, 1e-9))
    swept_rad = span[15] * (n - 1) / n / radius_m
    # Going out and back along one arc fits its circle too, but does not end where a lap would.
    chord_m = math.hypot(end_m[0] - start_m[0], end_m[1] - start_m[1])
    goes_round = abs(chord_m - 2 * radius_m * abs(math.sin(swept_rad / 2))) < 0.4 * radius_m
    if not (goes_round and swept_rad > math.pi / 2 and 1 < radius_m / tolerance_m < _WIDEST_LAP):
        return np.inf, 0.0, 0.0, 0.0
    return (qq - 2 * x_m * qx - 2 * y_m * qy) / (4 * radius_m**2), x_m, y_m, radius_m
