"""`.splat`: rows of 32 bytes, with no header and no view-dependent colour."""

from pathlib import Path

import numpy as np

from skytwin_core.files.access import require_file
from skytwin_core.utils.arrays import Floats, Ints
from skytwin_scene.splats.data import Splats, sh_from_rgb
from skytwin_scene.splats.formats.decoding import PackedSplats, damaged, from_parts

_ROW = np.dtype([("centre", "<f4", 3), ("sigmas", "<f4", 3), ("rgba", "u1", 4), ("wxyz", "u1", 4)])
_PROBES = 256


def open_dot_splat(path: Path) -> PackedSplats:
    count, spare = divmod(require_file(path, "splat file"), _ROW.itemsize)
    if spare:
        raise damaged(path, f"its size is not a multiple of {_ROW.itemsize} bytes")
    rows = np.asarray(np.memmap(path, _ROW, "r"))
    # With no signature, unit quaternions are all that tells this format from any other bytes.
    lengths = np.linalg.norm(_wxyz(rows["wxyz"][:: 1 + count // _PROBES]), axis=1)
    if np.mean(np.abs(lengths - 1) < 0.03) < 0.5:
        raise damaged(path, "its rows are not those of a .splat file")

    def decode(span: slice) -> Splats:
        block = rows[span]
        rgba = block["rgba"] / np.float32(255)
        shape = block["centre"], block["sigmas"], _wxyz(block["wxyz"])
        return from_parts(*shape, rgba[:, 3], sh_from_rgb(rgba[:, :3]))

    return PackedSplats(path, count, 1, lambda: decode)


def _wxyz(codes: Ints) -> Floats:
    return np.asarray(codes / np.float32(128) - 1)
