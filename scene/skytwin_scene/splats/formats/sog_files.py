"""The parts of a SOG: `meta.json` and the pictures that it names, zipped or side by side."""

import io
import warnings
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import numpy as np
from pydantic import BaseModel, Field

from skytwin_core.files.access import loosely_decoded, parse_json, read_json, require_file
from skytwin_core.utils.arrays import Ints, Vec3
from skytwin_core.utils.errors import SkyTwinError
from skytwin_core.utils.validation import validated
from skytwin_scene.splats.formats.decoding import CONVERT, damaged, require_within_limit

if TYPE_CHECKING:
    import PIL.Image

META = "meta.json"
MAX_META_BYTES = 2**22

# A bare name, so that a SOG can refer to nothing outside its own folder.
_Name = Annotated[str, Field(pattern=r"^[^/\\\x00]+$")]
_Codebook = Annotated[list[float | None], Field(max_length=256)]


class _Means(BaseModel, defer_build=True):
    mins: Vec3
    maxs: Vec3
    files: tuple[_Name, _Name]


class _Plain(BaseModel, defer_build=True):
    files: tuple[_Name]


class _Coded(_Plain):
    codebook: _Codebook


class _Palette(BaseModel, defer_build=True):
    codebook: _Codebook
    files: tuple[_Name, _Name]


class Meta(BaseModel, defer_build=True):
    version: int
    count: int = Field(ge=0)
    means: _Means
    quats: _Plain
    scales: _Coded
    sh0: _Coded
    palette: _Palette | None = Field(None, alias="shN")

    @property
    def splat_pictures(self) -> tuple[str, ...]:
        """Return the names of the pictures that have a pixel for each splat."""
        labels = self.palette.files[1:] if self.palette else ()
        return self.means.files + self.quats.files + self.scales.files + self.sh0.files + labels

    @property
    def pictures(self) -> tuple[str, ...]:
        return self.splat_pictures + (self.palette.files[:1] if self.palette else ())


def is_loose(path: Path) -> bool:
    """Return whether a path is the `meta.json` of an unzipped SOG."""
    return path.suffix.lower() == ".json"


def read_meta(path: Path) -> Meta:
    """Return a SOG's checked `meta.json`, unless it or its pictures are too large."""
    require_file(path, "splat file")
    if _size_bytes(path, path.name if is_loose(path) else META) > MAX_META_BYTES:
        raise damaged(path, f"its {META} is over {MAX_META_BYTES >> 20} MiB, the limit")
    if is_loose(path):
        content = read_json(path, "splat file")
    else:
        content = parse_json(loosely_decoded(_read(path, META)), path)
    if not isinstance(content, dict) or "means" not in content:
        raise SkyTwinError(f"{path}: this is not the {META} of a SOG. Give a splat file. {CONVERT}")
    if (version := content.get("version", 1)) not in (2, 3):
        raise SkyTwinError(f"{path}: this is SOG {version!r}; SkyTwin reads 2 and 3. {CONVERT}")
    meta = validated(Meta, content, path)
    require_within_limit(path, sum(_size_bytes(path, name) for name in meta.pictures))
    return meta


def open_pictures(path: Path, meta: Meta) -> dict[str, "PIL.Image.Image"]:
    """Open the pictures and check their sizes, without decoding any pixel."""
    pictures = {name: _open_picture(path, name) for name in meta.pictures}
    areas = {name: picture.width * picture.height for name, picture in pictures.items()}
    for name in meta.splat_pictures:
        if areas[name] < meta.count:
            cause = f"it lists {meta.count:,} splats, but {name} has {areas[name]:,} pixels"
            raise damaged(path, cause)
    require_within_limit(path, 4 * sum(areas.values()))
    return pictures


def pixels(path: Path, name: str, picture: "PIL.Image.Image") -> Ints:
    """Return a picture's (height · width, 4) pixels, and close it to free its own copy."""
    try:
        return np.asarray(picture.convert("RGBA")).reshape(-1, 4)
    except (OSError, ValueError, EOFError):
        raise damaged(path, f"{name} does not decode") from None
    finally:
        picture.close()


def _open_picture(path: Path, name: str) -> "PIL.Image.Image":
    import PIL.Image

    content = io.BytesIO(_read(path, name))
    try:
        # Our own limit, on all of the pictures together, comes next.
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", PIL.Image.DecompressionBombWarning)
            return PIL.Image.open(content, formats=("WEBP", "PNG"))
    except PIL.Image.DecompressionBombError:
        raise damaged(path, f"{name} has more pixels than the limit allows") from None
    except (OSError, ValueError):
        raise damaged(path, f"{name} is not a whole WebP picture") from None


def _size_bytes(path: Path, name: str) -> int:
    if is_loose(path):
        return require_file(path.parent / name, "SOG's part")
    with _member(path, name) as (_, member):
        return member.file_size


def _read(path: Path, name: str) -> bytes:
    if is_loose(path):
        return (path.parent / name).read_bytes()
    with _member(path, name) as (archive, member), archive.open(member) as file:
        return file.read(member.file_size)


@contextmanager
def _member(path: Path, name: str) -> Iterator[tuple[zipfile.ZipFile, zipfile.ZipInfo]]:
    """Find a file in the zip by its bare name: zipping a folder by hand adds the folder's name."""
    try:
        with zipfile.ZipFile(path) as archive:
            found = [each for each in archive.infolist() if each.filename.split("/")[-1] == name]
            if len(found) != 1:
                raise damaged(path, f"it holds {len(found) or 'no'} {name}")
            # Python unpacks the other methods without a bound.
            if found[0].compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                raise damaged(path, f"{name} is neither stored nor deflated")
            yield archive, found[0]
    except (zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError, ValueError) as error:
        raise damaged(path, f"it does not unpack as a zip archive: {error!s:.200}") from None
