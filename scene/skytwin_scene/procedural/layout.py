"""The map: where the river, the roads and the open spaces lie. x is east and y is north."""

from dataclasses import dataclass

import numpy as np

from skytwin_core.utils.arrays import Floats
from skytwin_scene.procedural.plan import circle, curve, rectangle, spaced

TOWN_REACH_M = 200
"""The detailed area runs this far from the origin each way."""
COUNTRY_REACH_M = 640
"""Trees and the collision mesh end here."""
HORIZON_M = 3200

WATER_Z_M = -1.5
WATER_HALF_WIDTH_M = 10.0
VALLEY_HALF_WIDTH_M = 14.0
PAVEMENT_M = 2.5


def river_y_m(x_m: float | Floats) -> Floats:
    return np.asarray(-90 + 14 * np.sin(x_m / 65) + 60 * np.sin(x_m / 420) ** 3)


def ground_z_m(x_m: float | Floats, y_m: float | Floats) -> Floats:
    """Return the ground's height, which is zero except at the river and its banks."""
    from_river_m = abs(y_m - river_y_m(x_m))
    bank_m = [WATER_HALF_WIDTH_M, VALLEY_HALF_WIDTH_M]
    return np.asarray(np.interp(from_river_m, bank_m, [WATER_Z_M, 0]))


@dataclass(frozen=True, eq=False)
class Road:
    name: str
    line_m: Floats
    width_m: float
    parking: bool = False


def _straight(*points_m: tuple[float, float]) -> Floats:
    return spaced(np.array(points_m), 5)


HIGH_STREET = Road("high street", _straight((-195, 20), (195, 20)), 11, parking=True)
BRIDGE_ROAD = Road("bridge road", _straight((0, -195), (0, 195)), 8)
NORTH_STREET = Road("north street", _straight((-195, 90), (75, 90)), 7)
RIVER_LANE = Road("river lane", _straight((-75, -35), (75, -35)), 7)
CHURCH_STREET = Road("church street", _straight((-75, -35), (-75, 90)), 7)
EAST_STREET = Road("east street", _straight((75, -35), (75, 90)), 7)
_CRESCENT_M = curve(
    (-75, 90), (-75, 110), (-68, 138), (-42, 158), (0, 164),
    (42, 158), (68, 138), (75, 110), (75, 90),
)  # fmt: skip
CRESCENT = Road("crescent", _CRESCENT_M, 6)
ROADS = HIGH_STREET, BRIDGE_ROAD, NORTH_STREET, RIVER_LANE, CHURCH_STREET, EAST_STREET, CRESCENT
JUNCTIONS_M = np.array([(x, y) for x in (-75, 0, 75) for y in (-35, 20, 90)] + [(0, 164)])
COUNTRY_LANES = (
    curve((195, 20), (260, 22), (380, 60), (600, 190), (1000, 300), (2000, 700)),
    curve((-195, 20), (-260, 20), (-400, 10), (-620, 90), (-1000, 160), (-2000, 100)),
    curve((0, 195), (0, 260), (-30, 400), (40, 640), (-60, 1100), (100, 2000)),
    curve((0, -195), (0, -260), (40, -400), (150, -620), (180, -1100), (500, -2000)),
    curve((-195, 90), (-225, 88), (-252, 62), (-260, 20)),
)

COMMON = curve(
    (-210, -206), (-60, -226), (90, -208), (208, -208), (228, -60), (212, 70), (206, 206),
    (70, 232), (-70, 210), (-208, 204), (-226, 60), (-210, -80), (-210, -206),
)  # fmt: skip
"""The grassland on which the town stands."""
MARKET_SQUARE = rectangle(-52, 26, -4, 62)
PARK = rectangle(10, -195, 120, -106)
POND = curve(
    (48, -160), (56, -175), (80, -180), (104, -170), (106, -150),
    (88, -143), (72, -149), (55, -147), (48, -160),
)  # fmt: skip
SPORTS_GROUND = rectangle(-196, 118, -104, 192)
WATER_TOWER_GREEN = circle((140, 135), 40)
WHEAT_FIELD = rectangle(-196, -196, -88, -124)
LAVENDER_FIELD = rectangle(-196, -78, -116, -14)
VEGETABLE_FIELD = rectangle(128, -196, 196, -104)
ORCHARD = rectangle(-78, -196, -10, -168)
FARMYARD = rectangle(-78, -162, -12, -124)
FOOTBRIDGE_X_M = 60.0
