"""Trees and hedges: clumps of leaves around a simple collision shape."""

from dataclasses import dataclass

import numpy as np

from skytwin_core.utils.arrays import Floats
from skytwin_scene.procedural import layout, palette
from skytwin_scene.procedural.discs import Discs, unit
from skytwin_scene.procedural.model import UP, TownModel, triangulated, turned
from skytwin_scene.procedural.plan import Vec2, beside, circle, distances_m, ribbon, spaced


@dataclass(frozen=True, eq=False)
class Species:
    height_m: float
    crown: tuple[Vec2, ...]
    """(radius, height) from the bottom up, as shares of the tree's height."""
    colours: Floats
    clump_m: float


_ROUND = ((0, 0.24), (0.33, 0.38), (0.37, 0.64), (0.22, 0.89), (0, 0.97))
_SLIM = ((0, 0.1), (0.11, 0.25), (0.1, 0.65), (0, 1))
_CONE = ((0, 0.12), (0.24, 0.15), (0.11, 0.58), (0, 1))
OAK = Species(11, _ROUND, palette.BROADLEAVES, 1.15)
LIME = Species(7.5, _ROUND, palette.BROADLEAVES, 0.85)
MAPLE = Species(8.5, _ROUND, palette.AUTUMN, 0.9)
CHERRY = Species(6, _ROUND, palette.BLOSSOM[None], 0.7)
APPLE = Species(5, _ROUND, palette.BROADLEAVES, 0.6)
POPLAR = Species(15, _SLIM, palette.BROADLEAVES, 0.6)
SPRUCE = Species(13, _CONE, palette.NEEDLES, 0.5)
_WILD = {OAK: 0.45, LIME: 0.3, SPRUCE: 0.15, MAPLE: 0.06, POPLAR: 0.04}

_LEAF_M = 0.45
"""The spacing of a tree's splats in town."""
_DISTANT_LEAF_M = 1.1
"""The same, just out of town. Further out it grows."""
_LEAVES_PER_CLUMP = 16
_BLOOM_M = 0.3
_GOLDEN_ANGLE_RAD = np.pi * (3 - np.sqrt(5))
_TOWN_TREE_GRID_M = 8.0


def add_tree(model: TownModel, xy_m: Vec2 | Floats, species: Species) -> None:
    beyond_m = max(0.0, float(np.abs(xy_m).max()) - layout.TOWN_REACH_M)
    height_m = species.height_m * model.rng.uniform(0.82, 1.15)
    crown_m = height_m * np.array(species.crown) * (model.rng.uniform(0.85, 1.15), 1)
    foot_m = np.array([*xy_m, 0.0])
    if beyond_m:
        widest_m = crown_m[:, 0].max()
        diamond_m = [(0, 0), (1.15 * widest_m, crown_m[1:-1, 1].mean()), (0, height_m)]
        model.triangles_m.append(turned(diamond_m, 5) + foot_m)
        leaf_m = _DISTANT_LEAF_M + beyond_m / 220
    else:
        model.triangles_m.append(turned(crown_m, 7) + foot_m)
        model.site(xy_m).beam((0, 0, 0), (0, 0, crown_m[1, 1]), height_m / 18, palette.BARK)
        model.plan.reserve(circle(xy_m, 1, sides=6))
        leaf_m = _LEAF_M
    colour = model.pick(species.colours) * model.rng.uniform(0.9, 1.08)
    model.openwork.append(_core(crown_m, foot_m, colour))
    model.openwork.append(_leaves(model.rng, crown_m, foot_m, colour, species.clump_m, leaf_m))


def add_hedge(
    model: TownModel, line_m: Floats, height_m: float = 1.3, leaf_m: float = 0.45
) -> None:
    """Add a clipped hedge, as wide as it is high."""
    arch = [(0.5, 0.0), (0.4, 1.0), (-0.4, 1.0), (-0.5, 0.0)]
    posts_m = spaced(line_m, 25)
    grid_m = [_lifted(beside(posts_m, -left * height_m), up * height_m) for left, up in arch]
    model.triangles_m.append(triangulated(np.array(grid_m)))
    model.plan.reserve(ribbon(posts_m, height_m))

    spine_m = spaced(line_m, leaf_m)
    for left, up in spaced(np.array(arch) * 0.85, leaf_m / height_m)[1:-1]:
        centres_m = _lifted(beside(spine_m, left * height_m), up * height_m)
        outward = centres_m - _lifted(spine_m, 0.2 * height_m)
        centres_m += model.rng.normal(0, 0.14 * leaf_m, centres_m.shape)
        colours = palette.HEDGE * model.rng.normal(1, 0.09, (len(centres_m), 1))
        model.openwork.append(Discs.of(centres_m, unit(outward), colours, leaf_m, roundness=0.8))


