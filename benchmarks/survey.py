"""Synthetic survey scenes of any size: rolling ground with fields, roads, houses and trees.

    python -m benchmarks.survey 100_000_000 survey.ply

A scene is square lots of 100,000 splats, in rings about the origin, so a smaller scene is exactly
the middle of a larger one. As in an export merged from blocks, the file goes lot by lot, with no
order within a surface. One lot is in memory at a time.
"""

import argparse
import itertools
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from skytwin_core.files.access import written_whole
from skytwin_core.utils.arrays import Floats
from skytwin_scene.splats.data import SH_C0

PER_M2 = 64.0
LOT_SPLATS = 100_000
HILL_M = 3.0

_PROPERTIES = "x y z f_dc_0 f_dc_1 f_dc_2 opacity scale_0 scale_1 scale_2 rot_0 rot_1 rot_2 rot_3"
_CROPS = np.array([(0.3, 0.5, 0.2), (0.45, 0.58, 0.22), (0.72, 0.64, 0.3), (0.45, 0.35, 0.22)])
_ROOFS = np.array([(0.7, 0.3, 0.2), (0.55, 0.55, 0.52), (0.8, 0.5, 0.3)])
_ROAD, _WALL, _LEAVES = (0.27, 0.27, 0.27), (0.88, 0.84, 0.74), (0.14, 0.36, 0.14)
_EVEN = (np.arange(LOT_SPLATS) * np.array([[0.7548776662466927], [0.5698402909980532]]) % 1).astype(
    np.float32
)
"""(2, n): the first points of this sequence, however many, cover the unit square evenly."""


@dataclass(frozen=True)
class Surface:
    area_m2: float
    at: Callable[[Floats, Floats], tuple[Floats, Floats, Floats]]
    """From points of the unit square to (3, n) places in metres, unit normals and colours."""


def ground_z_m(x_m: Floats, y_m: Floats) -> Floats:
    return HILL_M * np.sin(x_m / 90) * np.sin(y_m / 70)


