"""What the readers of survey files yield: blocks of points, or of coloured triangles."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from skytwin_core.utils.arrays import Floats, Image, Ints
from skytwin_core.utils.errors import SkyTwinError
from skytwin_scene.importers.frame.placement import Reference

MAX_POINTS = 10_000_000_000
BLOCK_POINTS = 2**19


@dataclass(frozen=True, eq=False)
class PointBlock:
    positions: Floats
    """(n, 3) float64"""
    rgb: NDArray[np.uint16] | None
    """(n, 3), of 8 or of 16 bits. The brightest value of the whole survey shows which."""


@dataclass(frozen=True, eq=False)
class Material:
    """The colour of some triangles: a texture, or colours at their vertices, times a tint."""

    faces: Ints
    """(f, 3) rows of the block's vertices."""
    texture: Callable[[], Image] | None = None
    """It decodes the picture, so that only one is in memory at a time."""
    uv: Floats | None = None
    """(f, 3, 2) shares of the texture's width and height, from its top left corner."""
    tint_rgb: Floats | None = None


@dataclass(frozen=True, eq=False)
class MeshBlock:
    positions: Floats
    """(v, 3) float64"""
    materials: list[Material]
    vertex_rgb: Floats | None = None
    """(v, 3) from 0 to 1"""
    share: float = 1.0
    """How much of its file it is."""
    up: Floats | None = None
    """The direction that is up, if the format says."""

    @property
    def faces(self) -> Ints:
        return np.vstack([material.faces for material in self.materials])

    @property
    def is_coloured(self) -> bool:
        tinted = (each.texture or each.tint_rgb is not None for each in self.materials)
        return self.vertex_rgb is not None or any(tinted)


@dataclass(frozen=True, eq=False)
class SurveyFile:
    """A file whose header has been checked."""

    path: Path
    blocks: Callable[[], Iterator[PointBlock | MeshBlock]]
    reference: Reference
    point_count: int = 0
    """How many points a cloud lists."""
    is_mapped: bool = False
    """Whether the format always has z up and true lengths, as LAS and GeoTIFF do."""
    is_float64: bool = True
    """False if its positions may have been rounded to float32."""

    def __post_init__(self) -> None:
        if self.point_count > MAX_POINTS:
            raise SkyTwinError(
                f"{self.path}: it lists over {MAX_POINTS:,} points, the limit. Crop or thin it."
            )


def damaged(path: Path, what: str, cause: object) -> SkyTwinError:
    return SkyTwinError(
        f"{path}: the {what} is cut off or damaged ({cause!s:.200}). Copy or export it again."
    )
