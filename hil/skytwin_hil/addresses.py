"""Naming episodes as `PATH`, or as `PATH#NAME` for some of those at a path."""

from collections import Counter
from fnmatch import fnmatchcase
from pathlib import Path

from skytwin_hil.task_files import find_search_tasks
from skytwin_replay.readers import find_episodes
from skytwin_replay.readers.source import Lookup, Skipped, Source
from skytwin_scene.errors import SkyTwinError


def split_address(address: str) -> tuple[Path, str | None]:
    """A file's own name may hold a `#`, so a path that exists is never split."""
    whole = Path(address).expanduser()
    if whole.exists() or "#" not in address:
        return whole, None
    path, _, name = address.rpartition("#")
    return Path(path).expanduser(), name


def sources_at(address: str, lookup: Lookup) -> tuple[dict[str, Source], list[Skipped]]:
    """At least one episode, each by an address of its own. `NAME` may hold wildcards."""
    path, name = split_address(address)
    found = find_episodes(path, lookup)
    if not any(isinstance(item, Source) for item in found):
        found = find_search_tasks(path) or found
    skipped = [item for item in found if isinstance(item, Skipped)]
    sources = [item for item in found if isinstance(item, Source)]
    if not sources:
        raise SkyTwinError(skipped[0].reason)
    sharing = Counter(source.path for source in sources)
    chosen = {
        f"{source.path.absolute()}" + f"#{source.name}" * (sharing[source.path] > 1): source
        for source in sources
        if name is None or source.name == name or fnmatchcase(source.name, name)
    }
    if not chosen:
        names = _some([source.name for source in sources])
        raise SkyTwinError(f"{path}: no episode there is named `{name}`. It holds {names}.")
    return chosen, skipped if name is None else []


def source_at(address: str, lookup: Lookup) -> tuple[str, Source]:
    sources, _ = sources_at(address, lookup)
    if len(sources) > 1:
        raise SkyTwinError(
            f"{address}: this is {len(sources):,} episodes. Name one: {_some(list(sources))}."
        )
    return next(iter(sources.items()))


def _some(names: list[str]) -> str:
    return ", ".join(names[:3]) + f" and {len(names) - 3:,} more" * (len(names) > 3)
