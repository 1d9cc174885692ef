"""SkyTwin's own episode files."""

from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

from skytwin_replay.readers.source import Lookup, Source
from skytwin_replay.recording.follower import read_recording


def find_recordings(files: Sequence[Path], lookup: Lookup) -> Iterator[Source]:
    for path in files:
        if path.suffix.lower() == ".mcap":
            yield Source(path, path.stem, (path,), partial(read_recording, path))
