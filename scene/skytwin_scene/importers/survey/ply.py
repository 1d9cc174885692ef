"""Point clouds and meshes in PLY files, with colours at their vertices or in textures."""

import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from skytwin_core.utils.arrays import Floats
from skytwin_core.utils.errors import SkyTwinError
from skytwin_scene.importers.frame.placement import parse_crs
from skytwin_scene.importers.survey.parts import Material, MeshBlock, PointBlock, SurveyFile
from skytwin_scene.importers.survey.ply_textures import has_uv, textured_mesh
from skytwin_scene.importers.survey.sidecars import reference_beside
from skytwin_scene.mesh.load import read_mesh
from skytwin_scene.splats.formats.ply import is_double
from skytwin_scene.splats.formats.ply_header import (
    PlyHeader,
    Rows,
    check_length,
    columns,
    read_header,
    streamed_vertices,
)

_RGB_NAMES = (
    ("red", "green", "blue"),
    ("diffuse_red", "diffuse_green", "diffuse_blue"),
    ("r", "g", "b"),
)
_EPSG = re.compile(r"\bEPSG:\d+(?:\+\d+)?", re.IGNORECASE)


def open_ply_survey(path: Path) -> SurveyFile:
    header = read_header(path, "survey")
    vertex = header.element("vertex")
    if vertex.count == 0 or not {"x", "y", "z"} <= vertex.types.keys():
        raise SkyTwinError(f"{path}: it lists no points with x, y and z. Export it again.")
    if header.is_utf8:  # A text mesh may be UTF-16, and is checked as it is parsed.
        check_length(header, "vertex")
    reference = reference_beside(path)
    if stated := _EPSG.search("\n".join(header.comments)):
        reference = replace(reference, system=parse_crs(stated[0], path))
    if header.element("face").count:
        return SurveyFile(path, lambda: _mesh(header), reference, is_float64=is_double(path))
    return SurveyFile(
        path, lambda: _points(header), reference, vertex.count, is_float64=is_double(path)
    )


def _points(header: PlyHeader) -> Iterator[PointBlock]:
    for rows in streamed_vertices(header):
        rgb = np.rint(_colours(header, rows)).astype(np.uint16) if _rgb_names(header) else None
        yield PointBlock(columns(rows, "xyz", np.float64), rgb)


def _mesh(header: PlyHeader) -> Iterator[MeshBlock]:
    rgb = None
    if _rgb_names(header):
        rgb = np.vstack([_colours(header, rows) for rows in streamed_vertices(header)])
        rgb = rgb / (255 if rgb.max() <= 255 else 65535)
    if has_uv(header):
        yield replace(textured_mesh(header), vertex_rgb=rgb)
    else:
        mesh = read_mesh(header.path)
        yield MeshBlock(mesh.vertices_m, [Material(mesh.faces)], rgb)


def _rgb_names(header: PlyHeader) -> tuple[str, ...]:
    present = header.element("vertex").types.keys()
    return next((names for names in _RGB_NAMES if present >= set(names)), ())


def _colours(header: PlyHeader, rows: Rows) -> Floats:
    """Return colours of 8 or 16 bits. Floats may run to 1, or be such whole numbers too."""
    names = _rgb_names(header)
    rgb = np.clip(np.nan_to_num(columns(rows, names)), 0, 65535)
    is_fraction = header.element("vertex").types[names[0]].kind == "f" and rgb.max() < 2
    return np.asarray(255 * np.minimum(rgb, 1) if is_fraction else rgb)
