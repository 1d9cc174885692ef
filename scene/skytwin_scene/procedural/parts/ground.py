"""The land as one layer of splats: small along edges, large where it is plain or far away."""

from dataclasses import dataclass

import numpy as np
from PIL import Image
from scipy import ndimage

from skytwin_core.utils.arrays import Bools, Floats
from skytwin_scene.procedural import layout, palette
from skytwin_scene.procedural.discs import LIFT_M, Discs
from skytwin_scene.procedural.lighting import TO_SUN, Daylight
from skytwin_scene.procedural.model import UP, TownModel, triangulated
from skytwin_scene.procedural.paints import mix
from skytwin_scene.procedural.plan import circle


@dataclass(frozen=True)
class _Ring:
    """A square of land with a hole for the ring before it."""

    reach_m: float
    cell_m: float
    """The spacing of its smallest splats."""
    contrasts: tuple[float, ...]
    """For each doubling of that size, the step in colour above which a splat is split."""


_RINGS = (
    _Ring(layout.TOWN_REACH_M, 0.25, (0.24, 0.1)),
    _Ring(400, 1.25, (0.19, 0.08)),
    _Ring(800, 5, (0.14,)),
    _Ring(1600, 20, (0.14,)),
    _Ring(layout.HORIZON_M, 80, ()),
)
_PENUMBRA_CELLS = 0.7
_MOTTLING = ((40, 0.04), (9, 0.022))
"""The size in cells and the strength of the blotches that keep plain ground from looking flat."""
_GRAIN = 0.018
_RIPPLES = 260


def add_terrain(model: TownModel) -> None:
    """Add the ground's mesh. Its grid bends with the river, so the banks need few triangles."""
    reach_m, town_m = layout.COUNTRY_REACH_M, layout.TOWN_REACH_M
    x_m = np.union1d(np.arange(-reach_m, reach_m + 1, 20.0), np.arange(-town_m, town_m, 10.0))
    north_m = [layout.WATER_HALF_WIDTH_M, layout.VALLEY_HALF_WIDTH_M, 50, 100, 150, 200, 300, 500]
    offsets_m = np.union1d(north_m, np.negative(north_m))
    edge_m = np.full_like(x_m, reach_m)
    y_m = np.vstack([-edge_m, layout.river_y_m(x_m) + offsets_m[:, None], edge_m])
    y_m = np.clip(y_m, -reach_m, reach_m)
    grid_m = np.stack(np.broadcast_arrays(x_m, y_m, layout.ground_z_m(x_m, y_m)), axis=-1)
    model.triangles_m.append(triangulated(grid_m))


def add_river(model: TownModel) -> None:
    x_m = np.arange(-layout.HORIZON_M, layout.HORIZON_M, 4.0)
    y_m = layout.river_y_m(x_m)

    def band(half_width_m: float, ripple_m: float) -> Floats:
        ripples_m = ndimage.gaussian_filter1d(model.rng.normal(0, ripple_m, (2, len(x_m))), 1)
        north_m = np.column_stack([x_m, y_m + half_width_m + ripples_m[0]])
        south_m = np.column_stack([x_m, y_m - half_width_m + ripples_m[1]])
        return np.vstack([north_m, south_m[::-1]])

    model.plan.pave(band(layout.VALLEY_HALF_WIDTH_M, 0.3), palette.REEDS)
    model.plan.tint(band(layout.WATER_HALF_WIDTH_M + 0.9, 0.6), palette.SAND)
    for depth in np.linspace(0, 1, 9):
        colour = mix(palette.SHALLOWS, palette.DEEPS, depth**0.7)
        model.plan.tint(band(layout.WATER_HALF_WIDTH_M * (1 - 0.7 * depth), 0.2 + depth), colour)
    east_m = model.rng.uniform(-layout.TOWN_REACH_M, layout.TOWN_REACH_M, _RIPPLES)
    add_ripples(model, np.column_stack([east_m, layout.river_y_m(east_m)]), spread_m=7.5)


def add_ripples(model: TownModel, near_m: Floats, spread_m: float) -> None:
    """Add streaks of sky to the water, one within `spread_m` of each point."""
    rng = model.rng
    for centre_m in near_m + rng.uniform(-spread_m, spread_m, near_m.shape) * (0.5, 1):
        colour = mix(palette.DEEPS, palette.SKY_IN_GLASS, rng.uniform(0.15, 0.5))
        model.plan.tint(circle(centre_m, (rng.uniform(1, 3.5), 0.3), sides=8), colour)


