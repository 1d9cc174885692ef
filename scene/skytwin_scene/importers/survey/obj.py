"""Textured OBJ meshes, read a line at a time. trimesh would pass over a texture that is missing."""

import os
import re
from array import array
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

import numpy as np

from skytwin_core.files.access import MAX_TEXT_BYTES, encoding_of, loosely_decoded, require_at_most
from skytwin_core.utils.arrays import Floats, Ints
from skytwin_core.utils.system import scaled_to_memory
from skytwin_scene.importers.survey.parts import Material, MeshBlock, SurveyFile, damaged
from skytwin_scene.importers.survey.sampling import read_texture
from skytwin_scene.importers.survey.sidecars import reference_beside
from skytwin_scene.mesh.gltf.document import file_beneath

MAX_OBJ_BYTES = 2 * 2**30
"""All its vertices and faces are held at once, since any face may name any vertex."""

_MAP_OPTIONS = re.compile(r"^(?:-\w+(?:\s+(?:[-+.\d]+|on|off)(?=\s))+\s+)*")
_NO_FACES = np.empty((0, 3), np.int64)


@dataclass
class _Content:
    """What has been read of an OBJ so far."""

    positions: "array[float]" = field(default_factory=lambda: array("d"))
    colours: "array[float]" = field(default_factory=lambda: array("f"))
    uv: "array[float]" = field(default_factory=lambda: array("f"))
    corners: "dict[str, array[int]]" = field(
        default_factory=lambda: defaultdict(lambda: array("i"))
    )
    """For each material, the rows of each corner's position and `uv`. The second may be -1."""
    libraries: list[str] = field(default_factory=list)
    material: str = ""

    def add(self, keyword: str, words: list[str]) -> None:
        if keyword == "v":
            x, y, z, *rest = map(float, words)
            self.positions.extend((x, y, z))
            self.colours.extend(rest[:3] if len(rest) >= 3 else ())
        elif keyword == "vt":
            self.uv.extend((float(words[0]), 1 - float(words[1])))
        elif keyword == "f":
            first, second, third, *others = map(self._corner, words)
            for last in (third, *others):
                self.corners[self.material].extend((*first, *second, *last))
                second = last
        elif keyword == "usemtl":
            self.material = " ".join(words)
        elif keyword == "mtllib":
            self.libraries += re.split(r"(?i)(?<=\.mtl) ", " ".join(words))

    def _corner(self, word: str) -> tuple[int, int]:
        position, uv, *_ = f"{word}/".split("/")
        return _row(position, len(self.positions) // 3), _row(uv, len(self.uv) // 2) if uv else -1


def open_obj(path: Path) -> SurveyFile:
    remedy = "Export it in blocks, or as a LAZ point cloud, which is streamed."
    require_at_most(path, scaled_to_memory(MAX_OBJ_BYTES), "mesh", remedy)
    return SurveyFile(path, lambda: _blocks(path), reference_beside(path), is_float64=False)


def _blocks(path: Path) -> Iterator[MeshBlock]:
    content = _read(path)
    positions, uv = np.reshape(content.positions, (-1, 3)), np.reshape(content.uv, (-1, 2))
    # Programs name a list of materials that they never write, if there is nothing to texture.
    wanted = (name for name in content.libraries if len(uv) or os.path.isfile(path.parent / name))  # noqa: PTH113
    known = {k: v for name in wanted for k, v in _materials(file_beneath(path, name)).items()}
    materials = []
    for name in list(content.corners):
        faces, uv_rows = np.moveaxis(np.reshape(content.corners.pop(name), (-1, 3, 2)), 2, 0)
        if faces.max() >= len(positions) or uv_rows.max() >= len(uv):
            raise damaged(path, "mesh", "a face names a vertex that is not there")
        only = next(iter(known.values())) if len(known) == 1 else Material(_NO_FACES)
        materials += _applied(known.get(name, only), faces, uv, uv_rows)
    if not materials:
        raise damaged(path, "mesh", "it holds no triangles")
    rgb = np.reshape(content.colours, (-1, 3)) if len(content.colours) == positions.size else None
    yield MeshBlock(positions, materials, rgb / 255 if rgb is not None and rgb.max() >= 2 else rgb)


def _read(path: Path) -> _Content:
    with path.open("rb") as file:
        encoding = encoding_of(file.read(4))
    content, carried = _Content(), ""
    with path.open(encoding=encoding, errors="replace") as lines:
        for number, line in enumerate(lines, start=1):
            if line.endswith("\\\n") and not line.startswith("#"):
                carried += f"{line[:-2]} "
                continue
            words, carried = (carried + line).partition(" #")[0].split(), ""
            try:
                content.add(words[0] if words else "", words[1:])
            except (ValueError, IndexError, OverflowError):
                raise damaged(path, "mesh", f"line {number:,} is `{line.strip():.60}`") from None
    return content


def _row(index: str, count: int) -> int:
    """Return a row from 0, for an index that counts from 1, or back from the latest."""
    number = int(index)
    if number == 0 or number < -count:
        raise ValueError
    return number - 1 if number > 0 else count + number


def _applied(material: Material, faces: Ints, uv: Floats, uv_rows: Ints) -> list[Material]:
    """Return the material on its faces. Those with no place in its texture go without."""
    mapped = (uv_rows >= 0).all(axis=1) & (material.texture is not None)
    textured = Material(faces[mapped], material.texture, uv[uv_rows[mapped]])
    plain = Material(faces[~mapped], tint_rgb=material.tint_rgb)
    return [each for each in (textured, plain) if len(each.faces)]


def _materials(path: Path) -> dict[str, Material]:
    """Return the materials of a .mtl file by name, as yet on no faces."""
    require_at_most(path, MAX_TEXT_BYTES, "list of materials", "Is it the right file?")
    materials, name = {"": Material(_NO_FACES)}, ""
    for line in loosely_decoded(path.read_bytes()).split("\n"):
        keyword, rest, *_ = [*line.partition(" #")[0].strip().split(maxsplit=1), "", ""]
        if keyword.lower() == "newmtl":
            materials[name := " ".join(rest.split())] = Material(_NO_FACES)
        elif keyword.lower() == "map_kd":
            picture = file_beneath(path, _MAP_OPTIONS.sub("", rest).strip('"'))
            materials[name] = replace(materials[name], texture=partial(read_texture, picture))
        elif keyword.lower() == "kd":
            materials[name] = replace(materials[name], tint_rgb=_tint(path, rest))
    return {name: material for name, material in materials.items() if name}


def _tint(path: Path, text: str) -> Floats:
    try:
        return np.clip(np.broadcast_to(np.array(text.split(), np.float64), 3), 0, 1)
    except ValueError:
        raise damaged(path, "list of materials", f"`Kd {text:.40}` is no colour") from None
