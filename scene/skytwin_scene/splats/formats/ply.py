"""Splats in PLY files, as 3D Gaussian Splatting writes them. Properties are found by name."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from skytwin_core.files.access import written_whole
from skytwin_core.utils.arrays import Floats
from skytwin_core.utils.errors import SkyTwinError
from skytwin_scene.mesh.precision import is_far
from skytwin_scene.splats.data import Splats, sh_from_rgb
from skytwin_scene.splats.formats.decoding import valid_blocks
from skytwin_scene.splats.formats.ply_header import (
    BLOCK_ROWS,
    PlyHeader,
    Rows,
    columns,
    read_header,
    vertex_blocks,
)
from skytwin_scene.splats.formats.ply_write import splat_header, splat_rows

_CENTRE = ("x", "y", "z")
_SCALE = ("scale_0", "scale_1", "scale_2")
_ROTATION = ("rot_0", "rot_1", "rot_2", "rot_3")
_BASE_SH = ("f_dc_0", "f_dc_1", "f_dc_2")
_RGB = ("red", "green", "blue")


@dataclass(frozen=True)
class SplatPly:
    """A file whose header describes splats. None of them has been read yet."""

    header: PlyHeader
    colour_names: tuple[str, ...]
    """The properties that hold RGB, or the harmonics in the order of `Splats.sh`."""

    @property
    def listed_count(self) -> int:
        """Return how many splats the header lists, broken ones included."""
        return self.header.element("vertex").count

    @property
    def sh_count(self) -> int:
        return len(self.colour_names) // 3

    def blocks(self, stride: int = 1) -> Iterator[Splats]:
        """Yield every `stride`-th splat, without the broken ones, some megabytes at a time."""
        decoded = map(self._decode, vertex_blocks(self.header, stride))
        return valid_blocks(self.header.path, decoded, stride)

    def _decode(self, rows: Rows) -> Splats:
        from scipy.special import expit

        types = self.header.element("vertex").types
        # 2D Gaussian Splatting has flat splats, and no third scale.
        scales = [name for name in _SCALE if name in types]
        sigmas_m = np.zeros((len(rows), 3), np.float32)
        sigmas_m[:, : len(scales)] = np.exp(columns(rows, scales))
        wxyz = columns(rows, _ROTATION)
        wxyz /= np.sqrt(np.einsum("ij,ij->i", wxyz, wxyz))[:, None]
        colours = columns(rows, self.colour_names)
        if self.colour_names == _RGB:
            red = types["red"]
            white = 1 if red.kind == "f" else 65535 if red.name == "uint16" else 255
            colours = sh_from_rgb(colours / white)
        opacities = expit(rows["opacity"].astype(np.float32))
        sh = colours.reshape(len(rows), -1, 3)
        return Splats(_centres_m(rows), sigmas_m, wxyz, opacities, sh)


def _centres_m(rows: Rows) -> Floats:
    if rows.dtype["x"].itemsize > 4 and is_far(centres_m := columns(rows, _CENTRE, np.float64)):
        return centres_m
    return columns(rows, _CENTRE)


def open_ply(path: Path) -> SplatPly:
    header = read_header(path, "splat file")
    _require_splats(header)
    return SplatPly(header, _colour_names(header))


def holds_mesh(path: Path) -> bool:
    """Return whether a PLY file's header lists faces."""
    return read_header(path, "scene file").element("face").count > 0


def holds_point_cloud(path: Path) -> bool:
    """Return whether a PLY file's header lists vertices that are neither splats nor a mesh's."""
    header = read_header(path, "scene file")
    names = header.element("vertex").types
    return "x" in names and not header.element("face").count and not _has_splats(header)


def is_double(path: Path) -> bool:
    """Return whether a PLY file stores its positions as float64."""
    kind = read_header(path, "scene file").element("vertex").types.get("x")
    return kind is not None and kind.name == "float64"


def write_ply(path: Path, splats: Splats) -> None:
    with written_whole(path) as partial, partial.open("wb") as file:
        file.write(splat_header(len(splats), splats.sh.shape[1]))
        for start in range(0, len(splats), BLOCK_ROWS):
            file.write(splat_rows(splats[start : start + BLOCK_ROWS]).data)


def _require_splats(header: PlyHeader) -> None:
    path, vertex = header.path, header.element("vertex")
    if vertex.count == 0:
        raise SkyTwinError(f"{path}: the file lists no splats. Export the scene again.")
    if not _has_splats(header):
        if header.element("face").count:
            raise SkyTwinError(
                f"{path}: this is a mesh, not Gaussian splats; "
                "`mesh` in scene.toml or `--scene` takes a mesh."
            )
        raise SkyTwinError(
            f"{path}: this is a plain point cloud, not Gaussian splats. "
            "Make a scene from it with `skytwin scene import`."
        )
    require_properties(header, (*_CENTRE, "opacity", *_SCALE[:2], *_ROTATION))


def _has_splats(header: PlyHeader) -> bool:
    return any(name in header.element("vertex").types for name in (*_SCALE, *_ROTATION, *_BASE_SH))


def _colour_names(header: PlyHeader) -> tuple[str, ...]:
    types = header.element("vertex").types
    if "f_dc_0" not in types and all(name in types for name in _RGB):
        return _RGB
    require_properties(header, _BASE_SH)
    return *_BASE_SH, *rest_names(header, "vertex")


def rest_names(header: PlyHeader, element: str) -> list[str]:
    """Return the higher harmonics' names in our order.

    A file has all of red's first, then green's.
    """
    per_channel = -(-sum(name.startswith("f_rest_") for name in header.element(element).types) // 3)
    used = max(count for count in (0, 3, 8, 15) if count <= per_channel)
    rest = [f"f_rest_{c * per_channel + index}" for index in range(used) for c in range(3)]
    require_properties(header, rest, element)
    return rest


def require_properties(header: PlyHeader, names: Sequence[str], element: str = "vertex") -> None:
    if missing := [name for name in names if name not in header.element(element).types]:
        raise SkyTwinError(
            f"{header.path}: its splats have no `{'`, `'.join(missing)}`. "
            "Export them as a standard 3D Gaussian Splatting PLY."
        )
