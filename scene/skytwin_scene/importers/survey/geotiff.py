"""A GeoTIFF surface model and its orthophoto, through rasterio, as tiles of textured triangles."""

import itertools
import math
import os
import re
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from skytwin_core.files.access import require_file
from skytwin_core.utils.arrays import Floats, Image
from skytwin_core.utils.errors import SkyTwinError
from skytwin_scene.importers.frame.placement import Reference, parse_crs
from skytwin_scene.importers.kinds import TIFF_SUFFIXES
from skytwin_scene.importers.survey.parts import Material, MeshBlock, SurveyFile, damaged
from skytwin_scene.importers.survey.sidecars import reference_beside
from skytwin_scene.mesh.load import require_reader

MAX_RASTER_PIXELS = 20_000_000_000
FINEST_CELL_M = 0.25
MOST_CELLS = 4_000_000

_TILE_CELLS = 256
_MOST_TEXELS_PER_CELL = 8
_HEIGHTS = (-1_500.0, 30_000.0)
"""A value outside these marks a hole, as -9999 does in files that do not declare it."""
_METRES_PER_DEGREE = 111_000.0
_UNITS_M = {"m": 1.0, "metre": 1.0, "meter": 1.0, "ft": 0.3048, "foot": 0.3048}
_ORTHO_NAME = re.compile(r"ortho|mosaic|(^|[\W_])dom|^result$", re.IGNORECASE)
_ORTHO_FOLDERS = (".", "../odm_orthophoto", "../2_mosaic")
_NO_SYSTEM = "EPSG:3857"
"""Resampling needs a system. Any will do, as long as both of its sides have the same."""
_GREY = 128


def open_geotiff(path: Path, orthophoto: Path | None) -> SurveyFile:
    with _raster(path) as surface:
        if surface.count > 2:
            raise SkyTwinError(
                f"{path}: this is a picture, such as an orthophoto, and has no heights. "
                "Import the surface model (DSM), and give this file as --ortho."
            )
        reference = reference_beside(path)
        if surface.crs:
            reference = Reference(parse_crs(surface.crs.to_wkt(), path), is_own=True)
        reference = replace(reference, height_unit_m=_UNITS_M.get(surface.units[0]))
    return SurveyFile(path, lambda: _blocks(path, orthophoto), reference, is_mapped=True)


def orthophoto_beside(surface: Path) -> Path | None:
    """Return the orthophoto where survey programs leave it. If there are several, ask which."""
    found = [
        Path(os.path.normpath(file))
        for folder in _ORTHO_FOLDERS
        for file in sorted((surface.parent / folder).glob("[!.]*"))
        if file.suffix.lower() in TIFF_SUFFIXES and _ORTHO_NAME.search(file.stem)
        if file.name != surface.name and not file.stem.endswith(".original")
    ]
    if len(found) > 1:
        names = ", ".join(file.name for file in found[:5])
        raise SkyTwinError(f"{surface}: which is its orthophoto, of {names}? Give it as --ortho.")
    return found[0] if found else None


@contextmanager
def _raster(path: Path) -> Iterator[Any]:
    require_file(path, "GeoTIFF")
    rasterio = require_reader("rasterio", path, "a GeoTIFF")
    with _reading(path), warnings.catch_warnings():
        warnings.simplefilter("ignore", rasterio.errors.NotGeoreferencedWarning)
        # Other drivers would follow what a file names, even over the network.
        raster = rasterio.open(path.absolute(), driver="GTiff")
    with rasterio.Env(GDAL_CACHEMAX=2**27), raster, _reading(path):
        if raster.transform.is_identity or not 0 < abs(raster.transform.determinant) < math.inf:
            raise SkyTwinError(f"{path}: this TIFF has no place on a map. Export it as a GeoTIFF.")
        if raster.width * raster.height > MAX_RASTER_PIXELS:
            raise SkyTwinError(
                f"{path}: it has over {MAX_RASTER_PIXELS:,} pixels, the limit. Scale it down."
            )
        yield raster


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except SkyTwinError:
        raise
    except Exception as error:  # GDAL's errors have no public base
        raise damaged(path, "GeoTIFF", error.__cause__ or error) from error


def _blocks(path: Path, orthophoto: Path | None) -> Iterator[MeshBlock]:
    with ExitStack() as stack:
        photo = stack.enter_context(_raster(orthophoto)) if orthophoto else None
        surface = stack.enter_context(_raster(path))
        step, is_seen = _pixels_per_cell(surface), photo is None
        rows, columns = (math.ceil(side / step) for side in surface.shape)
        corners = list(itertools.product(*(range(0, n - 1, _TILE_CELLS) for n in (rows, columns))))
        for row, column in corners:
            shape = min(_TILE_CELLS + 1, rows - row), min(_TILE_CELLS + 1, columns - column)
            grid = _regridded(surface.transform, step, column, row)
            if (block := _tile(_heights(surface, grid, shape), grid)) is None:
                continue
            if photo is not None:
                picture, has_colours = _picture(photo, surface, grid, shape, step)
                block, is_seen = _textured(block, picture, shape), is_seen or has_colours
            yield replace(block, share=(shape[0] - 1) * (shape[1] - 1) / (rows * columns))
    if not is_seen:
        raise SkyTwinError(f"{orthophoto}: it shows no part of {path.name}. Give --ortho its own.")


