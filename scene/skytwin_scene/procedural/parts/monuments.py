"""The one-off buildings that instructions name."""

import numpy as np

from skytwin_scene.procedural import layout, paints, palette
from skytwin_scene.procedural.model import FINE_CELL_M, BuildingSite, TownModel
from skytwin_scene.procedural.parts import buildings, facades, trees
from skytwin_scene.procedural.plan import centred, circle, closed, rectangle

_TOWER_CELL_M = 0.22
_FURNITURE_CELL_M = 0.2


def add_monuments(model: TownModel) -> None:
    _market_square(model)
    _town_hall(model.site((-36, 74)))
    _clock_tower(model.site((-14, 68), cell_m=_TOWER_CELL_M))
    _church(model.site((-106, 58)))
    _water_tower(model.site(layout.WATER_TOWER_GREEN.mean(axis=0).round(), cell_m=_TOWER_CELL_M))
    _windmill(model.site((-98, -56), 20, cell_m=_TOWER_CELL_M))


def _market_square(model: TownModel) -> None:
    model.plan.pave(rectangle(-72, 24, -4, 87), palette.PAVEMENT)
    model.plan.pave(layout.MARKET_SQUARE, palette.COBBLES)
    for turn in (0, 1):
        model.plan.rows(np.roll(layout.MARKET_SQUARE, turn, axis=0), 6, 0.95 * palette.COBBLES)
    _fountain(model.site((-30, 45), cell_m=_FURNITURE_CELL_M))
    for y_m in (33, 41, 49, 57):
        trees.add_tree(model, (-10, y_m), trees.LIME)
        _stall(model.site((-49, y_m), 90, cell_m=_FURNITURE_CELL_M))
    for x_m in (-42, -30, -23):
        trees.add_flower_bed(model, (x_m, 63), 1.7)


def _fountain(site: BuildingSite) -> None:
    inlay = paints.mix(palette.COBBLES, palette.CLAY, 0.4)
    for ring, radius_m in enumerate((13, 12, 8.5, 7.5)):
        colour = palette.COBBLES if ring % 2 else inlay
        site.model.plan.tint(site.on_plan(circle((0, 0), radius_m)), colour)
    site.lathe([(4.4, 0), (4.4, 0.7), (3.8, 0.7)], palette.STONE)
    site.lathe([(3.8, 0.6), (0, 0.6)], paints.masonry(site.model.rng, palette.POOL))
    site.lathe([(0.5, 0.6), (0.4, 2), (1.6, 2.5), (0.3, 2.6), (0.4, 3.6), (0, 4)], palette.WHITE)
    site.landmark("fountain", (0, 0, 4), "monument", "A round stone basin in the market square.")


def _stall(site: BuildingSite) -> None:
    site.box((0, 0, 0), (3.6, 1.6, 1), palette.TIMBER)
    canopy = paints.stripes(site.model.pick(palette.JOINERY), palette.WHITE, width=3)
    site.box((0, 0, 2.1), (4.4, 3, 0.8), canopy, top_size_m=(4.4, 0))
    for x_m in (-1.8, 1.8):
        site.beam((x_m, 0, 0), (x_m, 0, 2.2), 0.18, palette.TIMBER)


def _town_hall(site: BuildingSite) -> None:
    rng, size_m = site.model.rng, (36.0, 14.0, 11.0)
    style = rng, palette.STONE, palette.JOINERY[3], 2, facades.LANCET
    buildings.walls(site, size_m, facades.facade(*style), facades.facade(*style, door=True))
    buildings.pitched_roof(site, size_m, paints.ribbed(palette.COPPER), None)
    buildings.outline(site, "town hall", size_m)


def _clock_tower(site: BuildingSite) -> None:
    rng, brick = site.model.rng, palette.BRICK
    shaft = facades.facade(rng, brick, brick, 4, facades.LANCET)
    belfry = paints.drawing(
        "........... ...o...o... ..ooo.ooo.. ..ooo.ooo.. ..ooo.ooo.. ...........",
        {".": palette.STONE, "o": palette.BLACK},
    )
    site.box((0, 0, 0), (6.4, 6.4, 21), shaft, paints.BARE)
    site.box((0, 0, 21), (7.4, 7.4, 0.6), palette.WHITE)
    site.with_cell(0.18).box((0, 0, 21.6), (6.4, 6.4, 6.4), paints.clock_face, paints.BARE)
    site.box((0, 0, 28), (7.6, 7.6, 0.6), palette.WHITE)
    site.box((0, 0, 28.6), (5, 5, 3.4), belfry, paints.BARE)
    site.box((0, 0, 32), (6.2, 6.2, 7), paints.ribbed(palette.COPPER), top_size_m=(0, 0))
    description = "A brick tower with four white clock faces and a green copper spire."
    site.landmark("clock tower", (0, 0, 39), "tower", description)


