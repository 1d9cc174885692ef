"""Dynamic time warping, plain and soft.

Both sweep the table by anti-diagonals. Cells on one do not depend on each other, so the compiler
vectorises them. With the second sequence reversed, every array is read forwards.

Cost only grows along a path. So once the cell at an end of a diagonal costs more than some whole
path does, the rest of its row or column is left out.
"""

import math

import numpy as np

from skytwin_core.utils.arrays import Floats, Ints
from skytwin_core.utils.jit import jit

_FAR = 1e15
_ROUNDER = 1.5 * 2.0**52
"""Adding this to a float rounds it to an integer, and leaves that integer in its low bits."""
_ROUNDER_BITS = int(np.float64(_ROUNDER).view(np.int64))
_NO_WEIGHT = -(2**61)
_LOG2_BRANCHING = math.log2(1 + math.sqrt(2))
"""The number of paths grows by at most this many bits a diagonal."""
_NEGLIGIBLE_BITS = 80
_EXP2_SERIES = tuple(math.log(2) ** k / math.factorial(k) for k in range(10, -1, -1))
"""2^x to 3e-13 for |x| ≤ 0.5."""


def dtw(first_m: Floats, second_m: Floats) -> float:
    """Return the least sum of distances over all in-order pairings of two (n, 3) sequences."""
    return _dtw(*_sweep_order(first_m, second_m))


def soft_dtw(first: Floats, second: Floats, angle_weight: float, gamma: float) -> float:
    """Return the soft-DTW of finite (n, 4) rows: a position, and an angle within [-π, π]."""
    return _soft_dtw(*_sweep_order(first, second), angle_weight, gamma)


def _sweep_order(first: Floats, second: Floats) -> tuple[Floats, Floats]:
    return np.array(first.T, np.float64, order="C"), np.array(second[::-1].T, np.float64, order="C")


@jit()
def _lockstep_cost(a: Floats, b: Floats) -> float:
    """Return the cost of going through both sequences evenly. The best path costs no more."""
    n, m = a.shape[1], b.shape[1]
    total, steps = 0.0, max(n, m)
    for step in range(steps):
        i, j = step * n // steps, m - 1 - step * m // steps
        x, y, z = a[0, i] - b[0, j], a[1, i] - b[1, j], a[2, i] - b[2, j]
        total += math.sqrt(x * x + y * y + z * z)
    return total * (1 + 1e-9)


@jit(fastmath=True)
def _dtw(a: Floats, b: Floats) -> float:
    n, m = a.shape[1], b.shape[1]
    older, old, new = np.full(n + 2, _FAR), np.full(n + 2, _FAR), np.full(n + 2, _FAR)
    older[0] = 0.0
    most, first_row, first_column = _lockstep_cost(a, b), 0, 0
    for diagonal in range(n + m - 1):
        low, high = max(first_row, diagonal - m + 1), min(n, diagonal - first_column + 1)
        start = m - 1 - diagonal + low
        ax, ay, az = a[0, low:], a[1, low:], a[2, low:]
        bx, by, bz = b[0, start:], b[1, start:], b[2, start:]
        corner, sides, out = older[low:], old[low:], new[low + 1 :]
        for k in range(high - low):
            out[k] = math.sqrt((ax[k] - bx[k]) ** 2 + (ay[k] - by[k]) ** 2 + (az[k] - bz[k]) ** 2)
        for k in range(high - low):  # As one loop, these two are not vectorised.
            out[k] += min(corner[k], min(sides[k], sides[k + 1]))
        new[low] = new[high + 1] = _FAR
        if new[low + 1] > most:
            first_row = low + 1
        if new[high] > most:
            first_column = diagonal - high + 2
        older, old, new = old, new, older
    return float(old[n])


