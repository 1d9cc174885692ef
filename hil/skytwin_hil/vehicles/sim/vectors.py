"""Vectors and quaternions as tuples, which numba compiles quickly and never allocates."""

import math

from skytwin_core.utils.arrays import Floats, Vec3
from skytwin_core.utils.jit import jit

Vec4 = tuple[float, float, float, float]

ZERO = (0.0, 0.0, 0.0)
UP = (0.0, 0.0, 1.0)


def vec4(values: Floats) -> Vec4:
    a, b, c, d = values.tolist()
    return a, b, c, d


@jit()
def plus(a: Vec3, k: float, b: Vec3) -> Vec3:
    """Return a + k b."""
    return a[0] + k * b[0], a[1] + k * b[1], a[2] + k * b[2]


@jit()
def plus4(a: Vec4, k: float, b: Vec4) -> Vec4:
    return a[0] + k * b[0], a[1] + k * b[1], a[2] + k * b[2], a[3] + k * b[3]


@jit()
def minus(a: Vec3, b: Vec3) -> Vec3:
    return a[0] - b[0], a[1] - b[1], a[2] - b[2]


@jit()
def times(k: float, a: Vec3) -> Vec3:
    return k * a[0], k * a[1], k * a[2]


@jit()
def each_times(a: Vec3, b: Vec3) -> Vec3:
    return a[0] * b[0], a[1] * b[1], a[2] * b[2]


@jit()
def dot(a: Vec3, b: Vec3) -> float:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@jit()
def norm(a: Vec3) -> float:
    return math.sqrt(dot(a, a))


@jit()
def cross(a: Vec3, b: Vec3) -> Vec3:
    return a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]


@jit()
def clip(value: float, low: float, high: float) -> float:
    return min(max(value, low), high)


@jit()
def no_longer_than(a: Vec3, most: float) -> Vec3:
    length = norm(a)
    return a if length <= most else times(most / length, a)


@jit()
def to_scene(wxyz: Vec4, body: Vec3) -> Vec3:
    axis = wxyz[1], wxyz[2], wxyz[3]
    twice = times(2.0, cross(axis, body))
    return plus(plus(body, wxyz[0], twice), 1.0, cross(axis, twice))


@jit()
def to_body(wxyz: Vec4, scene: Vec3) -> Vec3:
    return to_scene((-wxyz[0], wxyz[1], wxyz[2], wxyz[3]), scene)


@jit()
def turned(wxyz: Vec4, turn_body_rad: Vec3) -> Vec4:
    """Return the attitude after a small turn about the body's own axes."""
    w, x, y, z = wxyz
    a, b, c = times(0.5, turn_body_rad)
    change = (
        -x * a - y * b - z * c,
        w * a + y * c - z * b,
        w * b + z * a - x * c,
        w * c + x * b - y * a,
    )
    w, x, y, z = plus4(wxyz, 1.0, change)
    length = math.sqrt(w * w + x * x + y * y + z * z)
    return w / length, x / length, y / length, z / length
