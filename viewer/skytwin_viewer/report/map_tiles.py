"""A scene from straight above, as square tiles that all the maps of a report share."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from skytwin_core.geometry.camera import Camera, Intrinsics
from skytwin_core.utils.arrays import Floats, Image
from skytwin_core.utils.errors import SkyTwinError
from skytwin_scene.mesh.collision import Mesh
from skytwin_scene.scene import Scene
from skytwin_scene.sky import Sky
from skytwin_viewer.model.html import data_url
from skytwin_viewer.model.preview import draft_renderer

TILE_PX = 256
_LEAST_ACROSS_PX = 450
"""A sharp map is from this many pixels wide to twice as many."""
_SHARES = (0.65, 0.85, 1.0)
"""Past each share of the budget, new tiles are made half as sharp; past the last, none are made."""
_COARSEST = 6
_LEAST_CHARGE_BYTES = 3000
"""A plain tile takes little room, but as long to draw as any other."""
_EYE_HEIGHT_M = 10_000.0
"""High enough that towers do not lean, and low enough for depths in float32."""
_BACKDROP = (17 / 255, 22 / 255, 29 / 255)
"""A map's own background in card.css, so that no tile's edge shows."""
_LOW_RGB, _HIGH_RGB = np.array([0.20, 0.25, 0.31]), np.array([0.58, 0.63, 0.70])
_TO_SUN = np.array([-0.35, 0.35, 0.87])


@dataclass(frozen=True)
class Tile:
    id: str
    west_m: float
    north_m: float
    side_m: float
    url: str


@dataclass(frozen=True, eq=False)
class _Painter:
    origin: str
    bounds_m: Floats
    paint: Callable[[Floats, float], Image]
    """From a tile's centre and side."""


class Atlas:
    """Maps that ask first get the sharpest ground."""

    def __init__(self, most_bytes: int) -> None:
        self.tiles: dict[tuple[Scene, int, int, int], Tile] = {}
        self.blurred = 0
        """How many maps got less than they asked for."""
        self._most_bytes, self._bytes = most_bytes, 0
        self._painters: dict[Scene, _Painter | str] = {}

    def cover(self, scene: Scene | None, low_m: Floats, high_m: Floats) -> tuple[list[Tile], str]:
        """The tiles under a rectangle, and what they show."""
        if scene is None:
            return [], "no scene was given"
        if scene not in self._painters:
            self._painters[scene] = _painter(scene)
        painter = self._painters[scene]
        if isinstance(painter, str):
            return [], painter
        name = f"{scene.name}{' (synthetic)' * scene.synthetic}"
        sharp = math.floor(math.log2((high_m - low_m)[0] * TILE_PX / _LEAST_ACROSS_PX))
        low_m = np.maximum(low_m, painter.bounds_m[0, :2])
        high_m = np.minimum(high_m, painter.bounds_m[1, :2])
        if (low_m > high_m).any():
            return [], f"outside {name}"
        for coarser in range(_COARSEST):
            cells = _cells(low_m, high_m, sharp + coarser)
            affordable = self._bytes < self._most_bytes * _SHARES[min(coarser, len(_SHARES) - 1)]
            if affordable or all((scene, *cell) in self.tiles for cell in cells):
                self.blurred += coarser > 0
                tiles = [self._tile(scene, painter, *cell) for cell in cells]
                return tiles, f"{name}, from its {painter.origin}"
        self.blurred += 1
        return [], f"{name} left out, to keep the file small"

    def _tile(self, scene: Scene, painter: _Painter, level: int, column: int, row: int) -> Tile:
        key, side_m = (scene, level, column, row), 2.0**level
        if key not in self.tiles:
            image = painter.paint(side_m * np.array([column + 0.5, row + 0.5]), side_m)
            url = data_url(image, TILE_PX, "webp", quality=70)
            self._bytes += max(len(url), _LEAST_CHARGE_BYTES)
            id = f"tile{len(self.tiles)}"
            self.tiles[key] = Tile(id, column * side_m, (row + 1) * side_m, side_m, url)
        return self.tiles[key]


