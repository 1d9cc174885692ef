"""A .gltf or .glb file: what it describes, and its arrays, which are mapped and not copied."""

import base64
import json
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import numpy as np
from numpy.typing import NDArray

from skytwin_core.files.access import loosely_decoded, require_file
from skytwin_core.geometry.transforms import matrix_from_wxyz
from skytwin_core.utils.arrays import Floats
from skytwin_core.utils.errors import SkyTwinError

GLTF_SUFFIXES = (".glb", ".gltf")
DRACO, SPLATTING = "KHR_draco_mesh_compression", "KHR_gaussian_splatting"
MAX_PLACED_PARTS = 1_000_000

_GLB_HEAD = struct.Struct("<4s8xI4x")
_CHUNK_HEAD_BYTES = 8
_TYPES = {5120: "i1", 5121: "u1", 5122: "<i2", 5123: "<u2", 5125: "<u4", 5126: "<f4"}
_WIDTHS = {"SCALAR": 1, "VEC2": 2, "VEC3": 3, "VEC4": 4}
_UNREAD = {
    "EXT_meshopt_compression": "is compressed with meshopt",
    "KHR_meshopt_compression": "is compressed with meshopt",
    "EXT_mesh_gpu_instancing": "places its shapes by GPU instancing",
}

Json = dict[str, Any]


@dataclass(frozen=True, eq=False)
class Gltf:
    """An open glTF file. Use it within `reading`, which reports a damaged one."""

    path: Path
    description: Json
    binary_offset: int
    """Where a .glb's own buffer starts."""

    def uses(self, extension: str) -> bool:
        """Return whether any of its primitives has this extension."""
        meshes = self.description.get("meshes", ())
        parts = (part for mesh in meshes for part in mesh["primitives"])
        return any(extension in part.get("extensions", ()) for part in parts)

    def placed_parts(self) -> Iterator[tuple[Json, Floats]]:
        """Yield each primitive of its scene, with the 4×4 matrix that places it."""
        nodes, count = self.description.get("nodes", []), 0
        scenes = self.description.get("scenes") or [{}]
        roots = scenes[self.description.get("scene", 0)].get("nodes", ())
        pending = [(root, np.eye(4)) for root in reversed(roots)]
        while pending:
            index, parent = pending.pop()
            node = nodes[index]
            matrix = parent @ _matrix(node)
            parts = self.description["meshes"][node["mesh"]]["primitives"] if "mesh" in node else ()
            if (count := count + max(len(parts), 1)) > MAX_PLACED_PARTS:
                raise SkyTwinError(
                    f"{self.path}: it places over {MAX_PLACED_PARTS:,} parts, the limit. Join them."
                )
            yield from ((part, matrix) for part in parts)
            pending += [(child, matrix) for child in reversed(node.get("children", ()))]

    def values(self, index: int, rows: slice = slice(None)) -> NDArray[Any]:
        """Return rows of an accessor as (n, width). Normalised integers become fractions."""
        accessor = self.description["accessors"][index]
        if "sparse" in accessor:
            raise SkyTwinError(f"{self.path}: it has sparse accessors. Export it without them.")
        kind, width = np.dtype(_TYPES[accessor["componentType"]]), _WIDTHS[accessor["type"]]
        view = self.description["bufferViews"][accessor["bufferView"]]
        strides = view.get("byteStride") or width * kind.itemsize, kind.itemsize
        content, offset = self.view(accessor["bufferView"]), accessor.get("byteOffset", 0)
        stored: NDArray[Any] = np.ndarray(
            (accessor["count"], width), kind, content, offset, strides
        )
        return self.normalised(index, stored[rows])

    def normalised(self, index: int, stored: NDArray[Any]) -> NDArray[Any]:
        """Return an accessor's integers as fractions, if it says that they are."""
        if self.description["accessors"][index].get("normalized") and stored.dtype.kind != "f":
            return np.asarray(np.maximum(stored / np.float32(np.iinfo(stored.dtype).max), -1))
        return stored

    def view(self, index: int) -> NDArray[np.uint8]:
        """Return the bytes of a buffer view."""
        view = self.description["bufferViews"][index]
        start = view.get("byteOffset", 0)
        content = self._buffers[view["buffer"]][start : start + view["byteLength"]]
        if len(content) != view["byteLength"]:
            raise ValueError("a buffer is shorter than it says")
        return np.asarray(content)

    def content(self, uri: str) -> NDArray[np.uint8]:
        """Return the bytes that a URI holds, or those of the file that it names."""
        if uri.startswith("data:"):
            return np.frombuffer(base64.b64decode(uri.partition(",")[2]), np.uint8)
        return np.asarray(np.memmap(file_beneath(self.path, unquote(uri)), np.uint8, "r"))

    @property
    def buffer_files(self) -> list[Path]:
        """Return the other files that hold its arrays."""
        uris = (buffer.get("uri", "data:") for buffer in self.description.get("buffers", ()))
        return [file_beneath(self.path, unquote(u)) for u in uris if not u.startswith("data:")]

    @cached_property
    def _buffers(self) -> list[NDArray[np.uint8]]:
        own = np.asarray(np.memmap(self.path, np.uint8, "r"))[self.binary_offset :]
        return [self.content(b["uri"]) if "uri" in b else own for b in self.description["buffers"]]