def add_flower_bed(model: TownModel, xy_m: Vec2 | Floats, radius_m: float) -> None:
    """Add a low mound of leaves, dotted with blooms of one colour."""
    mound_m, foot_m = np.array([(radius_m, 0), (0.7 * radius_m, 0.5), (0, 0.7)]), np.append(xy_m, 0)
    model.triangles_m.append(turned(mound_m, 7) + foot_m)
    model.plan.pave(circle(xy_m, radius_m + 0.3), palette.SOIL)
    centres_m, normals = _over_crown(mound_m, _BLOOM_M**2)
    in_bloom = model.rng.random((len(centres_m), 1)) < 0.55
    colours = np.where(in_bloom, model.pick(palette.FLOWERS), palette.HEDGE)
    model.openwork.append(Discs.of(centres_m + foot_m, normals, colours, _BLOOM_M, roundness=0.6))


def add_woods(model: TownModel) -> None:
    """Scatter trees over the town's free ground, in groves with glades between them."""
    rng, reach_m = model.rng, layout.TOWN_REACH_M
    steps_m = np.arange(4 - reach_m, reach_m - 3, _TOWN_TREE_GRID_M)
    spots_m = np.stack(np.meshgrid(steps_m, steps_m), axis=-1).reshape(-1, 2)
    spots_m += rng.uniform(-2.8, 2.8, spots_m.shape)
    groves = np.sin(spots_m[:, 0] / 23 + 1) * np.sin(spots_m[:, 1] / 19)
    spots_m = spots_m[rng.random(len(spots_m)) < 0.5 + 0.45 * groves]
    for spot_m, room_m in zip(spots_m, model.plan.room_m(spots_m, reach_m), strict=True):
        if room_m >= 4:
            add_tree(model, spot_m, wild_species(rng))
        elif room_m >= 2.2:
            add_tree(model, spot_m, CHERRY if rng.random() < 0.12 else APPLE)


def wild_species(rng: np.random.Generator) -> Species:
    return list(_WILD)[rng.choice(len(_WILD), p=list(_WILD.values()))]


def _core(crown_m: Floats, foot_m: Floats, colour: Floats) -> Discs:
    """Return dark balls up the middle, so that gaps between the leaves show shade and not sky."""
    radii_m, heights_m = crown_m.T
    levels_m = np.linspace(heights_m[1], heights_m[-1], 8)[1:-2]
    sizes_m = 0.6 * np.interp(levels_m, heights_m, radii_m)
    return Discs.of(foot_m + levels_m[:, None] * UP, UP, 0.6 * colour, sizes_m, roundness=1)


def _leaves(
    rng: np.random.Generator,
    crown_m: Floats,
    foot_m: Floats,
    colour: Floats,
    clump_m: float,
    leaf_m: float,
) -> Discs:
    """Return clumps of leaves over the crown, each shaded as a ball. A far clump is one splat."""
    per_clump = _LEAVES_PER_CLUMP if leaf_m < _DISTANT_LEAF_M else 1
    centres_m, outward = _over_crown(crown_m, per_clump * leaf_m**2)
    centres_m += rng.normal(0, 0.32 * clump_m, centres_m.shape) - 0.45 * clump_m * outward
    shape = len(centres_m), per_clump
    bulge = unit(rng.normal(size=(*shape, 3)) + 0.9 * outward[:, None] + 0.4 * UP)
    leaves_m = foot_m + centres_m[:, None] + clump_m * bulge * (1 if per_clump > 1 else 0.4)
    normals = unit(bulge + 0.7 * outward[:, None])
    tones = rng.normal(1, 0.06, (len(centres_m), 1, 1)) * rng.normal(1, 0.085, (*shape, 1))
    tones *= 0.95 + 0.15 * normals[..., 2:]
    colours = (colour * tones).reshape(-1, 3)
    size_m = 0.85 * leaf_m  # so that the dark core shows between them
    return Discs.of(leaves_m.reshape(-1, 3), normals.reshape(-1, 3), colours, size_m, roundness=0.6)


def _over_crown(crown_m: Floats, each_m2: float) -> tuple[Floats, Floats]:
    """Return points and normals over a crown, in a sunflower spiral, with this area for each."""
    profile_m = spaced(crown_m, 0.3)
    area_m2 = np.cumsum(2 * np.pi * profile_m[:, 0] * np.gradient(distances_m(profile_m)))
    rows = np.searchsorted(area_m2, np.arange(each_m2 / 2, area_m2[-1], each_m2))
    angles_rad = _GOLDEN_ANGLE_RAD * np.arange(len(rows))
    around = np.column_stack([np.cos(angles_rad), np.sin(angles_rad), np.zeros(len(rows))])
    wider, higher = unit(np.gradient(profile_m, axis=0))[rows].T[..., None]
    radii_m, heights_m = profile_m[rows].T[..., None]
    return radii_m * around + heights_m * UP, higher * around - wider * UP


def _lifted(line_m: Floats, z_m: float) -> Floats:
    return np.column_stack([line_m, np.full(len(line_m), z_m)])
