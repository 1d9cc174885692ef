"""SkyTwin's own episode files."""

from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

from skytwin_replay.episode import Episode
from skytwin_replay.readers.logs.kinds import head_of, kind_of
from skytwin_replay.readers.source import Lookup, Skipped, Source
from skytwin_replay.recording.chunks import MAGIC
from skytwin_replay.recording.follower import Follower


def find_recordings(files: Sequence[Path], lookup: Lookup) -> Iterator[Source]:
    for path in files:
        if path.suffix.lower() == ".mcap" and kind_of(path, tracks="none") is None:
            yield _source(path, lookup)


def find_renamed(path: Path, lookup: Lookup) -> list[Source | Skipped]:
    """Under another suffix, an episode counts only when it is named: it may be a backup."""
    is_ours = path.suffix.lower() != ".mcap" and head_of(path).startswith(MAGIC)
    return [_source(path, lookup)] if is_ours else []


def _source(path: Path, lookup: Lookup) -> Source:
    return Source(path, path.stem, (path,), partial(read_following, path, lookup))


def read_following(path: Path, lookup: Lookup) -> Episode:
    # Taken out while in use, so two threads never share one.
    follower = lookup.followers.pop(path, None)
    if follower is None or follower.was_replaced():
        follower = Follower(path)
    episode = follower.snapshot()
    if not episode.finished:
        lookup.followers[path] = follower
    return episode