def half_side_m(count: int, per_m2: float = PER_M2) -> float:
    """The ground is complete this far from the origin, along x and y."""
    return math.isqrt(count // LOT_SPLATS) // 2 * math.sqrt(LOT_SPLATS / per_m2)


def write_survey(path: Path, count: int, per_m2: float = PER_M2) -> None:
    lines = ["ply", "format binary_little_endian 1.0", f"element vertex {count}"]
    lines += [f"property float {name}" for name in _PROPERTIES.split()] + ["end_header\n"]
    with written_whole(path) as partial, partial.open("wb") as file:
        file.write("\n".join(lines).encode())
        for first, (column, row) in zip(range(0, count, LOT_SPLATS), _lots(), strict=False):
            file.write(_lot(column, row, math.sqrt(LOT_SPLATS / per_m2))[: count - first].data)


def survey_file(folder: Path, count: int) -> Path:
    """Such as `10m.ply`, written unless it is there."""
    path = folder / f"{count / 1e6:g}m.ply"
    if not path.exists():
        write_survey(path, count)
    return path


def _lots() -> Iterator[tuple[int, int]]:
    for ring in itertools.count(1):
        square = itertools.product(range(-ring, ring), repeat=2)
        yield from (lot for lot in square if min(lot) == -ring or max(lot) == ring - 1)


def _lot(column: int, row: int, side_m: float) -> Floats:
    """The file's rows. Each surface gets splats in proportion to its area."""
    rng = np.random.default_rng([column % 2**32, row % 2**32])
    corner_m = side_m * np.array([column, row])
    surfaces = [_ground(corner_m, side_m, _CROPS[rng.integers(len(_CROPS))])]
    places_m = corner_m + side_m * rng.uniform([0.25, 0.3], [0.4, 0.7])
    if rng.random() < 0.4:
        surfaces += _house(places_m, rng.uniform([8, 8, 5], [14, 14, 16]), rng.choice(_ROOFS))
    for _ in range(rng.integers(4)):
        surfaces.append(_tree(corner_m + side_m * rng.uniform([0.8, 0.2], 0.9), rng.uniform(2, 3)))
    areas_m2 = np.cumsum([0, *(surface.area_m2 for surface in surfaces)])
    starts = np.rint(LOT_SPLATS * areas_m2 / areas_m2[-1]).astype(int)
    columns = np.empty((14, LOT_SPLATS), np.float32)
    normals = np.empty((3, LOT_SPLATS), np.float32)
    for surface, start, stop in zip(surfaces, starts, starts[1:], strict=False):
        part = slice(start, stop)
        columns[:3, part], normals[:, part], columns[3:6, part] = surface.at(*_EVEN[:, part])
    _make_discs(columns, normals, math.sqrt(areas_m2[-1] / LOT_SPLATS), rng)
    return np.ascontiguousarray(columns.T)


def _make_discs(
    columns: Floats, normals: Floats, spacing_m: float, rng: np.random.Generator
) -> None:
    """Given places and colours, fill in flat splats of uneven size, shade and opacity."""
    noise = rng.random((5, LOT_SPLATS), np.float32)
    x, y, z = normals
    light = 0.7 + 0.25 * z + 0.15 * x - 0.1 * y + 0.15 * noise[0]
    columns[3:6] = (columns[3:6] * light - 0.5) / SH_C0
    columns[6] = 1 + 3 * noise[1]
    columns[7:10] = np.log(np.float32([[0.6], [0.6], [0.1]]) * spacing_m) + 0.6 * noise[2:]
    columns[10:] = 1.001 + z, -y, x, 0 * z  # The shortest turn from z to the normal.


def _ground(corner_m: Floats, side_m: float, crop: Floats) -> Surface:
    def at(u: Floats, v: Floats) -> tuple[Floats, Floats, Floats]:
        x_m, y_m = float(corner_m[0]) + side_m * u, float(corner_m[1]) + side_m * v
        field = crop.astype(np.float32)[:, None] * (1 + 0.12 * np.sin(3 * y_m))
        colours = np.where(np.minimum(u, v) * side_m < 4, np.float32(_ROAD)[:, None], field)
        return np.stack([x_m, y_m, ground_z_m(x_m, y_m)]), np.array([[0], [0], [1]]), colours

    return Surface(side_m**2, at)


def _house(place_m: Floats, size_m: Floats, roof: Floats) -> list[Surface]:
    low_m = np.array([*place_m, ground_z_m(*place_m) - 0.5])
    x, y, z = np.diag(size_m)
    walls = (low_m, x, z), (low_m + x, y, z), (low_m + x + y, -x, z), (low_m + y, -y, z)
    return [_panel(low_m + z, x, y, roof), *(_panel(*wall, np.array(_WALL)) for wall in walls)]


def _panel(corner_m: Floats, along_m: Floats, up_m: Floats, colour: Floats) -> Surface:
    normal = np.cross(along_m, up_m)
    area_m2 = float(np.linalg.norm(normal))

    def at(u: Floats, v: Floats) -> tuple[Floats, Floats, Floats]:
        window = (u * 4 % 1 > 0.55) & (v * up_m[2] % 3 > 1.6)
        places_m = corner_m[:, None] + along_m[:, None] * u + up_m[:, None] * v
        return places_m, normal[:, None] / area_m2, colour[:, None] * np.where(window, 0.3, 1)

    return Surface(area_m2, at)


def _tree(place_m: Floats, radius_m: float) -> Surface:
    middle_m = np.array([*place_m, ground_z_m(*place_m) + radius_m])

    def at(u: Floats, v: Floats) -> tuple[Floats, Floats, Floats]:
        ring = 2 * np.sqrt(v * (1 - v))
        normals = np.stack([ring * np.cos(math.tau * u), ring * np.sin(math.tau * u), 2 * v - 1])
        return middle_m[:, None] + radius_m * normals, normals, np.array(_LEAVES)[:, None]

    return Surface(4 * math.pi * radius_m**2, at)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("count", type=int)
    parser.add_argument("path", type=Path)
    parser.add_argument("--per-m2", type=float, default=PER_M2)
    settings = parser.parse_args()
    write_survey(settings.path, settings.count, settings.per_m2)


if __name__ == "__main__":
    main()
