"""LeRobot datasets, v2.0, v2.1 and v3.0."""

from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path

from skytwin_replay.readers.base import LoadOptions, Reader, Skipped, Source

INFO = Path("meta", "info.json")

Roots = dict[Path, set[Path] | None]
"""Each dataset's root, with the data files that were asked for, or None for all."""


def find_lerobot(files: Sequence[Path], options: LoadOptions) -> Iterator[Source | Skipped]:
    """Yield all the episodes of each dataset folder, or only those in a named data file."""
    if roots := _roots(files):
        from skytwin_replay.readers.lerobot.sources import sources_in

        yield from sources_in(roots, options)


def _roots(files: Sequence[Path]) -> Roots:
    @cache
    def root_of(folder: Path) -> Path | None:
        if (folder / INFO).is_file():
            return folder
        parent = folder.parent if folder.name not in ("", "..") else folder.resolve()
        return None if parent == folder else root_of(parent)

    roots: Roots = {}
    for path in files:
        is_info = path.name == INFO.name and path.parent.name == INFO.parent.name
        if (is_info or path.suffix == ".parquet") and (root := root_of(path.parent)):
            chosen = roots.setdefault(root, set())
            if is_info:
                roots[root] = None
            elif chosen is not None:
                chosen.add(path if path.is_relative_to(root) else path.parent.resolve() / path.name)
    return roots


READER = Reader(description="LeRobot datasets", find=find_lerobot)
