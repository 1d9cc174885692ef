"""Which ordinary buildings go where: terraces and blocks in the centre, gardens around them."""

import numpy as np

from skytwin_core.utils.arrays import Floats
from skytwin_scene.procedural import layout, paints, palette
from skytwin_scene.procedural.model import BuildingSite, TownModel
from skytwin_scene.procedural.parts import buildings, facades, trees, vehicles
from skytwin_scene.procedural.plan import Vec2, beside, centred, headings_deg, rectangle, spaced

_TERRACE_DEPTH_M = 10.0
_TOWNHOUSE_WIDTH_M = 8.6
_PLOT_WIDTH_M = 20.0
_PLOT_DEPTH_M = 25.0

# The line of the fronts, with the street on its right; the fewest storeys; whether it has shops.
_TERRACES = (
    ((-8, 11.5), (-68, 11.5), 3, True),
    ((-68, -28.5), (-8, -28.5), 2, False),
    ((-58, 29), (-58, 63), 3, True),
    ((68, 11.5), (8, 11.5), 3, True),
    ((-82, 11.5), (-116, 11.5), 2, True),
    ((82, 28.5), (116, 28.5), 2, True),
)
# The line of the front gates, with the street on its right.
_HOUSE_ROWS = (
    np.array([(-118, 12), (-198, 12)]),
    np.array([(-196, 28), (-136, 28)]),
    np.array([(-136, 84), (-196, 84)]),
    np.array([(-196, 96), (-106, 96)]),
    np.array([(118, 28), (198, 28)]),
    np.array([(81, 92), (81, 52)]),
    np.array([(-66, 96), (-8, 96)]),
    np.array([(8, 96), (66, 96)]),
    beside(layout.CRESCENT.line_m, 5.5)[6:38],
    beside(layout.CRESCENT.line_m, 5.5)[43:76],
    beside(layout.CRESCENT.line_m, -5.5)[24:38][::-1],
    beside(layout.CRESCENT.line_m, -5.5)[43:57][::-1],
)
_COURTYARD_TREES_M = (-60, -9), (-46, -8), (-18, -9), (14, -7), (28, -7), (13, 56), (28, 55)


def add_districts(model: TownModel) -> None:
    for line_m in _HOUSE_ROWS:
        for site, width_m in _plots(model, line_m, _PLOT_WIDTH_M, _PLOT_DEPTH_M):
            _house_and_garden(site, width_m)
    for start_m, end_m, storeys, shops in _TERRACES:
        line_m = np.array([start_m, end_m])
        for site, width_m in _plots(model, line_m, _TOWNHOUSE_WIDTH_M, _TERRACE_DEPTH_M):
            model.plan.pave(site.on_plan(centred(width_m, _TERRACE_DEPTH_M + 5)), palette.PAVEMENT)
            height = storeys + int(model.rng.random() < 0.45)
            buildings.townhouse(site, (width_m, _TERRACE_DEPTH_M), height, shops)
    for xy_m in _COURTYARD_TREES_M:
        trees.add_tree(model, xy_m, trees.LIME)
    _business_quarter(model)
    _depot(model)


def _plots(
    model: TownModel, line_m: Floats, width_m: float, depth_m: float
) -> list[tuple[BuildingSite, float]]:
    """Return sites side by side on the left of a line, facing it, and how wide each is."""
    corners_m = spaced(line_m, width_m)
    fronts_m = np.stack([corners_m[:-1], corners_m[1:]], axis=1)
    return [
        (
            model.site(beside(front_m, depth_m / 2).mean(axis=0), headings_deg(front_m)[0]),
            float(np.linalg.norm(front_m[1] - front_m[0])),
        )
        for front_m in fronts_m
    ]


def _house_and_garden(plot: BuildingSite, width_m: float) -> None:
    model, rng = plot.model, plot.model.rng
    x_m, y_m = width_m / 2, _PLOT_DEPTH_M / 2
    model.plan.tint(plot.on_plan(centred(width_m, _PLOT_DEPTH_M)), model.pick(palette.LAWNS))
    model.plan.pave(plot.on_plan(rectangle(x_m - 4.6, -y_m - 1, x_m - 1.4, -2)), palette.SAND)
    model.plan.pave(plot.on_plan(rectangle(-2.6, -y_m - 1, -1.4, -5)), palette.PAVEMENT)
    model.plan.pave(plot.on_plan(rectangle(-6, 0, 1, 4)), palette.COBBLES)
    _garden_feature(plot, (rng.uniform(-4, 4), 8))
    for ends_m in ([(-x_m, 1 - y_m), (-x_m, y_m)], [(-x_m, y_m), (x_m, y_m)]):
        trees.add_hedge(model, plot.on_plan(np.array(ends_m)))

    footprint_m = rng.uniform(9, 11.5), rng.uniform(7, 8.4)
    buildings.house(plot.moved((-2, -3.8)), footprint_m, 2 if rng.random() < 0.6 else 1)
    if rng.random() < 0.5:
        vehicles.car(plot.moved((x_m - 3, -7), yaw_deg=90), model.pick(palette.CARS))


