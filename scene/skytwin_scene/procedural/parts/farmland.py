"""The farm, its fields, and the patchwork of countryside beyond the town."""

from itertools import pairwise

import numpy as np
from scipy.spatial import KDTree

from skytwin_core.utils.arrays import Bools, Floats
from skytwin_scene.procedural import layout, paints, palette
from skytwin_scene.procedural.model import BuildingSite, TownModel
from skytwin_scene.procedural.parts import buildings, trees
from skytwin_scene.procedural.plan import circle, closed, rectangle, ribbon, spaced

_FIELD_M = 105.0
_FIELDS_EACH_WAY = 18
_PATCHWORK_YAW_DEG = 17
_WOODED_SHARE = 0.07
_TREE_LINED_SHARE = 0.26
_HEADLAND_M = 4.0
_CROP_ROW_M = 3.0


def add_farmland(model: TownModel) -> None:
    _patchwork(model)
    _field(model, "wheat field", layout.WHEAT_FIELD, palette.WHEAT, 0.88 * palette.WHEAT)
    _field(
        model, "lavender field", layout.LAVENDER_FIELD, palette.LAVENDER_FURROW, palette.LAVENDER
    )
    _field(model, "vegetable field", layout.VEGETABLE_FIELD, palette.SOIL, *palette.VEGETABLES)
    _orchard(model)
    model.plan.pave(layout.FARMYARD, paints.mix(palette.SAND, palette.SOIL, 0.25))
    model.plan.pave(rectangle(-14, -146, 0, -141), palette.SAND)
    _barn(model.site((-52, -133)))
    _silos(model.site((-71, -152)))
    buildings.house(model.site((-23, -131)), (13, 8.5), storeys=2)
    for xy_m in model.rng.uniform((-135, -190), (-95, -130), (12, 2)):
        model.site(xy_m).lathe(
            [(1.1, 0), (1.1, 1.3), (0, 2.2)], paints.masonry(model.rng, palette.WHEAT)
        )


def _field(model: TownModel, name: str, corners_m: Floats, ground: Floats, *crops: Floats) -> None:
    """Add rows of crops inside a grass border and a hedge. Several crops are sown in strips."""
    model.plan.pave(corners_m, palette.MEADOW)
    sown_m = corners_m - _HEADLAND_M * np.sign(corners_m - corners_m.mean(axis=0))
    model.plan.tint(sown_m, ground)
    (west_m, south_m), _, (east_m, north_m), _ = sown_m
    edges_m = pairwise(np.linspace(south_m, north_m, len(crops) + 1))
    for crop, (near_m, far_m) in zip(crops, edges_m, strict=True):
        model.plan.rows(rectangle(west_m, near_m, east_m, far_m), _CROP_ROW_M, crop)
    for side in range(4):
        trees.add_hedge(model, closed(corners_m)[side : side + 2], height_m=1.8, leaf_m=0.6)
    model.outline(name, "region", corners_m)


def _orchard(model: TownModel) -> None:
    model.plan.pave(layout.ORCHARD, palette.MEADOW)
    (west_m, south_m), _, (east_m, north_m), _ = layout.ORCHARD
    for x_m in np.arange(west_m + 4, east_m, 7.5).tolist():
        for y_m in np.arange(south_m + 3, north_m, 7.5).tolist():
            trees.add_tree(model, (x_m, y_m), trees.APPLE)


def _barn(site: BuildingSite) -> None:
    size_m = 24.0, 12.0, 6.0
    front = """
        fffffffffffffffffffffffffffffff
        f.............................f
        f..........fffffffff..........f
        f...,,.....f,,,f,,,f.....,,...f
        f..........f,,,f,,,f..........f
        f..........f,,,f,,,f..........f
        f..........f,,,f,,,f..........f
    """
    inks = {".": palette.BARN_RED, ",": 0.7 * palette.BARN_RED, "f": palette.WHITE}
    doors = paints.drawing(front, inks)
    buildings.walls(site, size_m, paints.ribbed(palette.BARN_RED), doors)
    ridge_z_m = buildings.pitched_roof(site, size_m, paints.ribbed(palette.SLATE), palette.BARN_RED)
    buildings.outline(site, "red barn", size_m)
    site.landmark("red barn", (0, 0, ridge_z_m), "building", "A red barn with white trim.")


