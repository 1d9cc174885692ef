"""Finds and reads SkyTwin's own episode files."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import lru_cache, partial
from pathlib import Path

from skytwin_core.files.access import fingerprint
from skytwin_core.utils.errors import SkyTwinError
from skytwin_core.utils.validation import plain
from skytwin_replay.episode.episode import Episode
from skytwin_replay.episode.mcap import MAGIC
from skytwin_replay.readers.base import LoadOptions, Reader, Skipped, Source
from skytwin_replay.readers.index.file import EPISODES, INDEX, IndexHeader, read_header
from skytwin_replay.readers.logs.detect import format_of, head_of


def find_recordings(files: Sequence[Path], options: LoadOptions) -> Iterator[Source]:
    logs = "ulog", "tlog", "bag"
    for path in files:
        if path.suffix.lower() == ".mcap" and format_of(path, logs, tracks="none") is None:
            yield _source(path, options)


def find_renamed(path: Path, options: LoadOptions) -> list[Source | Skipped]:
    """Return the episode in a file that the user named, if its suffix is not `.mcap`.

    Such files are ignored in a folder, because they may be backups.
    """
    is_ours = path.suffix.lower() != ".mcap" and head_of(path).startswith(MAGIC)
    return [_source(path, options)] if is_ours else []


def _source(path: Path, options: LoadOptions) -> Source:
    return Source(path, path.stem, (path,), partial(read_incrementally, path, options))


def read_incrementally(path: Path, options: LoadOptions) -> Episode:
    """Read an episode file, and parse only the new part if it was unfinished when last read.

    A suite's episode takes its rules, and the names of its policy and variant, from the suite's
    index.
    """
    from skytwin_replay.episode.mcap.reader import IncrementalReader

    # Taken out while in use, so two threads never share one.
    reader = options.unfinished_files.pop(path, None)
    if reader is None or reader.was_replaced():
        reader = IncrementalReader(path)
    episode = reader.snapshot()
    if not episode.finished:
        options.unfinished_files[path] = reader
    spec = episode.settings.get("spec")
    if not (spec and isinstance(spec, dict)) or (header := _header_above(path)) is None:
        return episode
    names = {"policy_name": header.policy, "variant": header.variant_of(path.stem)}
    return episode.with_settings(spec=spec | names | {"rules": plain(header.rules)})


def _header_above(episode: Path) -> IndexHeader | None:
    """Return the header of the index whose folder of episodes holds a file.

    It has the variant's present name, and the rules of an episode that does not record them.
    """
    for folder in episode.resolve().parents[:2]:
        if folder.name == EPISODES and (index := folder.with_name(INDEX)).is_file():
            return _header_in(index, fingerprint([index]))
    return None


@lru_cache(maxsize=64)
def _header_in(index: Path, state: str) -> IndexHeader | None:
    """Return an index's header, or None. A damaged index is reported when its run is opened."""
    with suppress(SkyTwinError):
        if found := read_header(index):
            return found[0]
    return None


READER = Reader(description="SkyTwin .mcap episodes", find=find_recordings)
