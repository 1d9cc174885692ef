"""Which episodes an export is of, and which files it must leave alone."""

import logging
import os
import shlex
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from functools import cache
from pathlib import Path

from skytwin_hil.addresses import split_address
from skytwin_replay.readers.rollouts import VIDEO
from skytwin_replay.readers.source import Skipped, Source
from skytwin_replay.run import Run
from skytwin_replay.run_index import INDEX
from skytwin_scene.errors import SkyTwinError

log = logging.getLogger("skytwin")

_MOST_LISTED = 5


@dataclass(frozen=True)
class Pick:
    """`PATH`, or `PATH#NAME` for some of the episodes there. `NAME` may hold wildcards."""

    path: Path
    name: str | None

    def covers(self, source: Source) -> bool:
        here = self.path.absolute()
        return any(file.absolute().is_relative_to(here) for file in (source.path, *source.files))

    def takes(self, source: Source) -> bool:
        named = self.name in (None, source.name) or fnmatchcase(source.name, self.name or "")
        return named and self.covers(source)


def grouped(addresses: Sequence[Path], apart: bool) -> list[list[Pick]]:
    """The picks of each run. Unless all are kept `apart`, loose files form one run."""
    groups: dict[object, list[Pick]] = {}
    for number, address in enumerate(addresses):
        pick = Pick(*split_address(str(address)))
        key = number if apart else pick.path if pick.path.is_dir() else None
        groups.setdefault(key, []).append(pick)
    return list(groups.values())


def paths_of(picks: Sequence[Pick]) -> list[Path]:
    return list(dict.fromkeys(pick.path for pick in picks))


def narrowed(run: Run, picks: Sequence[Pick]) -> Run:
    """Only the episodes that were asked for, and only the problems that may concern them."""
    whole = [pick.path for pick in picks if pick.name is None]
    if len(whole) == len(picks):
        return run
    for pick in picks:
        if pick.name is not None and not any(map(pick.takes, run.sources)):
            raise SkyTwinError(_none_named(run, pick))
    rows = [row for row, source in enumerate(run.sources) if any(p.takes(source) for p in picks)]
    skipped = tuple(item for item in run.skipped if any(map(item.path.is_relative_to, whole)))
    return replace(_only(run, rows), skipped=skipped)


def rivals_apart(run: Run) -> list[Run]:
    """Loose files of many episodes each, such as summaries, are rivals if they share a task.

    Otherwise they are the parts of one run.
    """
    rows: dict[Path, list[int]] = {}
    for row, source in enumerate(run.sources):
        rows.setdefault(source.path, []).append(row)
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
    first = next(iter(rows))
    return [
        replace(
            _only(run, own),
            paths=(path,),
            skipped=tuple(s for s in run.skipped if path == (s.path if s.path in rows else first)),
        )
        for path, own in rows.items()
    ]


def variants_apart(run: Run) -> dict[str, Run]:
    """Each policy, vehicle and fault of an `eval` folder, by its path there. Else one, unnamed."""

    @cache
    def variant_at(folder: Path) -> Path | None:
        above = None if folder == folder.parent else folder.parent
        return folder if (folder / INDEX).is_file() else above and variant_at(above)

    rows: dict[Path | None, list[int]] = {}
    for row, source in enumerate(run.sources):
        rows.setdefault(variant_at(source.path.absolute().parent), []).append(row)
    skipped: dict[Path | None, list[Skipped]] = {}
    for item in run.skipped:
        skipped.setdefault(variant_at(item.path.absolute()), []).append(item)
    folders = sorted(filter(None, rows.keys() | skipped.keys()))
    if len(folders) < 2 or None in rows:
        return {"": run}
    skipped.setdefault(folders[0], []).extend(skipped.get(None, []))
    real = [folder.resolve() for folder in folders]
    top = os.path.commonpath([folder.parent for folder in real])
    return {
        str(path.relative_to(top)): replace(
            _only(run, rows.get(folder, [])), skipped=tuple(skipped.get(folder, []))
        )
        for folder, path in zip(folders, real, strict=True)
    }


def require_one(runs: Sequence[Run], what: str) -> None:
    sources = [source for run in runs for source in run.sources]
    if len(sources) > 1:
        sharing = Counter(source.path for source in sources)
        addresses = [f"{s.path}#{s.name}" if sharing[s.path] > 1 else str(s.path) for s in sources]
        raise SkyTwinError(
            f"{what[0].upper()}{what[1:]} holds one episode, and this is {len(sources):,}. "
            f"Pick by path, or as PATH#NAME:{_listed(addresses)}"
        )


def refuse_to_overwrite(to: Path, runs: Sequence[Run], others: Iterable[Path | None]) -> None:
    """`others` are the files that options name."""
    if not to.is_file():
        return
    inputs = {*filter(None, others), *(file for run in runs for file in _files_of(run))}
    if any(file.exists() and to.samefile(file) for file in inputs):
        raise SkyTwinError(f"{to}: this is one of the inputs. Give --to another file.")
    # Links are followed, and this covers the many files of scenes and datasets.
    target = Path(os.path.realpath(to))
    if target.suffix.lower() != to.suffix.lower():
        raise SkyTwinError(
            f"{to}: this is a link to {target}, a file of another kind. Give --to another file."
        )


def _only(run: Run, rows: Sequence[int]) -> Run:
    results = tuple(run.results[row] for row in rows)
    return replace(run, results=results, sources=tuple(run.sources[row] for row in rows))


def _files_of(run: Run) -> Iterator[Path]:
    yield from run.paths
    yield from (item.path for item in run.skipped)
    for source in run.sources:
        # A rollout's video is not among its files, as no score depends on it.
        yield from (*source.files, source.path / VIDEO)
    for name in {result.scene for result in run.results}:
        if scene := run.scenes.find(name, None):
            yield from filter(None, (scene.splats_path, scene.mesh_path))


def _none_named(run: Run, pick: Pick) -> str:
    names = list(dict.fromkeys(source.name for source in run.sources if pick.covers(source)))
    unread = [item.reason for item in run.skipped if item.path.is_relative_to(pick.path)]
    lines = [f"{pick.path}: no readable episode there is named `{pick.name}`."]
    lines += [f"It holds:{_listed(names)}"] * bool(names)
    return "\n".join(lines + [f"Skipped: {reason}" for reason in unread[:_MOST_LISTED]])


def _listed(words: Sequence[str]) -> str:
    lines = [shlex.quote(word) for word in words[:_MOST_LISTED]]
    lines += [f"… and {len(words) - _MOST_LISTED:,} more"] * (len(words) > _MOST_LISTED)
    return "".join(f"\n  {line}" for line in lines)
