"""LAS and LAZ point clouds, through laspy."""

import os
import struct
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from pyproj import CRS
from pyproj.exceptions import ProjError

from skytwin_core.files.access import require_file
from skytwin_core.utils.errors import SkyTwinError
from skytwin_scene.importers.frame.placement import Reference
from skytwin_scene.importers.survey.parts import BLOCK_POINTS, PointBlock, SurveyFile, damaged
from skytwin_scene.importers.survey.sidecars import reference_beside
from skytwin_scene.mesh.load import require_reader

_WHAT = "point cloud"
_NOISE_CLASSES = (7, 18)
_HEIGHT_UNIT_KEY, _HEIGHT_SYSTEM_KEY = 4099, 4096
_UNITS_M = {9001: 1.0, 9002: 0.3048, 9003: 1200 / 3937}
_BLOCK_BYTES = 2**25
_LISTS = struct.Struct("<4s92xIIB")
"""The signature, where the points start, how many records lie before them, and their format."""
_RECORD_HEAD_BYTES = 54
_COMPRESSED = 0x80
_LAYERS = {6: 9, 7: 10, 8: 11, 9: 10, 10: 12}
"""How many layers a chunk of each newer point format has, besides one for each extra byte."""


def open_las(path: Path) -> SurveyFile:
    with _reader(path) as reader:
        header = reader.header
        system = header.parse_crs()
    if header.point_count == 0:
        raise SkyTwinError(f"{path}: the point cloud lists no points. Export it again.")
    reference = reference_beside(path) if system is None else Reference(system, is_own=True)
    reference = replace(reference, height_unit_m=_height_unit_m(header))
    return SurveyFile(path, lambda: _blocks(path), reference, header.point_count, is_mapped=True)


def _blocks(path: Path) -> Iterator[PointBlock]:
    with _reader(path) as reader:
        count, kind = 0, reader.header.point_format
        for points in reader.chunk_iterator(min(BLOCK_POINTS, _BLOCK_BYTES // kind.size)):
            count += len(points)
            is_noise = np.isin(np.asarray(points.classification), _NOISE_CLASSES)
            kept = ~is_noise & (np.asarray(points.withheld) == 0)
            rgb = None
            if "red" in kind.dimension_names:
                rgb = np.column_stack([points.red, points.green, points.blue])[kept]
            yield PointBlock(np.column_stack([points.x, points.y, points.z])[kept], rgb)
        if count < reader.header.point_count:
            raise ValueError(f"it lists {reader.header.point_count:,} points, and has {count:,}")


@contextmanager
def _reader(path: Path) -> Iterator[Any]:
    size_bytes = require_file(path, _WHAT)
    laspy = require_reader("laspy", path, "a LAS or LAZ point cloud")
    require_reader("lazrs", path, "a LAS or LAZ point cloud")
    try:
        with path.open("rb") as file:
            _check_counts(file, size_bytes)
            file.seek(0)
            _check_layers(file, laspy.LasHeader.read_from(file), size_bytes)
        with laspy.open(path, laz_backend=laspy.LazBackend.Lazrs) as reader:
            yield reader
    except (KeyboardInterrupt, SystemExit, GeneratorExit):
        raise
    except BaseException as error:  # A panic in the LAZ decoder is no Exception.
        raise damaged(path, _WHAT, str(error) or type(error).__name__) from error


def _check_counts(file: BinaryIO, size_bytes: int) -> None:
    """Refuse counts that the file has no room for, which laspy would spend minutes on."""
    signature, points_offset, record_count, kind = _LISTS.unpack(file.read(_LISTS.size))
    if signature != b"LASF":
        raise ValueError("it does not begin as a LAS file does")
    if not record_count * _RECORD_HEAD_BYTES <= points_offset <= size_bytes:
        raise ValueError("its header lists more than it holds")
    if kind & _COMPRESSED:
        file.seek(points_offset)
        if 0 < (table_offset := int.from_bytes(file.read(8), "little")) < size_bytes:
            file.seek(table_offset + 4)
            if int.from_bytes(file.read(4), "little") > size_bytes:
                raise ValueError("it lists more chunks than it holds")


def _check_layers(file: BinaryIO, header: Any, size_bytes: int) -> None:
    """Refuse a chunk that is longer than the file, for which the decoder would take gigabytes."""
    kind = header.point_format
    if not header.are_points_compressed or kind.id not in _LAYERS:
        return
    head = struct.Struct(f"<{kind.size}x{1 + _LAYERS[kind.id] + kind.num_extra_bytes}I")
    file.seek(header.offset_to_point_data + 8)
    left = header.point_count
    while left > 0:
        count, *layers_bytes = head.unpack(file.read(head.size))
        if file.seek(sum(layers_bytes), os.SEEK_CUR) > size_bytes:
            raise ValueError("a chunk of its points is longer than the file")
        left -= count


def _height_unit_m(header: Any) -> float | None:
    """Return the unit of height that a header's GeoTIFF keys give, which laspy leaves out."""
    records = header.vlrs.get("GeoKeyDirectoryVlr")
    keys = {key.id: key.value_offset for record in records for key in record.geo_keys}
    if (unit := keys.get(_HEIGHT_UNIT_KEY)) in _UNITS_M:
        return _UNITS_M[unit]
    with suppress(ProjError):
        system = CRS.from_epsg(keys.get(_HEIGHT_SYSTEM_KEY, 0))
        return system.axis_info[0].unit_conversion_factor if system.is_vertical else None
    return None
