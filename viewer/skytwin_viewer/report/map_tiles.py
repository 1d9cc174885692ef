"""A scene from straight above, as square tiles that all the maps of a report share."""

import math
from dataclasses import dataclass, replace

import numpy as np

from skytwin_core.geometry.camera import Camera, Intrinsics
from skytwin_core.utils.arrays import Floats, Image
from skytwin_core.utils.errors import SkyTwinError
from skytwin_scene.mesh.collision import Mesh
from skytwin_scene.render import Renderer
from skytwin_scene.render.mesh import ClayRenderer, ClayStyle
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
_SKY = Sky(_BACKDROP, _BACKDROP)
_SLATE = ClayStyle((0.3, 0.38, 0.48), (0.5, 0.6, 0.74), (0.9, 1, 1.15), (0.6, 0.7, 0.85), 5000)
"""Grey, and lighter where higher, so that a path's colours stand out."""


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
    renderer: Renderer
    bounds_m: Floats
    ground_m: float
    ceiling_m: float

    def paint(self, centre_m: Floats, side_m: float) -> Image:
        """Return a tile, as a camera far above its centre sees it."""
        focal_px = TILE_PX * _EYE_HEIGHT_M / side_m
        lens = Intrinsics(TILE_PX, TILE_PX, focal_px, focal_px, TILE_PX / 2, TILE_PX / 2)
        eye_m, target_m = (np.append(centre_m, self.ground_m + up) for up in (_EYE_HEIGHT_M, 0))
        near_m = max(_EYE_HEIGHT_M - float(self.ceiling_m - self.ground_m), 1.0)
        camera = replace(Camera.looking_at(lens, eye_m, target_m), near_m=near_m)
        return self.renderer.render([camera])[0]


class Atlas:
    """The tiles drawn so far, within a budget. Maps that ask first get the sharpest ones."""

    def __init__(self, most_bytes: int) -> None:
        self.tiles: dict[tuple[Scene, int, int, int], Tile] = {}
        self.blurred = 0
        """How many maps got less than they asked for."""
        self._most_bytes, self._bytes = most_bytes, 0
        self._painters: dict[Scene, _Painter | str] = {}

    def cover(self, scene: Scene | None, low_m: Floats, high_m: Floats) -> tuple[list[Tile], str]:
        """Return the tiles under a rectangle, and what they show."""
        if scene is None:
            return [], "no scene was given"
        if scene not in self._painters:
            self._painters[scene] = _painter(scene)
        painter = self._painters[scene]
        if isinstance(painter, str):
            return [], painter
        name = scene.label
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
    """Return what draws a scene's tiles, or why nothing can."""
    try:
        return _of_splats(scene) or _of_mesh(scene.mesh) or f"{scene.name} has no splats or mesh"
    except SkyTwinError as error:
        return _of_mesh(scene.mesh) or str(error)


def _of_splats(scene: Scene) -> _Painter | None:
    store = scene.splats
    renderer = store and draft_renderer(replace(scene, sky=_SKY))
    if not store or not renderer:
        return None
    heights_m = store.splats.centres_m[:: len(store) // 20_000 + 1, 2]
    ground_m, tall_m = np.quantile(heights_m, [0.3, 0.995])
    # A scan has splats of sky and stray ones high above it, which would veil the ground.
    ceiling_m = max(tall_m, scene.mesh.bounds_m[1, 2] if scene.mesh else tall_m) + 1
    return _Painter("splats", renderer, store.bounds_m, ground_m, ceiling_m)


def _of_mesh(mesh: Mesh | None) -> _Painter | None:
    if mesh is None:
        return None
    return _Painter("mesh", ClayRenderer(mesh, _SKY, _SLATE), mesh.bounds_m, *mesh.bounds_m[:, 2])
