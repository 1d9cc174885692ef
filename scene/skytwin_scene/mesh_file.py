"""Reading meshes, through trimesh. A large file is parsed once, and then mapped from the cache."""

import io
import json
import logging
import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from skytwin_scene import gltf_size
from skytwin_scene.array_cache import ArrayWriter, CacheError
from skytwin_scene.coordinates import require_in_range
from skytwin_scene.errors import SkyTwinError
from skytwin_scene.file_cache import derived_arrays
from skytwin_scene.files import require_at_most
from skytwin_scene.mesh import Mesh
from skytwin_scene.wording import size_in_words

log = logging.getLogger("skytwin")

MESH_SUFFIXES = (".obj", ".ply", ".stl", ".glb", ".gltf", ".off")
MAX_MESH_BYTES = 8 * 2**30
CACHED_FROM_BYTES = 2**22
CACHE_VERSION = 1

_SIMPLIFY = "Simplify it: collisions need little detail."


def read_mesh(path: Path) -> Mesh:
    """The file's triangles, in its own coordinates. Materials are not read."""
    size_bytes = require_at_most(path, MAX_MESH_BYTES, "mesh", _SIMPLIFY)
    # A .gltf may keep its triangles in other files, whose changes the cache would miss.
    if size_bytes < CACHED_FROM_BYTES or path.suffix.lower() == ".gltf":
        return _parse(path)

    def build(writer: ArrayWriter) -> None:
        log.info("Reading %s…", path.name)
        mesh = _parse(path)
        writer.append("vertices_m", mesh.vertices_m)
        writer.append("faces", mesh.faces)

    try:
        _, arrays = derived_arrays("meshes", CACHE_VERSION, [path], build)
    except CacheError as error:
        log.warning("%s", error)
        return _parse(path)
    return Mesh(arrays["vertices_m"], arrays["faces"])


def _parse(path: Path) -> Mesh:
    import trimesh

    suffix = path.suffix.lower()
    if suffix not in MESH_SUFFIXES:
        raise SkyTwinError(f"{path}: not a mesh format. Use one of {', '.join(MESH_SUFFIXES)}.")
    try:
        if suffix in (".glb", ".gltf") and gltf_size.unpacked_bytes(path) > MAX_MESH_BYTES:
            limit = size_in_words(MAX_MESH_BYTES)
            raise SkyTwinError(f"{path}: the mesh unpacks past {limit}, the limit. {_SIMPLIFY}")
        beside = trimesh.resolvers.FilePathResolver(str(path))
        loaded = trimesh.load_mesh(
            _source(path), suffix[1:], beside, process=False, skip_materials=True
        )
        vertices_m = np.array(loaded.vertices, dtype=np.float64, order="C")
        faces = np.array(loaded.faces, dtype=np.int64, order="C")
    except SkyTwinError:
        raise
    except MemoryError:
        raise SkyTwinError(f"{path}: the mesh does not fit in memory. {_SIMPLIFY}") from None
    except Exception as error:  # trimesh's parsers raise many kinds
        raise _damaged(path, str(error) or type(error).__name__) from error
    if len(faces) == 0:
        raise SkyTwinError(
            f"{path}: it holds no triangles, so it is not a mesh, or it is cut off. "
            "If it holds splats, give it as `splats` in scene.toml."
        )
    if faces.min() < 0 or faces.max() >= len(vertices_m):
        raise _damaged(path, "a face names a vertex that is not there")
    if vertices_m.shape[1] != 3 or not np.isfinite(vertices_m).all():
        raise _damaged(path, "some vertices are not three finite numbers")
    require_in_range(path, (vertices_m.min(), vertices_m.max()))
    return Mesh(vertices_m, faces)


def _source(path: Path) -> Path | io.BytesIO:
    """Text is made plain first, however it was saved."""
    match path.suffix.lower():
        case ".obj":
            return _obj_geometry(path)
        case ".gltf":
            return io.BytesIO(_text(path).encode())
    return path


def _text(path: Path) -> str:
    """A comment may be in any encoding."""
    with path.open("rb") as file:
        return path.read_text(json.detect_encoding(file.read(4)), errors="replace")


def _obj_geometry(path: Path) -> io.BytesIO:
    """An OBJ in the plain form that trimesh needs: it drops other lines without a word."""
    text = "\n" + _text(path)
    text = re.sub(r"\n +", "\n", re.sub(r"#.*", "", text.replace("\t", " ")))
    # OBJ has no length field, so an unfinished last line is the only sign of a cut.
    last = text[text.rfind("\n") :].split()
    if last and last[0] in ("v", "f") and len(last) < 4:
        raise _damaged(path, "its last line is unfinished")
    if re.search(r"\nf.* (?:-|0\b)", text):
        text = "\n".join(_with_absolute_indices(text))
    return io.BytesIO(text.encode())


def _with_absolute_indices(text: str) -> Iterator[str]:
    """A negative index counts back from its own line, but trimesh counts from the file's end."""
    vertex_count = 0
    for line in text.replace("\\\n", " ").split("\n"):
        if line.startswith("v "):
            vertex_count += 1
            yield line
        elif line.startswith("f "):
            given = (int(corner.partition("/")[0]) for corner in line.split()[1:])
            indices = [vertex_count + 1 + index if index < 0 else index for index in given]
            if min(indices) < 1:
                raise ValueError("a face names a vertex before the first; OBJ counts from 1")
            yield "f " + " ".join(map(str, indices))


def _damaged(path: Path, cause: str) -> SkyTwinError:
    return SkyTwinError(f"{path}: the mesh is cut off or damaged ({cause}). Export it again.")
