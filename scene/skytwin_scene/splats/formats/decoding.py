"""What the splat formats share: limits, broken splats, and ways to pack a rotation."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from skytwin_core.geometry.bounds import MAX_COORDINATE_M
from skytwin_core.utils.arrays import Bools, Floats, Ints
from skytwin_core.utils.errors import SkyTwinError
from skytwin_scene.splats.data import Splats
from skytwin_scene.splats.formats.ply_header import BLOCK_ROWS

MAX_SIGMA_M = 1e6
"""A splat beyond this, or beyond MAX_COORDINATE_M, is broken: its squares overflow float32."""
MAX_UNPACKED_BYTES = 2**31
"""SPZ and SOG store one property after another, so all of a file is unpacked at once."""
CONVERT = "Convert it to PLY, as with `splat-transform IN scene.ply`."

Decoder = Callable[[slice], Splats]

_OTHER_THREE = np.array([[1, 2, 3], [0, 2, 3], [0, 1, 3], [0, 1, 2]])


@dataclass(frozen=True)
class PackedSplats:
    """A file whose header has been checked. It is unpacked on first use."""

    path: Path
    listed_count: int
    sh_count: int
    unpack: Callable[[], Decoder]

    def __post_init__(self) -> None:
        if self.listed_count == 0:
            raise SkyTwinError(f"{self.path}: the file lists no splats. Export the scene again.")

    def blocks(self, stride: int = 1) -> Iterator[Splats]:
        return valid_blocks(self.path, self.decoded(range(0, self.listed_count, stride)), stride)

    def decoded(self, rows: range) -> Iterator[Splats]:
        """Yield these rows a block at a time, with the broken ones."""
        for start in range(0, len(rows), BLOCK_ROWS):
            block = rows[start : start + BLOCK_ROWS]
            yield self._decode(slice(block.start, min(block.stop, rows.stop), block.step))

    @cached_property
    def _decode(self) -> Decoder:
        return self.unpack()


def valid_blocks(path: Path, blocks: Iterable[Splats], stride: int) -> Iterator[Splats]:
    """Yield the blocks without their broken splats. Overflow in decoding those is not reported."""
    any_valid, remaining = False, iter(blocks)
    while True:
        with np.errstate(all="ignore"):
            if (splats := next(remaining, None)) is None:
                break
            valid = _is_valid(splats)
        any_valid |= bool(valid.any())
        yield splats if valid.all() else splats[valid]
    if stride == 1 and not any_valid:
        raise damaged(path, "every splat has values that are not usable numbers")


def from_parts(
    centres_m: Floats, sigmas_m: Floats, wxyz: Floats, opacities: Floats, *sh: Floats
) -> Splats:
    """Build float32 splats, with unit quaternions, and the harmonics joined and cut to degree 3."""
    unit = wxyz / np.linalg.norm(wxyz, axis=1, keepdims=True)
    arrays = centres_m, sigmas_m, unit, opacities, np.concatenate(sh, axis=1)[:, :16]
    return Splats(*(np.ascontiguousarray(array, np.float32) for array in arrays))


def with_largest(three: Floats, place: Ints) -> Floats:
    """Return unit quaternions, given their three smaller parts and the index of the largest."""
    whole = np.empty((len(three), 4), np.float32)
    whole[:] = np.sqrt(np.maximum(1 - np.square(three).sum(axis=1, keepdims=True), 0))
    np.put_along_axis(whole, _OTHER_THREE[place], three, axis=1)
    return whole


def require_within_limit(path: Path, unpacked_bytes: int) -> None:
    if unpacked_bytes > MAX_UNPACKED_BYTES:
        raise SkyTwinError(
            f"{path}: it would unpack to {unpacked_bytes >> 20:,} MiB, and the limit is "
            f"{MAX_UNPACKED_BYTES >> 20:,} MiB. PLY and compressed PLY have none. {CONVERT}"
        )


def damaged(path: Path, cause: str) -> SkyTwinError:
    return SkyTwinError(
        f"{path}: the splat file is cut off or damaged ({cause}). Copy or export it again."
    )


def _is_valid(splats: Splats) -> Bools:
    """Return which splats have usable values. A quaternion of no length has become NaN by now."""
    checks = (
        np.abs(splats.centres_m) <= MAX_COORDINATE_M,
        (splats.sigmas_m >= 0) & (splats.sigmas_m <= MAX_SIGMA_M),
        np.isfinite(splats.wxyz),
        np.isfinite(splats.opacities),
        np.isfinite(splats.sh),
    )
    valid = np.ones(len(splats), np.bool_)
    for passed in checks:
        if not passed.all():
            valid &= passed.reshape(len(splats), -1).all(axis=1)
    return valid
