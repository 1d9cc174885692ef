"""The formats that SkyTwin reads. A new one is a `Reader` or a `LogFormat`, and one line here."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import cast

from skytwin_core.utils.registry import Registry
from skytwin_replay.episode.episode import Episode
from skytwin_replay.readers.base import LoadOptions, Reader, Skipped, Source
from skytwin_replay.readers.logs.log import LogFormat

_LOG_FORMATS = {
    "ulog": "skytwin_replay.readers.logs.ulog:ULOG",
    "dataflash": "skytwin_replay.readers.logs.dataflash.reader:DATAFLASH",
    "tlog": "skytwin_replay.readers.logs.tlog.reader:TLOG",
    "bag": "skytwin_replay.readers.logs.bag.reader:BAG",
    "srt": "skytwin_replay.readers.logs.gps.srt:SRT",
    "gpx": "skytwin_replay.readers.logs.gps.xml_tracks:GPX",
    "kml": "skytwin_replay.readers.logs.gps.xml_tracks:KML",
    "csv": "skytwin_replay.readers.logs.csv.reader:CSV",
}
READERS = Registry[Reader | LogFormat](
    "readers",
    "reader",
    (Reader, LogFormat),
    {
        "mcap": "skytwin_replay.readers.mcap:READER",
        "huge-bench": "skytwin_replay.readers.huge_bench.rollouts:READER",
        "lerobot": "skytwin_replay.readers.lerobot:READER",
        "aerialdojo": "skytwin_replay.readers.aerialdojo:READER",
        **_LOG_FORMATS,
    },
)


def log_formats() -> list[str]:
    """Return the names of the formats of flight logs, without loading the built-in ones."""
    others = READERS.available(leaving_out=_LOG_FORMATS)
    return [*_LOG_FORMATS, *(name for name, kind in others.items() if isinstance(kind, LogFormat))]


def log_format(name: str) -> LogFormat:
    return cast(LogFormat, READERS[name])


def find_sources(files: Sequence[Path], options: LoadOptions) -> list[Source | Skipped]:
    """Return what each `Reader` finds. A plugin's sees only the files that no earlier one took."""
    found: list[Source | Skipped] = []
    for name, reader in READERS.available(leaving_out=_LOG_FORMATS).items():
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
