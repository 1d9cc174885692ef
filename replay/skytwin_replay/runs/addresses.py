"""Naming episodes as `PATH`, or as `PATH#NAME` for some of those at a path."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from skytwin_core.files.access import expanded
from skytwin_core.utils.errors import SkyTwinError
from skytwin_replay.readers.aerialdojo.task_files import find_search_tasks
from skytwin_replay.readers.base import LoadOptions, Skipped, Source
from skytwin_replay.readers.missions.task_file import is_task_file, task_file_source
from skytwin_replay.readers.missions.tasks import find_missions
from skytwin_replay.runs.discover import files_under, find_episodes


def split_address(address: str) -> tuple[Path, str | None]:
    """Return the path and the name in `PATH#NAME`.

    A file's own name may hold a `#`, so a path that exists is never split.
    """
    whole = expanded(address)
    if whole.exists() or "#" not in address:
        return whole, None
    path, _, name = address.rpartition("#")
    return expanded(path), name


def addresses_of(sources: Sequence[Source]) -> list[str]:
    """Return an address for each source. It has `#NAME` only if the path is shared."""
    sharing = Counter(source.path for source in sources)
    return [f"{s.path}#{s.name}" if sharing[s.path] > 1 else str(s.path) for s in sources]


def sources_at(address: str, options: LoadOptions) -> tuple[dict[str, Source], list[Skipped]]:
    """Return the episodes at an address, each by its own address, and what was skipped.

    `NAME` may hold wildcards. Finding no episode is an error.
    """
    path, name = split_address(address)
    found: Sequence[Source | Skipped]
    found = [task_file_source(path)] if is_task_file(path) else find_episodes(path, options)
    if not any(isinstance(item, Source) for item in found):
        found = find_search_tasks(path) or find_missions(files_under(path)) or found
    skipped = [item for item in found if isinstance(item, Skipped)]
    sources = [item for item in found if isinstance(item, Source)]
    if not sources:
        raise SkyTwinError(skipped[0].reason)
    addresses = addresses_of([replace(s, path=s.path.absolute()) for s in sources])
    chosen = {own: s for own, s in zip(addresses, sources, strict=True) if s.is_named(name)}
    if not chosen:
        names = _some([source.name for source in sources])
        raise SkyTwinError(f"{path}: no episode there is named `{name}`. It holds {names}.")
    return chosen, skipped if name is None else []


def source_at(address: str, options: LoadOptions) -> tuple[str, Source]:
    """Return the one episode at an address, with its full address, or raise."""
    sources, _ = sources_at(address, options)
    if len(sources) > 1:
        raise SkyTwinError(
            f"{address}: this is {len(sources):,} episodes. Name one: {_some(list(sources))}."
        )
    return next(iter(sources.items()))


def _some(names: list[str]) -> str:
    first = ", ".join(names[:3])
    return f"{first} and {len(names) - 3:,} more" if len(names) > 3 else first
