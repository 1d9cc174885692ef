"""The two bridges over the river."""

from itertools import pairwise

import numpy as np

from skytwin_core.utils.arrays import Vec3
from skytwin_scene.procedural import layout, paints, palette
from skytwin_scene.procedural.model import BuildingSite, TownModel
from skytwin_scene.procedural.plan import centred

_HALF_SPAN_M = 32.0
_HALF_WIDTH_M = 2.0
_DECK_RISE_M = 7.5
_DECK_DEPTH_M = 0.5
_ARCH_HALF_SPAN_M = 24.0
_ARCH_RISE_M = 15.0
_RAIL_M = 1.1


def add_bridges(model: TownModel) -> None:
    x_m = layout.FOOTBRIDGE_X_M
    _footbridge(model.site((x_m, float(layout.river_y_m(x_m))), 90, cell_m=0.22))
    _road_bridge(model.site((0, float(layout.river_y_m(0))), 90))


def _footbridge(site: BuildingSite) -> None:
    """Add a humped deck hung from two red arches, high enough to fly under."""
    site.model.plan.reserve(site.on_plan(centred(2 * _HALF_SPAN_M + 6, 22)))
    boards = paints.ribbed(paints.mix(palette.TIMBER, palette.SAND, 0.5))
    for near_m, far_m in pairwise(np.linspace(-_HALF_SPAN_M, _HALF_SPAN_M, 17).tolist()):
        corners = [(near_m, -1), (far_m, -1), (far_m, 1), (near_m, 1)]
        site.sheet([_on_deck(*corner) for corner in corners], boards)
        site.sheet([_on_deck(*corner, -_DECK_DEPTH_M) for corner in corners[::-1]], palette.STEEL)
        for side in (-1, 1):
            for z_m, width_m in ((-_DECK_DEPTH_M / 2, 0.6), (_RAIL_M, 0.2)):
                ends_m = _on_deck(near_m, side, z_m), _on_deck(far_m, side, z_m)
                site.beam(*ends_m, width_m, palette.WHITE)
            site.beam(_on_deck(far_m, side), _on_deck(far_m, side, _RAIL_M), 0.18, palette.WHITE)
    for side in (-1, 1):
        stations_m = np.linspace(-_ARCH_HALF_SPAN_M, _ARCH_HALF_SPAN_M, 17).tolist()
        for near_m, far_m in pairwise(stations_m):
            site.beam(_on_arch(near_m, side), _on_arch(far_m, side), 0.7, palette.RED)
        for x_m in stations_m[3:-3]:
            site.beam(_on_deck(x_m, side), _on_arch(x_m, side), 0.16, palette.WHITE)
    for x_m in (-9, -3, 3, 9):
        site.beam(_on_arch(x_m, -1), _on_arch(x_m, 1), 0.4, palette.RED)
    description = "A humped timber deck hung from two red arches over the river."
    site.landmark("footbridge", (0, 0, _DECK_RISE_M), "bridge", description)


def _on_deck(x_m: float, side: int, above_m: float = 0) -> Vec3:
    return x_m, side * _HALF_WIDTH_M, _DECK_RISE_M * (1 - (x_m / _HALF_SPAN_M) ** 2) + above_m


def _on_arch(x_m: float, side: int) -> Vec3:
    return x_m, side * (_HALF_WIDTH_M + 0.5), _ARCH_RISE_M * (1 - (x_m / _ARCH_HALF_SPAN_M) ** 2)


def _road_bridge(site: BuildingSite) -> None:
    length_m = 2 * layout.VALLEY_HALF_WIDTH_M + 5
    width_m = layout.BRIDGE_ROAD.width_m + 2 * layout.PAVEMENT_M
    inks = {"p": palette.PAVEMENT, "a": palette.ASPHALT, "w": palette.WHITE}
    half = ["p" * 11] * 9 + ["a" * 11] * 14
    roadway = paints.drawing(" ".join([*half, "awawawawawa", *half[::-1]]), inks)
    arches = paints.drawing(
        f"{'.' * 37} .....{'..ooooo..' * 3}..... .....{'.ooooooo.' * 3}.....",
        {".": palette.STONE, "o": palette.GLASS},
    )
    site.box((0, 0, layout.WATER_Z_M), (length_m, width_m, 0.1 - layout.WATER_Z_M), arches, roadway)
    stone = paints.masonry(site.model.rng, palette.STONE)
    for side in (-1, 1):
        site.box((0, side * (width_m / 2 - 0.25), 0.1), (length_m, 0.5, 1), stone)