def open_gltf(path: Path) -> Gltf:
    """Read a file's description. Refuse one whose geometry is stored in a way that is not read."""
    require_file(path, "glTF")
    with reading(path), path.open("rb") as file:
        size_bytes = -1
        if path.suffix.lower() == ".glb":
            magic, size_bytes = _GLB_HEAD.unpack(file.read(_GLB_HEAD.size))
            if magic != b"glTF" or size_bytes > path.stat().st_size:
                raise ValueError("it does not begin as a GLB does")
        description = json.loads(loosely_decoded(file.read(size_bytes)))
        for name in description.get("extensionsRequired", ()):
            if name in _UNREAD:
                raise SkyTwinError(
                    f"{path}: this glTF {_UNREAD[name]}, which SkyTwin does not read. "
                    f"Export it without {name}."
                )
        return Gltf(path, description, file.tell() + _CHUNK_HEAD_BYTES)


def holds_gltf_splats(path: Path) -> bool:
    """Return whether a file is a glTF of Gaussian splats."""
    with reading(path):
        return path.suffix.lower() in GLTF_SUFFIXES and open_gltf(path).uses(SPLATTING)


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Report what a wrong value in a description raises as damage to the file."""
    try:
        yield
    except (
        *(ArithmeticError, AttributeError, LookupError, OSError),
        *(RecursionError, TypeError, ValueError, struct.error),
    ) as error:
        cause = f"it has no {error}" if isinstance(error, KeyError) else str(error)
        raise SkyTwinError(
            f"{path}: the glTF is cut off or damaged ({cause:.200}). Export it again."
        ) from error


def file_beneath(path: Path, name: str) -> Path:
    """Return a file that `path` names. It must exist, and lie beneath the same folder."""
    relative = Path(name.replace("\\", "/"))
    if relative.is_absolute() or ".." in relative.parts:
        raise SkyTwinError(
            f"{path}: it names {name:.200}, outside its own folder. Export it with its files."
        )
    try:
        if (path.parent / relative).is_file():
            return path.parent / relative
    except OSError:
        pass
    raise SkyTwinError(f"{path}: it names {name:.200}, which is not there. Copy that file too.")


def _matrix(node: Json) -> Floats:
    if "matrix" in node:
        return np.array(node["matrix"], np.float64).reshape(4, 4).T
    matrix = np.eye(4)
    turn = matrix_from_wxyz(np.roll(np.array(node.get("rotation", (0, 0, 0, 1)), np.float64), 1))
    matrix[:3, :3] = turn * np.array(node.get("scale", 1), np.float64)
    matrix[:3, 3] = node.get("translation", 0)
    return matrix
