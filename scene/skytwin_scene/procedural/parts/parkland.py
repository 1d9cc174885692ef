"""The park with its pond, the river walk and the sports ground."""

import numpy as np

from skytwin_scene.procedural import layout, paints, palette
from skytwin_scene.procedural.model import BuildingSite, TownModel
from skytwin_scene.procedural.parts import ground, trees
from skytwin_scene.procedural.plan import centred, circle, closed, curve, rectangle, spaced

_PATH_M = 2.6
_PITCH_M = 72.0, 46.0
_LINE_M = 0.22


def add_parkland(model: TownModel) -> None:
    _park(model)
    _pond(model)
    _bandstand(model.site((36, -130), cell_m=0.2))
    _river_walk(model)
    _sports_ground(model.site(layout.SPORTS_GROUND.mean(axis=0)))


def _park(model: TownModel) -> None:
    model.plan.tint(layout.PARK, palette.LAWNS[0])
    model.outline("park", "region", layout.PARK)
    x_m = layout.FOOTBRIDGE_X_M
    for path_m in (
        closed(circle((76, -161), (38, 27))),
        curve((x_m, -108), (x_m, -118), (64, -127), (70, -134)),
        curve((4, -140), (20, -137), (36, -130), (50, -122), (x_m, -114)),
        curve((4, -180), (22, -176), (39, -166)),
        np.array([(x_m, -50), (x_m, -38)]),
    ):
        model.plan.stroke(path_m, _PATH_M, palette.SAND)
    for centre_m in ((76, -122), (84, -124), (92, -127)):
        trees.add_flower_bed(model, centre_m, 2.6)


def _pond(model: TownModel) -> None:
    middle_m = layout.POND.mean(axis=0)
    model.plan.pave(middle_m + 1.12 * (layout.POND - middle_m), palette.REEDS)
    model.plan.tint(middle_m + 1.05 * (layout.POND - middle_m), palette.SAND)
    for depth in np.linspace(0, 1, 9):
        colour = paints.mix(palette.SHALLOWS, palette.DEEPS, depth**0.7)
        model.plan.tint(middle_m + (1 - 0.55 * depth) * (layout.POND - middle_m), colour)
    ground.add_ripples(model, middle_m + 0.5 * (layout.POND[::3] - middle_m), spread_m=5)
    for pad_m in model.rng.normal((97, -160), (2.5, 4), (26, 2)):
        model.plan.tint(circle(pad_m, 0.5, sides=8), palette.LAWNS[1])
    model.site((66, -152)).box((0, 0, 0), (2.2, 9, 0.5), paints.ribbed(palette.TIMBER))
    model.outline("pond", "region", layout.POND[:-1:4])


def _bandstand(site: BuildingSite) -> None:
    site.model.plan.pave(site.on_plan(circle((0, 0), 8)), palette.SAND)
    site.lathe([(4.6, 0), (4.6, 0.8), (0, 0.8)], palette.STONE)
    for x_m, y_m in circle((0, 0), 4.1, sides=8).tolist():
        site.beam((x_m, y_m, 0.8), (x_m, y_m, 4.2), 0.3, palette.WHITE)
    canopy = paints.stripes(palette.COPPER, palette.WHITE, width=10)
    site.lathe([(0, 4.2), (5.05, 4.2), (2, 5.7), (0, 7.5)], canopy)
    description = "A round pavilion with a green and white roof, in the park."
    site.landmark("bandstand", (0, 0, 7.5), "monument", description)


def _river_walk(model: TownModel) -> None:
    x_m = np.linspace(-80, layout.TOWN_REACH_M, 60)
    walk_m = np.column_stack([x_m, layout.river_y_m(x_m) + layout.VALLEY_HALF_WIDTH_M + 2.5])
    model.plan.stroke(walk_m, _PATH_M, palette.SAND)
    for east_m in np.arange(-190, -14, 9.0).tolist():
        south_m = float(layout.river_y_m(east_m)) - layout.VALLEY_HALF_WIDTH_M - 2.5
        trees.add_tree(model, (east_m, south_m), trees.POPLAR)
    for xy_m in spaced(np.array([(-66, -45), (-12, -45)]), 9):
        trees.add_tree(model, xy_m, trees.CHERRY)


def _sports_ground(site: BuildingSite) -> None:
    plan, (length_m, width_m) = site.model.plan, _PITCH_M
    plan.pave(site.on_plan(centred(length_m + 14, width_m + 14)), palette.CLAY)
    plan.tint(site.on_plan(centred(length_m + 6, width_m + 6)), palette.TURF)
    plan.rows(np.roll(site.on_plan(centred(*_PITCH_M)), 1, axis=0), 9, 1.1 * palette.TURF)
    x_m, y_m = length_m / 2, width_m / 2
    boxes_m = [rectangle(-x_m, -y_m, 0, y_m), rectangle(0, -y_m, x_m, y_m), circle((0, 0), 7)]
    for end in (-1, 1):
        boxes_m += [
            rectangle(end * x_m, -half_m, end * (x_m - half_m), half_m) for half_m in (5, 12)
        ]
        left_m, right_m = (end * x_m, -3.2), (end * x_m, 3.2)
        site.beam((*left_m, 2.4), (*right_m, 2.4), 0.22, palette.WHITE)
        for post_m in (left_m, right_m):
            site.beam((*post_m, 0), (*post_m, 2.4), 0.22, palette.WHITE)
    for box_m in boxes_m:
        plan.stroke(site.on_plan(spaced(closed(box_m), 0.25)), _LINE_M, palette.WHITE)
    for tier in range(4):
        seats = paints.ribbed(palette.JOINERY[1])
        site.box((0, y_m + 7.5 + tier, 0), (30, 1, 0.6 * (tier + 1)), palette.CONCRETE, seats)
    site.model.outline("sports ground", "region", layout.SPORTS_GROUND)
    site.landmark("football pitch", (0, 0, 0), "sports", "A striped green pitch in a red border.")