def _silos(site: BuildingSite) -> None:
    hoops = paints.bands(*[palette.STEEL, palette.STEEL, 0.85 * palette.STEEL] * 7)
    site.lathe([(3.2, 0), (3.2, 15), (2.2, 16.8), (0, 17.6)], hoops)
    site.lathe([(2.4, 0), (2.4, 9), (0, 10.6)], hoops, at_m=(6.6, -3))
    site.landmark("grain silo", (0, 0, 17.6), "tower", "The taller of two steel silos at the farm.")


def _patchwork(model: TownModel) -> None:
    """Add a skewed, uneven grid of fields. It is painted first, so the town covers its middle."""
    rng = model.rng
    steps_m = _FIELD_M * np.arange(-_FIELDS_EACH_WAY, _FIELDS_EACH_WAY + 1)
    grid_m = np.stack(np.meshgrid(steps_m, steps_m), axis=-1)
    grid_m += rng.uniform(-0.24, 0.24, grid_m.shape) * _FIELD_M
    grid_m = model.site((0, 0), _PATCHWORK_YAW_DEG).on_plan(grid_m)
    hedges_m, spots_m = [], []
    for row, column in np.ndindex(len(steps_m) - 1, len(steps_m) - 1):
        corners_m = grid_m[[row, row, row + 1, row + 1], [column, column + 1, column + 1, column]]
        spots_m += _country_field(model, corners_m)
        hedges_m += [corners_m[:2], corners_m[1:3]]
    for hedge_m in hedges_m:
        model.plan.tint(ribbon(hedge_m, 3), palette.HEDGE)
        if rng.random() < _TREE_LINED_SHARE:
            spots_m += [spot_m for spot_m in spaced(hedge_m, 9) if rng.random() < 0.7]
    model.plan.tint(layout.COMMON, palette.GRASS)
    model.plan.tint(ribbon(layout.COMMON, 3), palette.HEDGE)
    spots_m += [spot_m + rng.normal(0, 3, 2) for spot_m in spaced(layout.COMMON, 11)]
    for spot_m in np.array(spots_m)[_in_open_country(np.array(spots_m))]:
        trees.add_tree(model, spot_m, trees.OAK if rng.random() < 0.8 else trees.wild_species(rng))


def _country_field(model: TownModel, corners_m: Floats) -> list[Floats]:
    """Paint one field. Return the places for its trees, if it is a wood."""
    rng, middle_m = model.rng, corners_m.mean(axis=0)
    colour = model.pick(palette.CROPS) * rng.uniform(0.94, 1.05)
    model.plan.tint(corners_m, colour)
    if rng.random() < _WOODED_SHARE:
        model.plan.tint(circle(middle_m, 36), paints.mix(colour, palette.HEDGE, 0.6))
        rings_m = [circle(middle_m, 9.5 * ring, 6 * ring) for ring in (1, 2, 3)]
        return [spot_m + rng.normal(0, 2.5, 2) for spot_m in np.vstack([middle_m, *rings_m])]
    if np.abs(middle_m).max() < 2 * layout.TOWN_REACH_M:
        model.plan.rows(np.roll(corners_m, rng.integers(2), axis=0), 8, 0.94 * colour)
    return []


def _in_open_country(spots_m: Floats) -> Bools:
    """Return which spots are out of town, on the mesh, and not in the river or on a road."""
    out_m = np.abs(spots_m).max(axis=1)
    free = (out_m > layout.TOWN_REACH_M + 2) & (out_m < layout.COUNTRY_REACH_M - 10)
    free &= abs(spots_m[:, 1] - layout.river_y_m(spots_m[:, 0])) > layout.VALLEY_HALF_WIDTH_M + 2
    lanes_m = np.vstack([spaced(lane_m, 5) for lane_m in layout.COUNTRY_LANES])
    return np.asarray(free & (KDTree(lanes_m).query(spots_m)[0] > 9))
