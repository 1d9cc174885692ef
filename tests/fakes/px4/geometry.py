"""Vectors, quaternions (w, x, y, z) and PX4's sphere, on plain tuples."""

import math

GRAVITY_M_S2 = 9.80665
EARTH_RADIUS_M = 6_371_000.0
ZERO = (0.0, 0.0, 0.0)
DOWN = (0.0, 0.0, 1.0)
UNSET = (math.nan, math.nan, math.nan)


def clip(value, low, high):
    return min(max(value, low), high)


def wrapped(angle_rad):
    return math.remainder(angle_rad, math.tau)


def plus(a, b, scale=1.0):
    return a[0] + scale * b[0], a[1] + scale * b[1], a[2] + scale * b[2]


def minus(a, b):
    return plus(a, b, -1.0)


def scaled(a, scale):
    return a[0] * scale, a[1] * scale, a[2] * scale


def dot(a, b):
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


def cross(a, b):
    return a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]


def shortened(x, y, longest):
    length = math.hypot(x, y)
    return (x * longest / length, y * longest / length) if length > longest else (x, y)


def product(p, q):
    a, b, c, d = p
    w, x, y, z = q
    return (
        a * w - b * x - c * y - d * z,
        a * x + b * w + c * z - d * y,
        a * y - b * z + c * w + d * x,
        a * z + b * y - c * x + d * w,
    )


def turn(rotation_rad):
    """The quaternion of a rotation vector."""
    angle_rad = math.hypot(*rotation_rad)
    scale = math.sin(angle_rad / 2) / angle_rad if angle_rad else 0.0
    return math.cos(angle_rad / 2), *scaled(rotation_rad, scale)


def to_world(wxyz, vector):
    axis = wxyz[1:]
    return plus(vector, cross(axis, plus(cross(axis, vector), vector, wxyz[0])), 2.0)


def to_body(wxyz, vector):
    return to_world((-wxyz[0], *wxyz[1:]), vector)


def attitude(roll_rad, pitch_rad, yaw_rad):
    tilt = product(turn((0, pitch_rad, 0)), turn((roll_rad, 0, 0)))
    return product(turn((0, 0, yaw_rad)), tilt)


def angles(wxyz):
    """Roll, pitch and yaw."""
    w, x, y, z = wxyz
    return (
        math.atan2(2 * (w * x + y * z), 1 - 2 * (x * x + y * y)),
        math.asin(clip(2 * (w * y - x * z), -1, 1)),
        math.atan2(2 * (w * z + x * y), 1 - 2 * (y * y + z * z)),
    )


def leaning(force, yaw_rad):
    """The attitude whose top points along a force, given as forward, right and down when level."""
    forward, right, down = force
    roll_rad = math.atan2(right, math.hypot(forward, down))
    return attitude(roll_rad, math.atan2(-forward, -down), yaw_rad)


def local(origin, place):
    """Azimuthal equidistant. Places are latitude and longitude in degrees, and height."""
    north, east, up = _axes(origin)
    radial = _axes(place)[2]
    x, y, z = (dot(axis, radial) for axis in (north, east, up))
    sine = math.hypot(x, y)
    scale_m = EARTH_RADIUS_M * (math.atan2(sine, z) / sine if sine else 1.0)
    return x * scale_m, y * scale_m, origin[2] - place[2]


def place_of(origin, position_m):
    north, east, up = _axes(origin)
    arc_rad = math.hypot(*position_m[:2]) / EARTH_RADIUS_M
    scale = (math.sin(arc_rad) / arc_rad if arc_rad else 1.0) / EARTH_RADIUS_M
    level = plus(scaled(north, position_m[0]), east, position_m[1])
    x, y, z = plus(scaled(up, math.cos(arc_rad)), level, scale)
    latitude_rad = math.atan2(z, math.hypot(x, y))
    return math.degrees(latitude_rad), math.degrees(math.atan2(y, x)), origin[2] - position_m[2]


def _axes(place):
    latitude_rad, longitude_rad = math.radians(place[0]), math.radians(place[1])
    east = (-math.sin(longitude_rad), math.cos(longitude_rad), 0.0)
    level = math.cos(latitude_rad)
    up = (level * east[1], -level * east[0], math.sin(latitude_rad))
    return cross(up, east), east, up