def _cells(low_m: Floats, high_m: Floats, level: int) -> list[tuple[int, int, int]]:
    first, last = (np.floor(corner_m / 2.0**level).astype(int) for corner_m in (low_m, high_m))
    columns, rows = map(range, first, last + 1)
    return [(level, column, row) for column in columns for row in rows]


def _painter(scene: Scene) -> _Painter | str:
    """Or why there is none."""
    try:
        return _of_splats(scene) or _of_mesh(scene.mesh) or f"{scene.name} has no splats or mesh"
    except SkyTwinError as error:
        return _of_mesh(scene.mesh) or str(error)


def _of_splats(scene: Scene) -> _Painter | None:
    store = scene.splats
    renderer = store and draft_renderer(replace(scene, sky=Sky(_BACKDROP, _BACKDROP)))
    if not store or not renderer:
        return None
    heights_m = store.splats.centres_m[:: len(store) // 20_000 + 1, 2]
    ground_m, tall_m = np.quantile(heights_m, [0.3, 0.995])
    # A scan has splats of sky and stray ones high above it, which would veil the ground.
    ceiling_m = max(tall_m, scene.mesh.bounds_m[1, 2] if scene.mesh else tall_m) + 1

    def paint(centre_m: Floats, side_m: float) -> Image:
        focal_px = TILE_PX * _EYE_HEIGHT_M / side_m
        lens = Intrinsics(TILE_PX, TILE_PX, focal_px, focal_px, TILE_PX / 2, TILE_PX / 2)
        target_m = np.append(centre_m, ground_m)
        camera = Camera.looking_at(lens, np.append(centre_m, ground_m + _EYE_HEIGHT_M), target_m)
        near_m = max(_EYE_HEIGHT_M - float(ceiling_m - ground_m), 1.0)
        return renderer.render([replace(camera, near_m=near_m)])[0]

    return _Painter("splats", store.bounds_m, paint)


def _of_mesh(mesh: Mesh | None) -> _Painter | None:
    if mesh is None:
        return None
    return _Painter("mesh", mesh.bounds_m, lambda centre_m, side_m: _relief(mesh, centre_m, side_m))


def _relief(mesh: Mesh, centre_m: Floats, side_m: float) -> Image:
    """Lighter where higher, with shadows, and a line along every step in height."""
    pixel_m = side_m / TILE_PX
    offsets_m = pixel_m * (np.arange(TILE_PX + 1) + 0.5) - side_m / 2
    xy_m = (centre_m + np.stack(np.meshgrid(offsets_m, -offsets_m), axis=-1)).reshape(-1, 2)
    z_m = mesh.top_z_m(xy_m)
    missed, (low_m, high_m) = np.isnan(z_m), mesh.bounds_m[:, 2]
    z_m[missed] = low_m
    height = np.sqrt(np.clip((z_m - low_m) / max(high_m - low_m, 10), 0, 1))
    rgb = _LOW_RGB + height[:, None] * (_HIGH_RGB - _LOW_RGB)
    rgb[mesh.cast(np.column_stack([xy_m, z_m + pixel_m]), _TO_SUN)[1] >= 0] *= 0.72
    rgb[missed] = _BACKDROP
    rgb, z_m = rgb.reshape(TILE_PX + 1, -1, 3)[:-1, :-1], z_m.reshape(TILE_PX + 1, -1)
    step_m = np.hypot(np.diff(z_m, axis=0)[:, :-1], np.diff(z_m, axis=1)[:-1])
    rgb *= 1 + 0.3 * np.clip(step_m / (4 * pixel_m), 0, 1)[..., None]
    return np.asarray(np.clip(rgb, 0, 1) * 255 + 0.5, np.uint8)
