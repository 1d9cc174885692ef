"""The rules that a suite was flown by, which go on holding for its run."""

import logging
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path

from skytwin_replay.rules import Rules
from skytwin_replay.run_index import EPISODES, INDEX, read_header
from skytwin_scene.errors import SkyTwinError

log = logging.getLogger("skytwin")


def rules_for(paths: Iterable[Path]) -> Rules:
    """Those of the first suite among the paths, else the usual ones."""
    found: dict[Rules, Path] = {}
    for index in (index for path in paths for index in _indexes_of(path)):
        with suppress(SkyTwinError):  # Whoever reads its episodes says that it is damaged.
            if header := read_header(index):
                found.setdefault(header[0].rules, index.parent)
    rules, *others = found or [Rules()]
    if others:
        flown = f"{found[rules]} and {found[others[0]]} were flown by different rules"
        log.warning("%s. All is scored by those of the first; --rules gives others.", flown)
    elif rules != Rules():
        log.info("Scoring by the suite's own rules; --rules gives others.")
    return rules


def _indexes_of(path: Path) -> Iterator[Path]:
    """Of an episode, a variant's folder, a run, or a folder of runs."""
    nearby = islice([path.absolute(), *path.absolute().parents], 3)
    above = [folder.parent for folder in nearby if folder.name == EPISODES]
    with suppress(OSError):
        own = [path] if path.name == INDEX else [folder / INDEX for folder in (path, *above)]
        if index := next(filter(Path.is_file, own), None):
            yield index
        else:
            yield from sorted([*path.glob(f"*/{INDEX}"), *path.glob(f"*/*/{INDEX}")])