def _church(site: BuildingSite) -> None:
    model, rng = site.model, site.model.rng
    model.plan.pave(site.on_plan(centred(42, 19, (-2, 0))), palette.SAND)
    model.plan.pave(site.on_plan(centred(12, 3, (24, 0))), palette.SAND)
    windows = facades.facade(rng, palette.STONE, palette.STONE, 1, facades.LANCET)
    slates = paints.bands(*[palette.SLATE, 0.9 * palette.SLATE] * 9)
    for part, size_m in ((site, (28.0, 11.0, 8.0)), (site.moved((5, 0), 90), (20.0, 8.0, 8.0))):
        buildings.walls(part, size_m, windows)
        buildings.pitched_roof(part, size_m, slates, palette.STONE, rise=0.55)
    buildings.outline(site.moved((-3, 0)), "church", (34, 20, 8))
    tower = facades.facade(rng, palette.STONE, palette.STONE, 3, facades.LANCET)
    site.box((-17, 0, 0), (6, 6, 18), tower, paints.BARE)
    site.box((-17, 0, 18), (6.8, 6.8, 0.6), palette.WHITE)
    site.box((-17, 0, 18.6), (5.4, 5.4, 12.4), slates, top_size_m=(0, 0))
    site.landmark("church spire", (-17, 0, 31), "tower", "A slate spire on a pale stone church.")


def _water_tower(site: BuildingSite) -> None:
    model = site.model
    model.plan.tint(layout.WATER_TOWER_GREEN, palette.MEADOW)
    model.plan.reserve(site.on_plan(circle((0, 0), 33)))
    model.plan.stroke(
        np.array([(140, 135), (140, 104), (124, 96), (110, 94), (78, 94)]), 3, palette.SAND
    )
    model.plan.pave(site.on_plan(circle((0, 0), 9)), palette.SAND)
    model.plan.stroke(closed(site.on_plan(circle((0, 0), 26))), 2, palette.SAND)
    ribs = paints.stripes(palette.WHITE, 0.9 * palette.WHITE, width=4)
    site.lathe([(3.4, 0), (2.3, 4), (2, 17), (2.7, 20), (5.5, 23.4)], ribs)
    white, teal = palette.WHITE, palette.TEAL
    site.lathe([(5.5, 23.4), (5.5, 29)], paints.bands(white, teal, teal, white, teal, white))
    site.lathe([(5.5, 29), (5.8, 29), (0.8, 31.4), (0.8, 32), (0, 32)], paints.ribbed(palette.CLAY))
    site.with_cell(FINE_CELL_M).box((0, -3, 0), (1.4, 1.2, 2.4), palette.WHITE, front=teal)
    description = "A white tank with teal bands and a red cap, on a slender stem."
    site.landmark("water tower", (0, 0, 32), "tower", description)


def _windmill(site: BuildingSite) -> None:
    site.model.plan.reserve(site.on_plan(circle((0, 0), 13)))
    site.model.plan.pave(site.on_plan(circle((0, 0), 6.5)), palette.SAND)
    site.lathe([(4.2, 0), (2.7, 13)], paints.masonry(site.model.rng, palette.WHITE))
    site.lathe([(2.7, 13), (3.2, 13), (2.6, 15), (1.4, 16.2), (0, 16.6)], palette.SLATE)
    site.box((0, -3.8, 0), (1.4, 1, 2.4), palette.WHITE, front=palette.BARN_RED)
    hub_m = np.array([0, -4.4, 14])
    site.beam((0, -2, 14), (0, -4.6, 14), 0.7, palette.BARK)
    for angle_rad in np.radians([35, 125, 215, 305]):
        out = np.array([np.cos(angle_rad), 0, np.sin(angle_rad)])
        wide = np.array([-out[2], 0, out[0]])
        hub, tip, *cloth = (
            tuple(hub_m + along_m * out + across_m * wide)
            for along_m, across_m in ((0, 0), (10, 0), (2, 0), (10, 0), (10, 2), (2, 2))
        )
        site.beam(hub, tip, 0.35, palette.BARK)
        site.sheet(cloth, paints.stripes(palette.WHITE, palette.SAND, width=3))
    site.landmark("windmill", (0, 0, 16.6), "tower", "A white mill with a dark cap and four sails.")
