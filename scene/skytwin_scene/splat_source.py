"""What the chunk cache needs of a splat file, whatever its format."""

from collections.abc import Iterator
from pathlib import Path
from typing import Protocol

from skytwin_scene.ply import open_ply
from skytwin_scene.splats import Splats


class SplatSource(Protocol):
    @property
    def listed_count(self) -> int:
        """Broken splats included. Those that `blocks` leaves out are counted as dropped."""

    @property
    def sh_count(self) -> int:
        """Harmonics for each colour: 1, 4, 9 or 16."""

    def blocks(self, stride: int = 1) -> Iterator[Splats]:
        """Every `stride`-th splat, less the broken ones, some megabytes at a time.

        It is called once for a sample and once for all. With no sound splat at all, it raises.
        """


def open_source(path: Path) -> SplatSource:
    """Called only when the cache must be built."""
    return open_ply(path)


def source_files(path: Path) -> list[Path]:
    """The files that hold the splats. When one of them changes, the cache is stale."""
    return [path]