def lit_ground(model: TownModel, daylight: Daylight) -> Discs:
    parts, hole_m = [], 0.0
    for ring in _RINGS:
        image = model.plan.picture(ring.reach_m, ring.cell_m)
        image *= _light(ring, daylight, model.rng)
        parts += _discs(image, ring, hole_m, model.rng)
        hole_m = ring.reach_m
    return Discs.join(parts)


def _light(ring: _Ring, daylight: Daylight, rng: np.random.Generator) -> Floats:
    """Return the light on a ring's picture.

    It is computed at half resolution, as shadows are soft.
    """
    size = round(ring.reach_m / ring.cell_m)
    points_m = _points_m(np.ones((size, size), dtype=bool), ring.reach_m)
    normals = _normals(points_m)
    sunny = daylight.sunny(points_m + 4 * LIFT_M * UP).reshape(size, size)
    sun = ndimage.gaussian_filter(sunny, _PENUMBRA_CELLS).ravel() * (normals @ TO_SUN)
    gain = daylight.gain(points_m, normals, sun).reshape(size, size, 3)
    for blotch, strength in _MOTTLING:
        gain *= _resized(rng.normal(1, strength, (size // blotch + 1,) * 2), size)[..., None]
    return np.stack([_resized(gain[..., channel], 2 * size) for channel in range(3)], axis=-1)


def _discs(image: Floats, ring: _Ring, hole_m: float, rng: np.random.Generator) -> list[Discs]:
    """Cover a ring with discs, by a quadtree. A cell is split if it would smear an edge."""
    pyramid = [image]
    for _ in ring.contrasts:
        pyramid.append(np.mean(_quarters(pyramid[-1]), axis=0))
    steps_m = abs(_steps_m(len(pyramid[-1]), ring.reach_m))
    wanted = np.maximum(steps_m[:, None], steps_m) > hole_m - ring.cell_m
    parts = []
    for level in reversed(range(len(pyramid))):
        split = np.zeros_like(wanted)
        if level:
            split = wanted & (_contrast(pyramid[level - 1]) > ring.contrasts[level - 1])
        kept = wanted & ~split
        points_m = _points_m(kept, ring.reach_m)
        colours = pyramid[level][kept] * rng.normal(1, _GRAIN, (len(points_m), 1))
        parts.append(Discs.of(points_m, _normals(points_m), colours, ring.cell_m * 2**level))
        wanted = split.repeat(2, axis=0).repeat(2, axis=1)
    return parts


def _contrast(image: Floats) -> Floats:
    """Return the largest step in colour in each 2 × 2 block and the cells around it."""
    padded = np.pad(image, ((1, 1), (1, 1), (0, 0)), mode="edge")
    extremes = []
    for extreme in (np.maximum, np.minimum):
        a, b, c, d = _quarters(padded)
        blocks = extreme(extreme(a, b), extreme(c, d))
        rows = extreme(blocks[:-1], blocks[1:])
        extremes.append(extreme(rows[:, :-1], rows[:, 1:]))
    red, green, blue = np.moveaxis(extremes[0] - extremes[1], -1, 0)
    return np.asarray(np.maximum(np.maximum(red, green), blue))


def _quarters(image: Floats) -> list[Floats]:
    return [image[row::2, column::2] for row, column in np.ndindex(2, 2)]


def _steps_m(size: int, reach_m: float) -> Floats:
    return ((np.arange(size) + 0.5) * 2 / size - 1) * reach_m


def _points_m(cells: Bools, reach_m: float) -> Floats:
    """Return (n, 3) points on the ground in the middle of the chosen cells."""
    y_m, x_m = _steps_m(len(cells), reach_m)[np.array(np.nonzero(cells))]
    return np.column_stack([x_m, y_m, layout.ground_z_m(x_m, y_m)])


def _normals(points_m: Floats) -> Floats:
    """Return the ground's normals: up, except on the banks, which lean towards the river."""
    x_m, y_m, z_m = points_m.T
    normals = np.tile(UP.astype(np.float32), (len(points_m), 1))
    bank = (z_m < 0) & (z_m > layout.WATER_Z_M)
    run_m = layout.VALLEY_HALF_WIDTH_M - layout.WATER_HALF_WIDTH_M
    tilt_rad = np.arctan2(layout.WATER_Z_M, run_m)
    normals[bank, 1] = np.sin(tilt_rad) * np.sign(y_m[bank] - layout.river_y_m(x_m[bank]))
    normals[bank, 2] = np.cos(tilt_rad)
    return normals


def _resized(values: Floats, size: int) -> Floats:
    image = Image.fromarray(values.astype(np.float32))
    return np.asarray(image.resize((size, size), Image.Resampling.BICUBIC))
