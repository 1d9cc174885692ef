"""Finding the blocks of a DJI Terra export."""

import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from skytwin_core.geometry.georeference import Georeference
from skytwin_core.utils.errors import SkyTwinError
from skytwin_scene.importers.terra.frames import Frame, TangentFrame, read_frame

_SPLATS = "3dgs_ply"
_MESHES = ("terra_ply", "terra_obj")
_FARTHEST_ORIGIN_M = 20_000


@dataclass(frozen=True)
class Blocks:
    files: list[Path]
    frame: Frame


@dataclass(frozen=True)
class TerraExport:
    """The files of a DJI Terra export: splats, a mesh, or both."""

    splats: Blocks | None
    mesh: Blocks | None
    georeference: Georeference
    """The scene's frame: the mesh's, or else the splats', with UTM in place of ENU."""


def is_terra_export(folder: Path) -> bool:
    """Return whether a folder has Terra's splats, or a mesh with no colours to make any from."""
    is_textured = any(folder.glob("terra_obj/Block*/*.mtl"))
    names = (_SPLATS,) if is_textured else (_SPLATS, *_MESHES)
    return any((folder / name).is_dir() for name in names)


def read_terra_export(folder: Path) -> TerraExport:
    splats = _blocks(folder / _SPLATS, ("LOD0/point_cloud.ply",), "merged_3dgs.ply")
    meshes = (
        _blocks(folder / name, ("[!.]*.obj", "[!.]*.ply"), "merged_mesh.obj") for name in _MESHES
    )
    mesh = next(filter(None, meshes), None)
    if (leading := mesh or splats) is None:
        raise SkyTwinError(
            f"{folder}: it has no {_SPLATS}/Block*/LOD0/point_cloud.ply or {_MESHES[0]}/Block*. "
            "If it is a HUGE-Bench scene, it needs no import: give it to --scene."
        )
    frame = leading.frame
    georeference = frame.in_utm() if isinstance(frame, TangentFrame) else frame
    if splats and mesh:
        _require_near(folder, splats.frame, georeference)
    return TerraExport(splats, mesh, georeference)


def _require_near(folder: Path, splats: Frame, scene: Georeference) -> None:
    apart_m = np.linalg.norm(scene.position_m(splats.geodetic_rows(np.zeros(3))))
    if not apart_m <= _FARTHEST_ORIGIN_M:
        raise SkyTwinError(
            f"{folder / _SPLATS / 'metadata.xml'}: its origin is {apart_m / 1000:,.0f} km from the "
            "mesh's. Check that both metadata files come from this export."
        )


def _blocks(folder: Path, patterns: tuple[str, ...], merged: str) -> Blocks | None:
    blocks = sorted((each for each in folder.glob("Block*") if each.is_dir()), key=_natural_order)
    files = [file for block in blocks for file in _files_of(block, patterns)]
    if not files and (folder / merged).is_file():
        files = [folder / merged]
    return Blocks(files, read_frame(folder / "metadata.xml")) if files else None


def _files_of(block: Path, patterns: tuple[str, ...]) -> list[Path]:
    """Return a block's files, by the first pattern that matches any.

    A block with no files is refused, because it would leave a hole in the scene.
    """
    for pattern in patterns:
        if files := sorted(block.glob(pattern), key=_natural_order):
            return files
    raise SkyTwinError(
        f"{block}: it has no {patterns[0].removeprefix('[!.]')}. "
        "Copy the block again, or move it out of the export to do without it."
    )


def _natural_order(path: Path) -> list[tuple[str, int]]:
    return [(text, int(digits or 0)) for text, digits in re.findall(r"(\D*)(\d*)", path.name)]
