"""Taking apart a run that holds several policies' flights, whose scores must not be pooled."""

import logging
import os
from collections import defaultdict
from dataclasses import replace
from functools import cache
from pathlib import Path

from skytwin_replay.readers.source import Skipped
from skytwin_replay.run import Run
from skytwin_replay.run_index import INDEX

log = logging.getLogger("skytwin")


def rivals_apart(run: Run) -> list[Run]:
    """Loose files of many episodes each, such as summaries, are rivals if they share a task.

    Otherwise they are the parts of one run.
    """
    rows: dict[Path, list[int]] = defaultdict(list)
    for row, source in enumerate(run.sources):
        rows[source.path].append(row)
    keys = [{run.results[row].key for row in own} for own in rows.values()]
    if len(rows) < 2 or not rows.keys() <= set(run.paths) or min(map(len, keys)) < 2:
        return [run]
    if sum(map(len, keys)) == len(set().union(*keys)):
        log.info(
            "The %d files are not known to share a task, so they are pooled as one run. To compare "
            "them, pass --tasks, or give each a folder.",
            len(rows),
        )
        return [run]
    first = next(iter(rows))  # It takes the problems that are no file's own.
    skipped: dict[Path, list[Skipped]] = defaultdict(list)
    for item in run.skipped:
        skipped[item.path if item.path in rows else first].append(item)
    return [replace(run.only(own, skipped[path]), paths=(path,)) for path, own in rows.items()]


def variants_apart(run: Run) -> dict[str, Run]:
    """Each policy, vehicle and fault of an `eval` folder, by its path there. Else one, unnamed."""

    @cache
    def variant_at(folder: Path) -> Path | None:
        above = None if folder == folder.parent else folder.parent
        return folder if (folder / INDEX).is_file() else above and variant_at(above)

    rows: dict[Path | None, list[int]] = defaultdict(list)
    for row, source in enumerate(run.sources):
        rows[variant_at(source.path.absolute().parent)].append(row)
    skipped: dict[Path | None, list[Skipped]] = defaultdict(list)
    for item in run.skipped:
        skipped[variant_at(item.path.absolute())].append(item)
    folders = sorted(filter(None, rows.keys() | skipped.keys()))
    if len(folders) < 2 or None in rows:
        return {"": run}
    skipped[folders[0]] += skipped[None]  # The first takes the problems that are no variant's own.
    top = os.path.commonpath([folder.resolve().parent for folder in folders])
    return {
        str(folder.resolve().relative_to(top)): run.only(rows[folder], skipped[folder])
        for folder in folders
    }
