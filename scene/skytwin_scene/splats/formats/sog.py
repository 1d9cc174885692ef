"""PlayCanvas's SOG, versions 2 and 3: each property is a picture, with a pixel for each splat."""

import math
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from skytwin_core.utils.arrays import Floats, Ints
from skytwin_scene.splats.data import Splats
from skytwin_scene.splats.formats.decoding import (
    Decoder,
    PackedSplats,
    damaged,
    from_parts,
    with_largest,
)
from skytwin_scene.splats.formats.sog_files import Meta, open_pictures, pixels, read_meta

if TYPE_CHECKING:
    import PIL.Image

_PALETTE_COLUMNS = 64
_REST_COUNTS = (3, 8, 15, 24)
_FIRST_PLACE = 252
_OPAQUE_ROOT = 204


def open_sog(path: Path) -> PackedSplats:
    meta = read_meta(path)
    pictures = open_pictures(path, meta)
    rest_count = 0
    if meta.palette:
        rest_count, spare = divmod(pictures[meta.palette.files[0]].width, _PALETTE_COLUMNS)
        if spare or rest_count not in _REST_COUNTS:
            raise damaged(path, "its palette of harmonics has the wrong width")
    unpack = partial(_unpack, path, meta, pictures, rest_count)
    return PackedSplats(path, meta.count, min(1 + rest_count, 16), unpack)


def _unpack(
    path: Path, meta: Meta, pictures: dict[str, "PIL.Image.Image"], rest_count: int
) -> Decoder:
    tables = {name: pixels(path, name, picture) for name, picture in pictures.items()}

    def decode(span: slice) -> Splats:
        low, high, turns, scales, rgba, *labels = (tables[n][span] for n in meta.splat_pictures)
        sh = [_looked_up(meta.sh0.codebook, rgba[:, None, :3])]
        if meta.palette:
            palette = tables[meta.palette.files[0]].reshape(-1, rest_count, 4)
            sh.append(_higher_harmonics(meta.palette.codebook, palette, labels[0], meta.version))
        return from_parts(
            _centres_m(meta, low, high),
            np.exp(_looked_up(meta.scales.codebook, scales[:, :3])),
            _wxyz_from_three(turns) if meta.version == 2 else _wxyz_from_vector(turns),
            _opacities(rgba[:, 3], meta.version),
            *sh,
        )

    return decode


def _looked_up(codebook: list[float | None], codes: Ints) -> Floats:
    """Look codes up in a codebook. One with no value gives NaN, which makes a broken splat."""
    return np.array(codebook + [None] * (256 - len(codebook)), np.float32)[codes]


def _centres_m(meta: Meta, low: Ints, high: Ints) -> Floats:
    shares = (high[:, :3] * 256.0 + low[:, :3]) / 65535
    logs = meta.means.mins + shares * np.subtract(meta.means.maxs, meta.means.mins)
    return np.asarray(np.sign(logs) * np.expm1(np.abs(logs)))


def _opacities(codes: Ints, version: int) -> Floats:
    """Decode opacities. Version 3 stores a square root, and any above 1 is cut to 1."""
    return np.asarray(codes / 255 if version == 2 else np.minimum(codes / _OPAQUE_ROOT, 1) ** 2)


def _wxyz_from_three(codes: Ints) -> Floats:
    wxyz = with_largest((codes[:, :3] / 255 - 0.5) * math.sqrt(2), codes[:, 3] & 3)
    wxyz[codes[:, 3] < _FIRST_PLACE] = np.nan
    return wxyz


def _wxyz_from_vector(codes: Ints) -> Floats:
    """Decode rotations that are stored as an axis, whose length is 1 for half a turn."""
    vectors = (codes[:, :3] - 128.0) / 127
    lengths = np.linalg.norm(vectors, axis=1, keepdims=True)
    return np.hstack([np.cos(np.pi / 2 * lengths), np.pi / 2 * np.sinc(lengths / 2) * vectors])


def _higher_harmonics(
    codebook: list[float | None], palette: Ints, labels: Ints, version: int
) -> Floats:
    entries = labels[:, :3] @ np.array([1, 2**8, 2**16 if version == 3 else 0])
    sh = _looked_up(codebook, palette.take(entries, axis=0, mode="clip")[:, :, :3])
    sh[entries >= len(palette)] = np.nan
    return sh