def _regridded(grid: Any, step: float, column: int = 0, row: int = 0) -> Any:
    """Return the transform of a grid whose cells are `step` of this one's, from one of them on."""
    return grid @ grid.scale(step) @ grid.translation(column, row)


def _pixels_per_cell(surface: Any) -> int:
    unit_m = 1.0
    if crs := surface.crs:
        unit_m = _METRES_PER_DEGREE if crs.is_geographic else crs.units_factor[1]
    finest = int(FINEST_CELL_M / (unit_m * max(surface.res)))
    return max(
        min(finest, min(surface.shape) // 2),
        math.ceil(math.sqrt(math.prod(surface.shape) / MOST_CELLS)),
    )


def _resampled(raster: Any, band: int, out: Any, grid: Any, crs: Any, how: str) -> None:
    """Fill `out` from a band. What the band does not cover becomes NaN."""
    import rasterio.warp

    rasterio.warp.reproject(
        rasterio.band(raster, band),
        out,
        src_crs=raster.crs or crs or _NO_SYSTEM,
        dst_crs=crs or raster.crs or _NO_SYSTEM,
        dst_transform=grid,
        dst_nodata=np.nan,
        resampling=rasterio.warp.Resampling[how],
    )


def _heights(surface: Any, grid: Any, shape: tuple[int, int]) -> Floats:
    """Return each cell's highest value, so that no mast is smoothed away. A hole is NaN."""
    heights = np.empty(shape)
    _resampled(surface, 1, heights, grid, surface.crs, "max")
    heights = heights * surface.scales[0] + surface.offsets[0]
    return np.where((heights > _HEIGHTS[0]) & (heights < _HEIGHTS[1]), heights, np.nan)


def _tile(heights: Floats, grid: Any) -> MeshBlock | None:
    """Return the triangles between the middles of the cells that have a height, if any do."""
    rows, columns = np.indices(heights.shape).reshape(2, -1) + 0.5
    positions = np.column_stack([*(grid @ (columns, rows)), heights.ravel()])
    width = heights.shape[1]
    firsts = np.arange(heights.size).reshape(heights.shape)[:-1, :-1].reshape(-1, 1, 1)
    faces = (firsts + np.array([[0, width, 1], [1, width, width + 1]])).reshape(-1, 3)
    faces = faces[np.isfinite(positions[faces, 2]).all(axis=1)]
    if len(faces) == 0:
        return None
    positions[np.isnan(positions[:, 2]), 2] = np.nanmedian(heights)
    return MeshBlock(positions, [Material(faces if grid.determinant < 0 else faces[:, ::-1])])


def _picture(
    photo: Any, surface: Any, grid: Any, shape: tuple[int, int], step: int
) -> tuple[Image, bool]:
    """Return a tile of the orthophoto, grey where it has nothing, and whether it has anything."""
    finer = math.sqrt(math.prod(photo.shape) / math.prod(surface.shape))
    texels = int(np.clip(round(step * finer), 1, _MOST_TEXELS_PER_CELL))
    bands = [1, 2, 3] if photo.count >= 3 else [1, 1, 1]
    bands += [n for n, kind in enumerate(photo.colorinterp, start=1) if kind.name == "alpha"][:1]
    layers = np.empty((len(bands), texels * shape[0], texels * shape[1]), np.float32)
    with _reading(Path(photo.name)):
        for band, layer in zip(bands, layers, strict=True):
            _resampled(photo, band, layer, _regridded(grid, 1 / texels), surface.crs, "average")
    shown = np.isfinite(layers).any(axis=0) & (layers[3:] > 0).all(axis=0)
    white = {"uint8": 255, "uint16": 65535}.get(photo.dtypes[0], 1)
    rgb = np.where(shown, np.clip(np.nan_to_num(layers[:3]) * (255 / white), 0, 255), _GREY)
    return np.moveaxis(np.rint(rgb), 0, 2).astype(np.uint8), bool(shown.any())


def _textured(block: MeshBlock, picture: Image, shape: tuple[int, int]) -> MeshBlock:
    uv = (np.indices(shape).reshape(2, -1).T + 0.5)[:, ::-1] / shape[::-1]
    faces = block.faces
    return replace(block, materials=[Material(faces, lambda: picture, uv[faces])])
