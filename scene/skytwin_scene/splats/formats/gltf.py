"""Splats in a glTF, by `KHR_gaussian_splatting`. They are turned from its y up to z up."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from skytwin_core.utils.arrays import Floats
from skytwin_core.utils.errors import SkyTwinError
from skytwin_scene.mesh.gltf.document import SPLATTING, Gltf, Json, open_gltf, reading
from skytwin_scene.mesh.gltf.up import SCENE_FROM_Y_UP
from skytwin_scene.splats.data import Splats
from skytwin_scene.splats.formats.decoding import CONVERT, from_parts, valid_blocks
from skytwin_scene.splats.formats.ply_header import BLOCK_ROWS
from skytwin_scene.splats.similarity import Similarity

_SHAPE = ("POSITION", *(f"{SPLATTING}:{name}" for name in ("SCALE", "ROTATION", "OPACITY")))
_HARMONICS = [f"{SPLATTING}:SH_DEGREE_{n}_COEF_{m}" for n in range(4) for m in range(2 * n + 1)]


@dataclass(frozen=True, eq=False)
class _Part:
    accessors: list[int]
    """Those of `_SHAPE`, and then those of its harmonics."""
    count: int
    placement: Similarity


@dataclass(frozen=True, eq=False)
class GltfSplats:
    """A file whose description has been checked. None of its splats has been read yet."""

    gltf: Gltf
    parts: list[_Part]

    @property
    def listed_count(self) -> int:
        return sum(part.count for part in self.parts)

    @property
    def sh_count(self) -> int:
        return max(len(part.accessors) for part in self.parts) - len(_SHAPE)

    def blocks(self, stride: int = 1) -> Iterator[Splats]:
        step = BLOCK_ROWS * stride
        decoded = (
            self._decode(part, slice(start, start + step, stride))
            for part in self.parts
            for start in range(0, part.count, step)
        )
        return valid_blocks(self.gltf.path, decoded, stride)

    def _decode(self, part: _Part, rows: slice) -> Splats:
        with reading(self.gltf.path):
            centres_m, sigmas_m, xyzw, opacities, *sh = (
                self.gltf.values(index, rows) for index in part.accessors
            )
            wxyz = np.roll(xyzw, 1, axis=1)
            splats = from_parts(centres_m, sigmas_m, wxyz, opacities[:, 0], np.stack(sh, axis=1))
            return part.placement.splats(splats.padded(self.sh_count))


def open_gltf_splats(path: Path) -> GltfSplats:
    gltf = open_gltf(path)
    with reading(path):
        parts = [
            _part(gltf, primitive, matrix)
            for primitive, matrix in gltf.placed_parts()
            if SPLATTING in primitive.get("extensions", ())
        ]
    if not any(part.count for part in parts):
        raise SkyTwinError(
            f"{path}: this glTF holds no Gaussian splats. If it is a mesh, give it as `mesh` in "
            "scene.toml, or to --scene."
        )
    return GltfSplats(gltf, parts)


def _part(gltf: Gltf, primitive: Json, matrix: Floats) -> _Part:
    attributes = primitive["attributes"]
    if "compression" in str(primitive["extensions"]):
        raise SkyTwinError(f"{gltf.path}: SkyTwin does not read compressed glTF splats. {CONVERT}")
    if "_SCALE" in attributes:
        raise SkyTwinError(f"{gltf.path}: its splats follow a draft of {SPLATTING}. {CONVERT}")
    sh_count = max(n for n in (1, 4, 9, 16) if n == 1 or _HARMONICS[n - 1] in attributes)
    accessors = [attributes[name] for name in (*_SHAPE, *_HARMONICS[:sh_count])]
    listed = [gltf.description["accessors"][index] for index in accessors]
    types = ["VEC3", "VEC3", "VEC4", "SCALAR", *["VEC3"] * sh_count]
    if [(each["type"], each["count"]) for each in listed] != [
        (t, listed[0]["count"]) for t in types
    ]:
        raise ValueError("its splats' attributes have the wrong types or lengths")
    for index in accessors:
        gltf.values(index, slice(0))  # This checks that the buffer is long enough.
    return _Part(accessors, listed[0]["count"], _placement(gltf.path, matrix))


def _placement(path: Path, matrix: Floats) -> Similarity:
    axes = SCENE_FROM_Y_UP @ matrix[:3, :3]
    scale = float(np.cbrt(np.linalg.det(axes)))
    if not (scale > 0 and np.allclose(axes @ axes.T / scale**2, np.eye(3), atol=1e-3)):
        raise SkyTwinError(f"{path}: a node stretches or mirrors its splats. {CONVERT}")
    return Similarity(axes / scale, scale, SCENE_FROM_Y_UP @ matrix[:3, 3])
