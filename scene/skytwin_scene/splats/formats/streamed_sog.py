"""A streamed SOG: `lod-meta.json` and many loose SOGs. Only the finest level of detail is read."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from pydantic import BaseModel, NonNegativeInt

from skytwin_core.files.access import read_json
from skytwin_core.utils.errors import SkyTwinError
from skytwin_core.utils.validation import validated
from skytwin_scene.mesh.gltf.document import file_beneath
from skytwin_scene.splats.data import Splats
from skytwin_scene.splats.formats.decoding import CONVERT, damaged, valid_blocks
from skytwin_scene.splats.formats.sog import open_sog

LOD_META = "lod-meta.json"


class _Run(BaseModel, defer_build=True):
    file: NonNegativeInt
    offset: NonNegativeInt
    count: NonNegativeInt


class _Node(BaseModel, defer_build=True):
    children: list["_Node"] = []
    lods: dict[NonNegativeInt, _Run] = {}


class _Index(BaseModel, defer_build=True):
    version: int = 1
    filenames: list[str]
    environment: str | None = None
    tree: _Node


@dataclass(frozen=True, eq=False)
class StreamedSog:
    """A folder whose index has been checked. One of its SOGs is unpacked at a time."""

    path: Path
    runs: dict[Path, list[range]]
    """The rows that are used of each SOG."""
    sh_count: int

    @property
    def listed_count(self) -> int:
        return sum(len(run) for runs in self.runs.values() for run in runs)

    def blocks(self, stride: int = 1) -> Iterator[Splats]:
        return valid_blocks(self.path, self._decoded(stride), stride)

    def _decoded(self, stride: int) -> Iterator[Splats]:
        for file, runs in self.runs.items():
            sog = open_sog(file)
            for run in runs:
                yield from (block.padded(self.sh_count) for block in sog.decoded(run[::stride]))


def is_streamed(path: Path) -> bool:
    return path.name.lower() == LOD_META


def open_streamed_sog(path: Path) -> StreamedSog:
    index = validated(_Index, read_json(path, "splat file"), path)
    if index.version != 1:
        raise SkyTwinError(
            f"{path}: this is streamed SOG {index.version}; SkyTwin reads 1. {CONVERT}"
        )
    by_number = defaultdict(list)
    for run in _finest_runs(index.tree):
        if run.file >= len(index.filenames):
            raise damaged(path, f"it uses file {run.file}, and lists {len(index.filenames)}")
        by_number[run.file].append(range(run.offset, run.offset + run.count))
    runs = {file_beneath(path, index.filenames[n]): own for n, own in sorted(by_number.items())}
    if not runs:
        raise SkyTwinError(f"{path}: the file lists no splats. Export the scene again.")
    if index.environment:
        backdrop = file_beneath(path, index.environment)
        runs[backdrop] = [range(open_sog(backdrop).listed_count)]
    return StreamedSog(path, runs, max(_checked_sh_count(*each) for each in runs.items()))


def _finest_runs(node: _Node) -> Iterator[_Run]:
    if levels := [level for level, run in node.lods.items() if run.count]:
        yield node.lods[min(levels)]
    for child in node.children:
        yield from _finest_runs(child)


def _checked_sh_count(file: Path, runs: list[range]) -> int:
    sog = open_sog(file)
    if max(run.stop for run in runs) > sog.listed_count:
        raise damaged(file, f"it has fewer splats than {LOD_META} lists")
    if sum(map(len, runs)) > sog.listed_count:
        raise damaged(file, f"{LOD_META} lists some of its splats twice")
    return sog.sh_count