@jit(fastmath={"contract", "nnan", "ninf", "nsz"})
def _soft_dtw(a: Floats, b: Floats, angle_weight: float, gamma: float) -> float:
    """Return soft-DTW: -γ·ln of the sum, over all paths, of their products of exp(-cost/γ).

    Summing those weights directly takes one exponential a cell, where the usual form takes three
    and a logarithm. They underflow at once, so each is held as a mantissa and a 64-bit exponent.
    """
    n, m = a.shape[1], b.shape[1]
    mantissas, exponents = np.ones((3, n + 2)), np.full((3, n + 2), _NO_WEIGHT)
    exponents[0, 0] = 0
    log2_weights, scale = np.empty(n), -1 / (gamma * math.log(2))
    most = _lockstep_cost(a, b) + max(n, m) * angle_weight * math.pi
    first_row = first_column = 0
    older, old, new = 0, 1, 2
    for diagonal in range(n + m - 1):
        low, high = max(first_row, diagonal - m + 1), min(n, diagonal - first_column + 1)
        cells = log2_weights[: high - low]
        _costs(cells, a, low, b, m - 1 - diagonal + low, angle_weight, scale)
        _add_paths(
            cells,
            (mantissas[older, low:], exponents[older, low:]),
            (mantissas[old, low:], exponents[old, low:]),
            (mantissas[new, low + 1 :], exponents[new, low + 1 :]),
        )
        exponents[new, low] = exponents[new, high + 1] = _NO_WEIGHT
        # Below this, all the paths on from a cell weigh nothing beside the lockstep path.
        least = scale * most - _LOG2_BRANCHING * (n + m - diagonal) - _NEGLIGIBLE_BITS
        if exponents[new, low + 1] < least:
            first_row = low + 1
        if exponents[new, high] < least:
            first_column = diagonal - high + 2
        older, old, new = old, new, older
    return float(-gamma * (math.log(mantissas[old, n]) + exponents[old, n] * math.log(2)))


@jit(fastmath=True)
def _costs(out: Floats, a: Floats, i: int, b: Floats, j: int, weight: float, scale: float) -> None:
    ax, ay, az, aa = a[0, i:], a[1, i:], a[2, i:], a[3, i:]
    bx, by, bz, ba = b[0, j:], b[1, j:], b[2, j:], b[3, j:]
    for k in range(len(out)):
        turn = abs(aa[k] - ba[k])
        turn = weight * min(turn, 2 * math.pi - turn)
        squared = (ax[k] - bx[k]) ** 2 + (ay[k] - by[k]) ** 2 + (az[k] - bz[k]) ** 2 + turn**2
        out[k] = max(scale * math.sqrt(squared), -1e12)


@jit(fastmath={"contract", "nnan", "ninf", "nsz"})
def _add_paths(
    log2_weights: Floats,
    corner: tuple[Floats, Ints],
    sides: tuple[Floats, Ints],
    out: tuple[Floats, Ints],
) -> None:
    """Write each cell's weight times the sum of its three predecessors into `out`."""
    (corner_m, corner_e), (side_m, side_e), (out_m, out_e) = corner, sides, out
    for k in range(len(log2_weights)):
        top = max(corner_e[k], max(side_e[k], side_e[k + 1]))
        total = corner_m[k] * _power_of_two(corner_e[k] - top)
        total += side_m[k] * _power_of_two(side_e[k] - top)
        total += side_m[k + 1] * _power_of_two(side_e[k + 1] - top)
        rounded = log2_weights[k] + _ROUNDER
        bits = np.float64(total * _exp2(log2_weights[k] - (rounded - _ROUNDER))).view(np.int64)
        carry = (bits >> 52) - 1023
        out_m[k] = np.int64(bits - (carry << 52)).view(np.float64)
        out_e[k] = top + carry + (np.float64(rounded).view(np.int64) - _ROUNDER_BITS)


@jit()
def _power_of_two(exponent: int) -> float:
    return float(np.int64((max(exponent, -200) + 1023) << 52).view(np.float64))


@jit(fastmath=True)
def _exp2(x: float) -> float:
    value = 0.0
    for coefficient in _EXP2_SERIES:
        value = value * x + coefficient
    return value
