"""The numbers by which MAVLink names a mission's commands and frames."""

WAYPOINT = 16
LOITER_UNLIM = 17
LOITER_TURNS = 18
LOITER_TIME = 19
RETURN_TO_LAUNCH = 20
LAND = 21
TAKEOFF = 22
LOITER_TO_ALT = 31
SPLINE_WAYPOINT = 82
VTOL_TAKEOFF = 84
VTOL_LAND = 85
DELAY = 93
NAV_LAST = 95
"""Commands above this one do not move the aircraft."""
DO_JUMP = 177
DO_JUMP_TAG = 601

ABOVE_SEA = (0, 5)
ABOVE_HOME = (3, 6)
ABOVE_TERRAIN = (10, 11)
ON_EARTH = (*ABOVE_SEA, *ABOVE_HOME, *ABOVE_TERRAIN)


def is_position(latitude_deg: float, longitude_deg: float) -> bool:
    """Return whether an item gives a place. Zeros or NaN mean wherever the aircraft is."""
    return (
        abs(latitude_deg) <= 90 and abs(longitude_deg) <= 180 and any((latitude_deg, longitude_deg))
    )
