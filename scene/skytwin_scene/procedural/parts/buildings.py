"""The ordinary kinds of building. Each stands in the middle of its site and faces -y."""

import numpy as np

from skytwin_core.utils.arrays import Floats, Vec3
from skytwin_scene.procedural import paints, palette
from skytwin_scene.procedural.model import BuildingSite
from skytwin_scene.procedural.paints import Paint
from skytwin_scene.procedural.parts import facades
from skytwin_scene.procedural.plan import Vec2, centred

STOREY_M = 3.0
_EAVES_M = 0.45
_ROOF_RISE = 0.4
"""The height of a pitched roof over its span."""
_PARAPET_M = 0.8
_TILE_CELL_M = 0.4
_DECK_CELL_M = 0.6


def walls(site: BuildingSite, size_m: Vec3, paint: Paint, front: Paint | None = None) -> None:
    """Add walls with no splats on top, where a roof will go."""
    site.box((0, 0, 0), size_m, paint, paints.BARE, front=front)


def pitched_roof(
    site: BuildingSite, size_m: Vec3, covering: Paint, gable: Paint | None, rise: float = _ROOF_RISE
) -> float:
    """Add a roof on walls of this size, hipped if it has no gable. Return the ridge's height."""
    width_m, depth_m, eaves_z_m = size_m
    span_m, height_m = depth_m + 2 * _EAVES_M, rise * depth_m
    length_m = width_m + 2 * _EAVES_M if gable is None else width_m
    ridge_m = max(length_m - span_m, 0) if gable is None else length_m
    roof_m = length_m, span_m, height_m
    roof = site.with_cell(max(_TILE_CELL_M, site.cell_m))
    roof.box((0, 0, eaves_z_m), roof_m, covering, ends=gable, top_size_m=(ridge_m, 0))
    return eaves_z_m + height_m


def house(site: BuildingSite, footprint_m: Vec2, storeys: int) -> None:
    model, rng = site.model, site.model.rng
    wall = palette.BRICK if rng.random() < 0.08 else model.pick(palette.RENDERS)
    joinery, bay = model.pick(palette.JOINERY), (facades.SHUTTERED, facades.SASH)[rng.integers(2)]
    size_m = *footprint_m, storeys * STOREY_M
    front = facades.facade(rng, wall, joinery, storeys, bay, door=True)
    walls(site, size_m, facades.facade(rng, wall, joinery, storeys, bay), front)
    covering = paints.tiles(rng, model.pick(palette.TILES), solar=rng.random() < 0.14)
    ridge_z_m = pitched_roof(site, size_m, covering, wall if rng.random() < 0.65 else None)
    _chimney(site, rng.uniform(-0.25, 0.25) * footprint_m[0], ridge_z_m)


def townhouse(site: BuildingSite, footprint_m: Vec2, storeys: int, shop: bool) -> None:
    """Add one house of a terrace, with dormers, and perhaps a shop under an awning."""
    model, rng = site.model, site.model.rng
    wall = palette.BRICK if rng.random() < 0.1 else model.pick(palette.RENDERS)
    joinery, bay = model.pick(palette.JOINERY), (facades.SHUTTERED, facades.SASH)[rng.integers(2)]
    width_m, depth_m, eaves_z_m = size_m = *footprint_m, storeys * STOREY_M
    street_bay = facades.SHOP if shop else None
    front = facades.facade(rng, wall, joinery, storeys, bay, street_bay, door=True)
    walls(site, size_m, facades.facade(rng, wall, joinery, storeys, bay), front)
    roofing = model.pick(palette.TILES)
    ridge_z_m = pitched_roof(site, size_m, paints.tiles(rng, roofing), wall)
    _chimney(site, width_m / 2 - 0.9, ridge_z_m)
    if rng.random() < 0.6:
        for x_m in (-width_m / 4, width_m / 4):
            _dormer(site, (x_m, 1.9 - depth_m / 2, eaves_z_m + 0.8), roofing)
    if shop and rng.random() < 0.7:
        x_m, y_m = width_m / 2 - 0.6, -depth_m / 2
        awning_m = [(-x_m, y_m - 1.6, 2.4), (x_m, y_m - 1.6, 2.4), (x_m, y_m, 3), (-x_m, y_m, 3)]
        site.sheet(awning_m, paints.stripes(joinery, palette.WHITE, width=2))


