"""The small files beside a mesh or a cloud in which survey programs keep its georeference."""

import re
from collections.abc import Iterable
from pathlib import Path

from skytwin_core.files.access import read_text
from skytwin_core.files.numbers import parse_number
from skytwin_core.geometry.bounds import require_in_range
from skytwin_core.geometry.georeference import read_terra_metadata
from skytwin_core.utils.arrays import Vec3
from skytwin_core.utils.errors import SkyTwinError
from skytwin_scene.importers.frame.placement import Reference, parse_crs
from skytwin_scene.importers.terra.frames import TangentFrame, read_frame

_ODM_FILES = ("odm_georeferencing_model_geo.txt", "coords.txt")
_ODM_ZONE = re.compile(r"WGS84\s+UTM\s+(\d{1,2})\s*([NS])", re.IGNORECASE)


def reference_beside(path: Path) -> Reference:
    """Return what the files around a survey's file say of its place. It may be nothing."""
    file = path.absolute()
    return _odm(file) or _metadata(file) or _prj_and_offset(file)


def _odm(file: Path) -> Reference | None:
    """Read OpenDroneMap's two lines: the system, and the easting and northing of the origin."""
    folders = file.parent, file.parent.parent / "odm_georeferencing"
    found = _first(folder / name for folder in folders for name in _ODM_FILES)
    if found is None or not re.match(r"odm_|textured_model", file.name):
        return None
    system, offset, *_ = [*_lines(found), "", ""]
    if zone := _ODM_ZONE.fullmatch(system):
        system = f"EPSG:{(32600 if zone[2].upper() == 'N' else 32700) + int(zone[1])}"
    return Reference(parse_crs(system, found), _offset(found, offset, 2), is_z_up=True)


def _metadata(file: Path) -> Reference | None:
    """Read the `metadata.xml` of DJI Terra and others. Blocks lie a folder or two below it."""
    found = _first(folder / "metadata.xml" for folder in list(file.parents)[:3])
    is_block = re.match(r"Block|Tile", file.parent.name)
    if found is None or (found.parent != file.parent and not is_block):
        return None
    if "SRSOrigin" not in read_text(found, "scene metadata"):
        return None
    system, origin = read_terra_metadata(found)
    if system.upper().startswith("ENU:"):
        frame = read_frame(found)
        assert isinstance(frame, TangentFrame)
        return Reference(frame)
    is_local = system.upper().startswith("LOCAL") and "[" not in system
    return Reference(None if is_local or not system else parse_crs(system, found), origin)


def _prj_and_offset(file: Path) -> Reference:
    """Read a `.prj` of the same name, or Pix4D's `PROJECT_wkt.prj` and `PROJECT_offset.xyz`."""
    folders = [file.parent, *(folder / "1_initial/params" for folder in list(file.parents)[2:3])]

    def of_project(ending: str) -> Path | None:
        files = (each for folder in folders for each in sorted(folder.glob(f"*_{ending}")))
        return _first(f for f in files if file.name.startswith(f.name.removesuffix(ending)))

    prj = _first([file.with_suffix(".prj")]) or of_project("wkt.prj")
    shift = of_project("offset.xyz")
    return Reference(
        parse_crs(read_text(prj, "coordinate system"), prj) if prj else None,
        _offset(shift, " ".join(_lines(shift)), 3) if shift else None,
    )


def _first(files: Iterable[Path]) -> Path | None:
    return next(filter(Path.is_file, files), None)


def _lines(path: Path) -> list[str]:
    return list(filter(None, map(str.strip, read_text(path, "georeference").split("\n"))))


def _offset(path: Path, line: str, count: int) -> Vec3:
    try:
        numbers = [parse_number(word, ".") for word in line.split()]
    except ValueError:
        numbers = []
    if len(numbers) != count:
        raise SkyTwinError(
            f"{path}: expected an offset of {count} numbers with spaces between them, and not "
            f"`{line:.60}`. Copy the file again."
        )
    require_in_range(path, numbers)
    x, y, z = [*numbers, 0.0][:3]
    return x, y, z
