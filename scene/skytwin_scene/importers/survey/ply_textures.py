"""PLY meshes with textures, as Metashape and MeshLab write them."""

import re
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from skytwin_core.utils.arrays import Floats, Ints
from skytwin_core.utils.errors import SkyTwinError
from skytwin_scene.importers.survey.parts import Material, MeshBlock, damaged
from skytwin_scene.importers.survey.sampling import read_texture
from skytwin_scene.mesh.gltf.document import file_beneath
from skytwin_scene.mesh.load import require_mesh_size
from skytwin_scene.mesh.normalise_text import plain_source
from skytwin_scene.splats.formats.ply_header import PlyHeader

_UV_NAMES = (("texture_u", "texture_v"), ("u", "v"), ("s", "t"))
_TEXTURE_COMMENT = re.compile(r"^TextureFile[ \t]+(.+)", re.IGNORECASE | re.MULTILINE)


def has_uv(header: PlyHeader) -> bool:
    """Return whether a mesh gives places in a texture, at its faces' corners or its vertices."""
    return "texcoord" in header.element("face").types or bool(_uv_names(header))


def textured_mesh(header: PlyHeader) -> MeshBlock:
    """Return a mesh with its vertices in the file's order, and a material for each texture."""
    path = header.path
    require_mesh_size(path)
    names = _TEXTURE_COMMENT.findall("\n".join(header.comments))
    textures = [partial(read_texture, file_beneath(path, name.strip('"'))) for name in names]
    try:
        loaded = _load(header)
        positions, faces = np.asarray(loaded["vertices"], float), _triangles(loaded["faces"])
        uv, numbers = _mapping(header, loaded, faces) if textures else (None, np.zeros(0, int))
    except SkyTwinError:
        raise
    except Exception as error:  # trimesh's parsers raise many kinds
        raise damaged(path, "mesh", error) from error
    if faces.min() < 0 or faces.max() >= len(positions) or not np.isfinite(positions).all():
        raise damaged(path, "mesh", "a face names a vertex that is not there")
    if uv is None:
        return MeshBlock(positions, [Material(faces)])
    materials = [
        Material(faces[numbers == n], each, uv[numbers == n]) for n, each in enumerate(textures)
    ]
    materials.append(Material(faces[(numbers < 0) | (numbers >= len(textures))]))
    return MeshBlock(positions, [each for each in materials if len(each.faces)])


def _uv_names(header: PlyHeader) -> tuple[str, ...]:
    present = header.element("vertex").types.keys()
    return next((names for names in _UV_NAMES if present >= set(names)), ())


def _load(header: PlyHeader) -> dict[str, Any]:
    from trimesh.exchange.ply import load_ply

    source = plain_source(header.path)
    with header.path.open("rb") if isinstance(source, Path) else source as file:
        return dict(load_ply(file, fix_texture=False, skip_materials=True))


def _triangles(corners: NDArray[Any]) -> NDArray[Any]:
    """Return values at the corners of polygons, (f, n, ...), as those of fans of triangles."""
    fan = [(0, n - 1, n) for n in range(2, corners.shape[1])]
    return corners[:, fan].reshape(-1, 3, *corners.shape[2:])


def _mapping(header: PlyHeader, loaded: dict[str, Any], faces: Ints) -> tuple[Floats, Ints]:
    """Return each triangle's corners in its texture, from the top left, and that one's number."""
    elements, types = loaded["metadata"]["_ply_raw"], header.element("face").types
    of_faces, of_vertices = elements["face"]["data"], elements["vertex"]["data"]
    if "texcoord" in types:
        listed = of_faces["texcoord"] if header.is_text else of_faces["texcoord"]["f1"]
        uv = _triangles(listed.reshape(len(listed), -1, 2))
    else:
        uv = np.column_stack([of_vertices[name] for name in _uv_names(header)])[faces]
    numbers = np.ravel(of_faces["texnumber"]) if "texnumber" in types else np.zeros(1, int)
    if len(uv) != len(faces):
        raise ValueError("its faces and their places in the texture differ in number")
    return uv * [1, -1] + [0, 1], numbers.astype(int).repeat(len(faces) // len(numbers))
