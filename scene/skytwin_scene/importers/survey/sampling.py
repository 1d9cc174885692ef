"""Coloured points that are spread evenly over a survey's triangles."""

import math
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import PIL.Image
from numpy.typing import NDArray

from skytwin_core.files.images import decode_image, read_image_bytes
from skytwin_core.utils.arrays import Floats, Image, Ints
from skytwin_scene.importers.survey.parts import BLOCK_POINTS, Material, MeshBlock, PointBlock
from skytwin_scene.mesh.sampling import even_shares

MAX_TEXTURE_PIXELS = 13_000**2

_LEAST_POINTS = 100_000
"""A whole file gets at least this many, so that its edges are sharp however plain its colours."""
_POINTS_PER_FACE = 2
_UNPAINTED = 0.6


def decode_texture(content: bytes, where: object) -> Image:
    """Return a texture's pixels. It may be larger than other pictures."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", PIL.Image.DecompressionBombWarning)
        return decode_image(content, where, MAX_TEXTURE_PIXELS)


def read_texture(path: Path) -> Image:
    return decode_texture(read_image_bytes(path), path)


def sampled(block: MeshBlock, most_points: float, spacing: float | None) -> Iterator[PointBlock]:
    """Yield points on a block: one for each texel, up to `most_points`, or else `spacing` apart."""
    areas = [
        _in_parts(lambda faces: _areas(block.positions[faces]), m.faces) for m in block.materials
    ]
    whole = sum(float(each.sum()) for each in areas)
    for material, own in zip(block.materials, areas, strict=True):
        if not (area := float(own.sum())):
            continue
        texture = material.texture() if material.texture else None
        least = _LEAST_POINTS * block.share * area / whole
        count = min(max(_detail(material, texture), least), most_points * area / whole)
        count = math.ceil(area / spacing**2 if spacing else count)
        ends = np.cumsum(own)
        for start in range(0, count, BLOCK_POINTS):
            numbers = np.arange(start, min(start + BLOCK_POINTS, count))
            rows = np.searchsorted(ends, (numbers + 0.5) * ends[-1] / count)
            shares = even_shares(numbers)
            weights = np.column_stack([1 - shares.sum(axis=1), shares])
            rgb = _colours(block, material, texture, rows, weights) if block.is_coloured else None
            positions = _blended(block.positions[material.faces[rows]], weights)
            yield PointBlock(
                positions, None if rgb is None else np.rint(255 * rgb).astype(np.uint16)
            )


def _in_parts(measure: Callable[[NDArray[Any]], Floats], rows: NDArray[Any]) -> Floats:
    """Return `measure(rows)`, without holding its intermediate arrays for all rows at once."""
    return np.concatenate([measure(part) for part in np.array_split(rows, 1 + len(rows) // 2**16)])


def _areas(corners: Floats) -> Floats:
    sides = corners[:, 1:] - corners[:, :1]
    return np.asarray(np.linalg.norm(np.cross(sides[:, 0], sides[:, 1]), axis=1) / 2)


def _detail(material: Material, texture: Image | None) -> float:
    """Return how many points would show all of a material's detail."""
    if texture is None or material.uv is None:
        return _POINTS_PER_FACE * len(material.faces)
    areas = _in_parts(lambda uv: _areas(np.pad(uv, [(0, 0), (0, 0), (0, 1)])), material.uv)
    covered = float(np.nansum(areas))
    return max(covered * texture.shape[0] * texture.shape[1], len(material.faces))


def _colours(
    block: MeshBlock, material: Material, texture: Image | None, rows: Ints, weights: Floats
) -> Floats:
    factors = [] if material.tint_rgb is None else [material.tint_rgb]
    if texture is not None and material.uv is not None:
        size = np.array(texture.shape[1::-1])
        wrapped = np.nan_to_num(_blended(material.uv[rows], weights) % 1)
        columns, lines = np.minimum(wrapped * size, size - 1).astype(np.int64).T
        factors.append(texture[lines, columns] / 255)
    if block.vertex_rgb is not None and texture is None:
        factors.append(_blended(block.vertex_rgb[material.faces[rows]], weights))
    rgb = math.prod(factors, start=np.ones((len(rows), 3))) * (1 if factors else _UNPAINTED)
    return np.asarray(np.clip(np.nan_to_num(rgb), 0, 1))


def _blended(at_corners: Floats, weights: Floats) -> Floats:
    return np.asarray(np.einsum("nk,nkc->nc", weights, at_corners))
