"""What the chunk cache needs of a splat file, whatever its format."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Protocol

from skytwin_core.utils.errors import SkyTwinError
from skytwin_scene.splats.data import Splats
from skytwin_scene.splats.formats.compressed_ply import is_compressed, open_compressed_ply
from skytwin_scene.splats.formats.decoding import CONVERT
from skytwin_scene.splats.formats.dot_splat import open_dot_splat
from skytwin_scene.splats.formats.gltf import open_gltf_splats
from skytwin_scene.splats.formats.ply import open_ply
from skytwin_scene.splats.formats.ply_header import check_length, read_header
from skytwin_scene.splats.formats.sog import open_sog
from skytwin_scene.splats.formats.sog_files import META, is_loose, read_meta
from skytwin_scene.splats.formats.spz import open_spz
from skytwin_scene.splats.formats.streamed_sog import LOD_META, is_streamed, open_streamed_sog

_OPENERS: dict[str, Callable[[Path], "SplatSource"]] = {
    ".splat": open_dot_splat,
    ".spz": open_spz,
    ".sog": open_sog,
    ".json": open_sog,
    ".glb": open_gltf_splats,
    ".gltf": open_gltf_splats,
}
UNREAD_SUFFIXES = (".ksplat", ".lcc")


class SplatSource(Protocol):
    @property
    def listed_count(self) -> int:
        """Return how many splats the file lists, including broken ones that `blocks` drops."""

    @property
    def sh_count(self) -> int:
        """Return how many harmonics each colour has: 1, 4, 9 or 16."""

    def blocks(self, stride: int = 1) -> Iterator[Splats]:
        """Yield every `stride`-th splat, without the broken ones, some megabytes at a time.

        It is called once for a sample and once for all. It raises if no splat at all is valid.
        """


def open_source(path: Path) -> SplatSource:
    """Open a splat file by its suffix, or else as PLY. It checks the header, and reads no splat."""
    suffix = path.suffix.lower()
    if suffix in UNREAD_SUFFIXES:
        raise SkyTwinError(f"{path}: SkyTwin does not read {suffix} files. {CONVERT}")
    if is_streamed(path):
        return open_streamed_sog(path)
    if suffix in _OPENERS:
        return _OPENERS[suffix](path)
    header = read_header(path, "splat file")
    if is_compressed(header):
        return open_compressed_ply(header)
    source = open_ply(path)
    check_length(header, "vertex")
    return source


def sog_index(folder: Path) -> Path | None:
    """Return the index of the streamed or loose SOG in a folder, if it holds one."""
    if (folder / LOD_META).is_file():
        return folder / LOD_META
    return folder / META if (folder / META).is_file() and any(folder.glob("*.webp")) else None


def source_files(path: Path) -> list[Path]:
    """Return the files that hold the splats. When one of them changes, the cache is stale."""
    if is_streamed(path):
        return [path, *(file for sog in open_streamed_sog(path).runs for file in source_files(sog))]
    if path.suffix.lower() == ".gltf":
        return [path, *open_gltf_splats(path).gltf.buffer_files]
    pictures = read_meta(path).pictures if is_loose(path) else ()
    return [path, *(path.parent / name for name in pictures)]
