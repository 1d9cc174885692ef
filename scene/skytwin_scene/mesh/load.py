"""Reading meshes, through trimesh. A large file is parsed once, and then mapped from the cache."""

import logging
from pathlib import Path
from types import ModuleType

import numpy as np

from skytwin_core.files.access import require_at_most
from skytwin_core.files.array_cache import ArrayWriter, CacheError
from skytwin_core.files.file_cache import derived_arrays
from skytwin_core.geometry.bounds import require_in_range
from skytwin_core.utils.errors import SkyTwinError
from skytwin_core.utils.optional_deps import require
from skytwin_core.utils.system import scaled_to_memory
from skytwin_core.utils.text import size_in_words
from skytwin_scene.mesh.collision import Mesh
from skytwin_scene.mesh.gltf.document import DRACO, GLTF_SUFFIXES, Gltf, open_gltf, reading
from skytwin_scene.mesh.gltf.size import unpacked_bytes
from skytwin_scene.mesh.normalise_text import plain_source

log = logging.getLogger("skytwin")

MESH_SUFFIXES = (".obj", ".ply", ".stl", ".glb", ".gltf", ".off")
MAX_MESH_BYTES = 8 * 2**30
CACHED_FROM_BYTES = 2**22
CACHE_VERSION = 1

_SIMPLIFY = "Simplify it: collisions need little detail."


def read_mesh(path: Path) -> Mesh:
    """Return the file's triangles, in its own coordinates. Materials are not read."""
    size_bytes = require_mesh_size(path)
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


def require_mesh_size(path: Path) -> int:
    """Return a mesh file's size in bytes, unless it is past the limit."""
    return require_at_most(path, scaled_to_memory(MAX_MESH_BYTES), "mesh", _SIMPLIFY)


def open_gltf_mesh(path: Path) -> Gltf:
    """Open a glTF, unless it unpacks past the limit or needs a decoder that is not installed."""
    gltf, most_bytes = open_gltf(path), scaled_to_memory(MAX_MESH_BYTES)
    with reading(path):
        if unpacked_bytes(gltf.description) > most_bytes:
            limit = size_in_words(most_bytes)
            raise SkyTwinError(f"{path}: the mesh unpacks past {limit}, the limit. {_SIMPLIFY}")
        if gltf.uses(DRACO):
            require_reader("DracoPy", path, "a glTF that is compressed with Draco")
    return gltf


def require_reader(module: str, path: Path, what: str) -> ModuleType:
    """Import a library of the `survey` extra, or say what the file is and how to install it."""
    try:
        return require(module, extra="survey")
    except SkyTwinError as error:
        raise SkyTwinError(f"{path}: this is {what}. {error}") from error


def _parse(path: Path) -> Mesh:
    import trimesh

    suffix = path.suffix.lower()
    if suffix not in MESH_SUFFIXES:
        raise SkyTwinError(f"{path}: not a mesh format. Use one of {', '.join(MESH_SUFFIXES)}.")
    if is_gltf := suffix in GLTF_SUFFIXES:
        open_gltf_mesh(path)
    try:
        beside = trimesh.resolvers.FilePathResolver(str(path))
        loaded = trimesh.load_mesh(
            plain_source(path), suffix[1:], beside, process=False, skip_materials=True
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
            "If it holds splats, give it as `splats` in scene.toml. If it is a point cloud, give "
            "it to `skytwin scene import`."
        )
    if faces.min() < 0 or faces.max() >= len(vertices_m):
        raise _damaged(path, "a face names a vertex that is not there")
    if vertices_m.shape[1] != 3 or not np.isfinite(vertices_m).all():
        raise _damaged(path, "some vertices are not three finite numbers")
    require_in_range(path, (vertices_m.min(), vertices_m.max()))
    # trimesh gives zeros for what it cannot decompress, and nothing would ever hit those.
    if is_gltf and (faces[:, 0] == faces[:, 1]).all():
        raise _damaged(path, "its triangles are empty, or do not decompress")
    return Mesh(vertices_m, faces)


def _damaged(path: Path, cause: str) -> SkyTwinError:
    return SkyTwinError(f"{path}: the mesh is cut off or damaged ({cause}). Export it again.")
