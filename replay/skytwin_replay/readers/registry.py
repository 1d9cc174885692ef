"""The formats that SkyTwin reads. A new one is a `Reader` or a `LogFormat`, and one line here."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from skytwin_core.utils.registry import Registry
from skytwin_replay.episode.episode import Episode
from skytwin_replay.readers.base import LoadOptions, Reader, Skipped, Source
from skytwin_replay.readers.logs.log import LogFormat

READERS = Registry[Reader | LogFormat](
    "readers",
    "reader",
    (Reader, LogFormat),
    {
        "mcap": "skytwin_replay.readers.mcap:READER",
        "huge-bench": "skytwin_replay.readers.huge_bench.rollouts:READER",
        "lerobot": "skytwin_replay.readers.lerobot:READER",
        "aerialdojo": "skytwin_replay.readers.aerialdojo:READER",
        "ulog": "skytwin_replay.readers.logs.detect:ULOG",
        "dataflash": "skytwin_replay.readers.logs.detect:DATAFLASH",
        "bag": "skytwin_replay.readers.logs.detect:BAG",
        "tlog": "skytwin_replay.readers.logs.detect:TLOG",
        "srt": "skytwin_replay.readers.logs.detect:SRT",
        "gpx": "skytwin_replay.readers.logs.detect:GPX",
        "kml": "skytwin_replay.readers.logs.detect:KML",
        "csv": "skytwin_replay.readers.logs.detect:CSV",
    },
)


def log_formats() -> dict[str, LogFormat]:
    return {name: kind for name, kind in READERS.available().items() if isinstance(kind, LogFormat)}


def find_sources(files: Sequence[Path], options: LoadOptions) -> list[Source | Skipped]:
    """Return what each `Reader` finds. A plugin's sees only the files that no earlier one took."""
    found: list[Source | Skipped] = []
    for name, reader in READERS.available().items():
        if not isinstance(reader, Reader):
            continue
        if READERS.plugin_of(name) is None:
            found += reader.find(files, options)
            continue
        taken = {file for item in found if isinstance(item, Source) for file in item.files}
        with READERS.tolerating(name):
            own = reader.find([file for file in files if file not in taken], options)
            found += [_guarded(name, item) for item in own]
    return found


def _guarded(name: str, item: Source | Skipped) -> Source | Skipped:
    """Return a plugin's source, with a `read` whose failure names the plugin."""
    if not isinstance(item, Source | Skipped):
        raise TypeError("`find` must yield Source or Skipped")
    return item if isinstance(item, Skipped) else replace(item, read=partial(_read, name, item))


def _read(name: str, source: Source) -> Episode:
    with READERS.blaming(name):
        if not isinstance(episode := source.read(), Episode):
            raise TypeError("a source's `read` must return an Episode")
        return episode