def _garden_feature(plot: BuildingSite, at_m: Vec2) -> None:
    plan, luck = plot.model.plan, plot.model.rng.random()
    if luck < 0.2:
        plan.pave(plot.on_plan(centred(7.5, 4.8, at_m)), palette.WHITE)
        plan.tint(plot.on_plan(centred(6, 3.3, at_m)), palette.POOL)
    elif luck < 0.45:
        trees.add_flower_bed(plot.model, plot.on_plan(np.array(at_m)), 1.9)
    elif luck < 0.7:
        shed, size_m = plot.moved(at_m), (3.2, 2.4, 2.0)
        buildings.walls(shed, size_m, paints.ribbed(palette.TIMBER))
        buildings.pitched_roof(shed, size_m, palette.SLATE, palette.TIMBER)


def _business_quarter(model: TownModel) -> None:
    model.plan.pave(rectangle(4, 24, 72, 50), palette.PAVEMENT)
    model.plan.pave(rectangle(38, 50, 72, 87), palette.PAVEMENT)
    tower = model.site((54, 70))
    top_z_m = buildings.office(tower, "office tower", (20, 18), 11, facades.CURTAIN_WALL)
    tower.landmark("office tower", (0, 0, top_z_m), "building", "A tower of blue glass.")
    buildings.office(model.site((53, 38)), "white office block", (28, 15), 5, facades.RIBBON)
    buildings.apartments(model.site((21, 37)), "brick apartment block", (24, 13), 6, palette.BRICK)
    cream, ochre = palette.RENDERS[0], palette.RENDERS[5]
    buildings.apartments(model.site((20, 74), 180), "cream apartment block", (23, 13), 5, cream)
    buildings.apartments(model.site((21, -21)), "riverside apartment block", (25, 12), 4, ochre)
    _car_park(model, rectangle(40, -30, 70, -8))


def _car_park(model: TownModel, area_m: Floats) -> None:
    (west_m, south_m), _, (east_m, north_m), _ = area_m
    model.plan.pave(area_m, palette.ASPHALT)
    for y_m in (south_m + 4, north_m - 3):
        for x_m in np.arange(west_m + 1, east_m, 2.75).tolist():
            model.plan.tint(centred(0.15, 5, (x_m, y_m)), palette.WHITE)
            if x_m < east_m - 3 and model.rng.random() < 0.65:
                vehicles.car(model.site((x_m + 1.4, y_m), 90), model.pick(palette.CARS))


def _depot(model: TownModel) -> None:
    model.plan.pave(rectangle(78, -46, 178, 8), palette.CONCRETE)
    site, size_m = model.site((140, -10), cell_m=0.45), (52.0, 26.0, 8.0)
    front = facades.facade(model.rng, palette.STEEL, palette.JOINERY[1], 1, facades.LOADING_BAY)
    buildings.walls(site, size_m, paints.bands(*[palette.STEEL] * 5, palette.JOINERY[1]), front)
    inks = {".": palette.STEEL, ",": 0.92 * palette.STEEL, "o": palette.SKY_IN_GLASS}
    plain, glazed = ".,.,.," * 9 + ".,.", ".,.oo," * 9 + ".,."
    roofing = paints.drawing(" ".join([plain, glazed, glazed, glazed, plain]), inks)
    ridge_z_m = buildings.pitched_roof(site, size_m, roofing, palette.STEEL, rise=0.12)
    buildings.outline(site, "warehouse", size_m)
    site.landmark("warehouse", (0, 0, ridge_z_m), "building", "A long grey shed with roof lights.")
    for x_m in (126.2, 135.2, 153.2):
        vehicles.lorry(model.site((x_m, -31), -90), palette.WHITE, model.pick(palette.JOINERY))
    for x_m in np.arange(119.5, 165, 4.5).tolist():
        model.plan.tint(centred(0.2, 15, (x_m, -32)), palette.WHITE)
    for y_m, colour in zip((-7, -3.5, 0, 3.5), palette.CONTAINERS, strict=True):
        model.site((100, y_m)).box((0, 0, 0), (12, 2.4, 2.6), paints.ribbed(colour))