def apartments(
    site: BuildingSite, name: str, footprint_m: Vec2, storeys: int, wall: Floats
) -> None:
    model = site.model
    joinery, bay = model.pick(palette.JOINERY), facades.PICTURE_WINDOW
    size_m = *footprint_m, storeys * STOREY_M
    front = facades.facade(model.rng, wall, joinery, storeys, bay, door=True)
    walls(site, size_m, facades.facade(model.rng, wall, joinery, storeys, bay), front)
    for storey in range(1, storeys):
        for x_m in (-footprint_m[0] / 4, footprint_m[0] / 4):
            base_m = x_m, -footprint_m[1] / 2 - 0.7, storey * STOREY_M - 0.2
            site.box(base_m, (5, 1.4, 1), palette.WHITE, palette.TIMBER)
    flat_roof(site, size_m)
    outline(site, name, size_m)


def office(site: BuildingSite, name: str, footprint_m: Vec2, storeys: int, bay: str) -> float:
    """Add an office block. Return the height of its highest point, which is over the middle."""
    size_m = *footprint_m, storeys * STOREY_M
    spandrel = paints.mix(palette.TEAL, palette.GLASS, 0.55)
    walls(site, size_m, facades.facade(site.model.rng, palette.WHITE, spandrel, storeys, bay))
    outline(site, name, size_m)
    return flat_roof(site, size_m)


def flat_roof(site: BuildingSite, size_m: Vec3) -> float:
    """Add a parapet, a lift house, fans and solar panels. Return the lift house's height."""
    (width_m, depth_m, z_m), model = size_m, site.model
    x_m, y_m = width_m / 2 - 0.25, depth_m / 2 - 0.25
    deck_m = [(x, y, z_m) for x, y in centred(2 * x_m - 0.5, 2 * y_m - 0.5).tolist()]
    felt = paints.masonry(model.rng, model.pick(palette.FLAT_ROOFS))
    site.with_cell(_DECK_CELL_M).sheet(deck_m, felt)
    for side in (-1, 1):
        site.box((0, side * y_m, z_m), (width_m, 0.5, _PARAPET_M), palette.WHITE)
        site.box((side * x_m, 0, z_m), (0.5, depth_m - 1, _PARAPET_M), palette.WHITE)
    site.box((0, 0, z_m), (4, 4, 2.6), palette.STONE, palette.CONCRETE)
    fan = paints.drawing("..... .ooo. .ooo. .ooo. .....", {".": palette.STEEL, "o": palette.SLATE})
    for row_m in np.arange(2.5 - y_m, y_m - 2, 2.8).tolist():
        if model.rng.random() < 0.7:
            site.box(
                (-x_m * model.rng.uniform(0.5, 0.7), row_m, z_m),
                (1.7, 1.7, 1.1),
                palette.STEEL,
                fan,
            )
        solar_rack(site, (3.2, x_m - 1.2), row_m, z_m)
    return z_m + 2.6


def solar_rack(site: BuildingSite, span_m: Vec2, y_m: float, z_m: float) -> None:
    (left_m, right_m), low, high = span_m, (y_m - 0.8, z_m + 0.4), (y_m + 0.8, z_m + 1.1)
    corners_m = [(left_m, *low), (right_m, *low), (right_m, *high), (left_m, *high)]
    site.sheet(corners_m, paints.solar_cells)


def outline(site: BuildingSite, name: str, size_m: Vec3) -> None:
    site.model.outline(name, "building", site.on_plan(centred(*size_m[:2])), size_m[2])


def _chimney(site: BuildingSite, x_m: float, ridge_z_m: float) -> None:
    site.box((x_m, 0.8, ridge_z_m - 1.6), (0.8, 0.8, 2.4), palette.BRICK, palette.SLATE)


def _dormer(site: BuildingSite, base_m: Vec3, roofing: Floats) -> None:
    window = paints.drawing(
        "fffff fgggf fgggf fgggf fffff", {"f": palette.WHITE, "g": palette.GLASS}
    )
    site.box(base_m, (1.5, 2.4, 1.4), palette.WHITE, paints.BARE, front=window)
    x_m, y_m, z_m = base_m
    site.box((x_m, y_m + 0.3, z_m + 1.4), (1.9, 3.2, 0.6), roofing, top_size_m=(0, 3.2))
