"""A scene's splats in spatial chunks, mapped from the cache, so that only those used are read."""

import math
from collections.abc import Callable
from dataclasses import dataclass, fields
from pathlib import Path

import numpy as np

from skytwin_core.files.file_cache import derived_arrays
from skytwin_core.utils.arrays import Bools, Floats, Ints
from skytwin_scene.splats.data import Splats
from skytwin_scene.splats.morton import Grid

CACHE_VERSION = 2


@dataclass(frozen=True, eq=False)
class Runs:
    """Runs of neighbours: chunks of splats, or groups of chunks."""

    starts: Ints
    """(n + 1,) where each run starts, and where the last one ends."""
    boxes_m: Floats
    """(n, 7): the lowest and the highest corner of the splats' centres, and their largest sigma."""

    def sizes(self, runs: Ints) -> Ints:
        return np.asarray(self.starts[runs + 1] - self.starts[runs])

    def members(self, runs: Ints) -> Ints:
        return ranges(self.starts[runs], self.sizes(runs))


@dataclass(frozen=True, eq=False)
class SplatStore:
    """A scene's splats, sorted into chunks and groups of chunks, and mapped from the cache."""

    folder: Path
    splats: Splats
    """Read-only, in the order of `keys`."""
    keys: Ints
    grid: Grid
    chunks: Runs
    groups: Runs
    dropped_count: int
    """How many of the file's splats were broken."""

    def __len__(self) -> int:
        return len(self.splats)

    @property
    def sh_degree(self) -> int:
        return math.isqrt(self.splats.sh.shape[1]) - 1

    @property
    def bounds_m(self) -> Floats:
        """Return the lowest and the highest corner of all centres, as a (2, 3) array."""
        boxes_m = self.groups.boxes_m.astype(np.float64)
        return np.stack([boxes_m[:, :3].min(axis=0), boxes_m[:, 3:6].max(axis=0)])

    def chunks_where(self, wanted: Callable[[Floats], Bools]) -> Ints:
        """Return the chunks whose boxes pass a test.

        It must also pass any box that encloses them.
        """
        candidates = self.groups.members(np.flatnonzero(wanted(self.groups.boxes_m)))
        return candidates[wanted(self.chunks.boxes_m.take(candidates, axis=0))]


def open_splats(path: Path, label: str | None = None) -> SplatStore:
    """Open a splat file. The first call sorts it into the cache, and later ones only map that."""
    from skytwin_scene.splats.source import open_source, source_files
    from skytwin_scene.splats.store_build import build_chunks

    folder, arrays = derived_arrays(
        "splats",
        CACHE_VERSION,
        source_files(path),
        lambda writer: build_chunks(open_source(path), label or path.name, writer),
    )
    return SplatStore(
        folder=folder,
        splats=Splats(*(arrays[field.name] for field in fields(Splats))),
        keys=arrays["keys"],
        grid=Grid(arrays["grid"][:3], float(arrays["grid"][3])),
        chunks=Runs(arrays["chunk_starts"], arrays["chunk_boxes_m"]),
        groups=Runs(arrays["group_starts"], arrays["group_boxes_m"]),
        dropped_count=int(arrays["dropped_count"][0]),
    )


def ranges(starts: Ints, sizes: Ints) -> Ints:
    """Return many ranges of integers, end to end."""
    return np.asarray(np.repeat(starts - np.cumsum(sizes) + sizes, sizes) + np.arange(sizes.sum()))
