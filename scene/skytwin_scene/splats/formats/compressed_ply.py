"""PlayCanvas's compressed PLY: four words a splat, relative to the bounds of its chunk of 256."""

import math
from collections.abc import Sequence

import numpy as np

from skytwin_core.utils.arrays import Floats, Ints
from skytwin_scene.splats.data import Splats, sh_from_rgb
from skytwin_scene.splats.formats.decoding import PackedSplats, damaged, from_parts, with_largest
from skytwin_scene.splats.formats.ply import require_properties, rest_names
from skytwin_scene.splats.formats.ply_header import PlyHeader, Rows, columns, mapped_rows

_CHUNK_SPLATS = 256
_WORDS = ("packed_position", "packed_rotation", "packed_scale", "packed_color")
_CENTRE, _SCALE, _RGB = ("x", "y", "z"), ("scale_x", "scale_y", "scale_z"), ("r", "g", "b")


def is_compressed(header: PlyHeader) -> bool:
    return _WORDS[0] in header.element("vertex").types


def open_compressed_ply(header: PlyHeader) -> PackedSplats:
    _check(header)
    chunks, vertices = mapped_rows(header, "chunk"), mapped_rows(header, "vertex")
    rest = rest_names(header, "sh")
    harmonics = mapped_rows(header, "sh") if rest else None

    def decode(span: slice) -> Splats:
        bounds = chunks[np.arange(span.start, span.stop, span.step) // _CHUNK_SPLATS]
        place, turn, scale, colour = (vertices[span][name].astype(np.uint32) for name in _WORDS)
        rgba = _shares(colour, (8, 8, 8, 8))
        # The first files of this kind had no bounds for colour.
        bounded = "min_r" in header.element("chunk").types
        sh = [sh_from_rgb(_between(bounds, _RGB, rgba[:, :3]) if bounded else rgba[:, :3])]
        if harmonics is not None:
            sh.append((columns(harmonics[span], rest).reshape(len(rgba), -1, 3) - 127.5) / 32)
        return from_parts(
            _between(bounds, _CENTRE, _shares(place, (11, 10, 11))),
            np.exp(_between(bounds, _SCALE, _shares(scale, (11, 10, 11)))),
            with_largest((_shares(turn, (10, 10, 10)) - 0.5) * math.sqrt(2), turn >> 30),
            rgba[:, 3],
            *sh,
        )

    return PackedSplats(header.path, len(vertices), 1 + len(rest) // 3, lambda: decode)


def _check(header: PlyHeader) -> None:
    count, chunk, sh = header.element("vertex").count, header.element("chunk"), header.element("sh")
    bounded = _CENTRE + _SCALE + (_RGB if "min_r" in chunk.types else ())
    require_properties(header, _WORDS)
    require_properties(header, [f"{end}_{n}" for end in ("min", "max") for n in bounded], "chunk")
    if chunk.count * _CHUNK_SPLATS < count or (sh.types and sh.count < count):
        raise damaged(header.path, f"it has too few chunks or harmonics for {count:,} splats")


def _shares(words: Ints, widths: Sequence[int]) -> Floats:
    """Return each word's bit fields, the highest first, as shares of their greatest values."""
    shifts = np.array([sum(widths[at + 1 :]) for at in range(len(widths))], np.uint32)
    masks = np.array([2**width - 1 for width in widths], np.uint32)
    return np.asarray(((words[:, None] >> shifts) & masks) / masks)


def _between(bounds: Rows, names: Sequence[str], shares: Floats) -> Floats:
    low, high = (columns(bounds, [f"{end}_{name}" for name in names]) for end in ("min", "max"))
    return low + shares * (high - low)
