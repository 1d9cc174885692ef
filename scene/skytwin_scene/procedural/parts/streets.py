"""Roads, with their pavements, markings, lamps and cars."""

import numpy as np

from skytwin_core.utils.arrays import Bools, Floats
from skytwin_scene.procedural import layout, palette
from skytwin_scene.procedural.layout import Road
from skytwin_scene.procedural.model import TownModel
from skytwin_scene.procedural.parts import vehicles
from skytwin_scene.procedural.plan import beside, centred, circle, headings_deg, spaced

_LANE_WIDTH_M = 7.0
_MARKING_M = 0.26
_CROSSING_FROM_JUNCTION_M = 9.5
_JUNCTION_RADIUS_M = 14.0
_PARKING_BAY_M = 6.0
_LAMP_SPACING_M = 28.0
_LAMP_HEIGHT_M = 6.0


def add_streets(model: TownModel) -> None:
    plan = model.plan
    for line_m in layout.COUNTRY_LANES:
        plan.stroke(line_m, _LANE_WIDTH_M + 4, palette.MEADOW)
    for extra_m, colour in ((2 * layout.PAVEMENT_M, palette.PAVEMENT), (0, palette.ASPHALT)):
        for road in layout.ROADS:
            plan.stroke(road.line_m, road.width_m + extra_m, colour)
        for junction_m in layout.JUNCTIONS_M:
            plan.pave(circle(junction_m, (_LANE_WIDTH_M + extra_m) / 2), colour)
    for line_m in layout.COUNTRY_LANES:
        plan.stroke(line_m, _LANE_WIDTH_M, palette.ASPHALT)
    for road in layout.ROADS:
        model.outline(road.name, "road", road.line_m)
        _centre_line(model, road)
        _lamps(model, road)
        _cars(model, road)
    for junction_m in ((0, 20), (-75, 20), (75, 20), (0, 90)):
        for road in layout.ROADS:
            _crossings(model, road, np.array(junction_m))


def _open_road(points_m: Floats) -> Bools:
    """Return which points are away from the junctions and the bridge."""
    to_junction_m = np.linalg.norm(points_m[:, None] - layout.JUNCTIONS_M, axis=-1).min(axis=1)
    to_river_m = abs(points_m[:, 1] - layout.river_y_m(points_m[:, 0]))
    return np.asarray((to_junction_m > _JUNCTION_RADIUS_M) & (to_river_m > 22))


def _stations(road: Road, step_m: float, left_m: float) -> list[tuple[Floats, float]]:
    """Return places and headings along the open road."""
    line_m = spaced(road.line_m, step_m)
    open_road = _open_road(line_m)
    return list(
        zip(beside(line_m, left_m)[open_road], headings_deg(line_m)[open_road], strict=True)
    )


def _centre_line(model: TownModel, road: Road) -> None:
    for xy_m, heading_deg in _stations(road, 6, 0):
        model.plan.tint(
            model.site(xy_m, heading_deg).on_plan(centred(3, _MARKING_M)), palette.WHITE
        )


def _crossings(model: TownModel, road: Road, junction_m: Floats) -> None:
    """Paint a zebra crossing on each arm that this road gives to the junction."""
    line_m = spaced(road.line_m, 0.5)
    there = abs(np.linalg.norm(line_m - junction_m, axis=1) - _CROSSING_FROM_JUNCTION_M) < 0.2
    for xy_m, heading_deg in zip(line_m[there], headings_deg(line_m)[there], strict=True):
        site = model.site(xy_m, heading_deg)
        for left_m in np.arange(1 - road.width_m / 2, road.width_m / 2 - 0.5, 1.5).tolist():
            model.plan.tint(site.on_plan(centred(3, 0.6, (0, left_m))), palette.WHITE)


def _lamps(model: TownModel, road: Road) -> None:
    for xy_m, heading_deg in _stations(road, _LAMP_SPACING_M, road.width_m / 2 + 0.6):
        site, top_m = model.site(xy_m, heading_deg), (0.0, 0.0, _LAMP_HEIGHT_M)
        site.beam((0, 0, 0), top_m, 0.2, palette.SLATE)
        site.beam(top_m, (0, -1.3, _LAMP_HEIGHT_M), 0.3, palette.STEEL)


def _cars(model: TownModel, road: Road) -> None:
    share = 0.36 if road.parking else 0.06
    for side, turn_deg in ((-1, 0), (1, 180)):
        for xy_m, heading_deg in _stations(road, _PARKING_BAY_M, side * (road.width_m / 2 - 1.2)):
            if model.rng.random() < share:
                vehicles.car(model.site(xy_m, heading_deg + turn_deg), model.pick(palette.CARS))
