"""Finding the flight logs among some files, and the flights in each log."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import lru_cache, partial
from pathlib import Path

import numpy as np

from skytwin_core.files.access import cache_dir, fingerprint, written_whole
from skytwin_core.utils.errors import SkyTwinError
from skytwin_replay.episode.episode import Episode
from skytwin_replay.readers.base import Skipped, Source
from skytwin_replay.readers.logs.detect import format_of, why_unread
from skytwin_replay.readers.logs.log import Log
from skytwin_replay.readers.logs.segment import LogSegment, episode_of, flights_in
from skytwin_replay.readers.registry import READERS, log_format, log_formats
from skytwin_replay.runs.cache import code_key
from skytwin_replay.runs.index_reader import Found

_BAG_PART = re.compile(r"(?P<name>.+)_(?P<number>\d+)")
_NO_OWN_LOG = {".png", ".jpg", ".jpeg", ".mp4", ".npz", ".npy", ".parquet", ".json", ".ply", ".md"}
"""No built-in format has these suffixes, so a folder's many pictures need not be opened."""


def find_logs(
    files: Sequence[Path],
    named: bool,
    episodes: Sequence[Found],
    msg_files: tuple[Path, ...],
) -> Iterator[Source | Skipped]:
    """Yield a source for each flight in the logs among the files.

    Unless the user `named` a file, it is left out if it is a by-product of one of the `episodes`.
    """
    formats = log_formats()
    of_plugins = [name for name in formats if READERS.plugin_of(name)]
    taken = {file for item in episodes if isinstance(item, Source) for file in item.files}
    beside = {item.path.with_suffix("") for item in episodes if item.path.suffix == ".mcap"}
    recordings: dict[tuple[Path, str], list[Path]] = defaultdict(list)
    for path in (path for path in files if path not in taken):
        likely = of_plugins if path.suffix.lower() in _NO_OWN_LOG else formats
        if named:
            if kind := format_of(path, formats, tracks="any"):
                recordings[path, kind].append(path)
            elif why := why_unread(path):
                yield Skipped(path, f"{path}: {why}")
        elif not likely or path.with_suffix("") in beside:
            continue
        elif kind := format_of(path, likely, tracks="none" if episodes else "timed"):
            recordings[_bag_folder(path) if kind == "bag" else path, kind].append(path)
    for (path, kind), parts in recordings.items():
        # Playing a compressed bag leaves an unpacked copy beside each of its files.
        parts = [
            part for part in parts if part.suffix != ".zstd" or part.with_suffix("") not in parts
        ]
        parts.sort(key=lambda part: (len(_stem(part)), part.name))
        yield from _sources(path, kind, (*parts, *(msg_files if kind == "bag" else ())))


def _stem(path: Path) -> str:
    """Return a file's name without its suffix, which may be a double one such as `.db3.zstd`."""
    return Path(path.stem).stem if path.suffix in (".zstd", ".active") else path.stem


def _bag_folder(path: Path) -> Path:
    """Return the folder of a bag that was split into NAME_0, NAME_1 and so on, else the path."""
    part, folder = _BAG_PART.fullmatch(_stem(path)), path.parent
    if part and (part["name"] == folder.resolve().name or (folder / "metadata.yaml").exists()):
        return folder
    return path


def _sources(path: Path, kind: str, files: tuple[Path, ...]) -> list[Source] | list[Skipped]:
    name = path.resolve().name if path.is_dir() else _stem(path)
    try:
        labels = _labels(kind, files)
    except SkyTwinError as error:
        return [Skipped(path, str(error))]
    except OSError as error:
        return [Skipped(path, f"{path}: {error.strerror}.")]
    read = partial(_read, path, kind, files)
    return [Source(path, name + label, files, partial(read, label)) for label in labels]


def _labels(kind: str, files: tuple[Path, ...]) -> list[str]:
    """Return the suffix that each flight adds to the log's name.

    They are cached, since finding them reads the whole log.
    """
    name, key = fingerprint([], [path.absolute() for path in files]), fingerprint(files, code_key())
    kept = cache_dir() / "logs" / f"{name}.json"
    with suppress(OSError, ValueError, LookupError, TypeError):
        return list(json.loads(kept.read_bytes())[key])
    labels = list(_flights(kind, files, fingerprint(files)))
    with suppress(SkyTwinError), written_whole(kept) as file:
        file.write_text(json.dumps({key: labels}))
    return labels


def _read(path: Path, kind: str, files: tuple[Path, ...], label: str) -> Episode:
    flights = _flights(kind, files, fingerprint(files))
    if label not in flights:
        raise SkyTwinError(f"{path}: the log has changed since it was opened. Open it again.")
    with READERS.blaming(kind):
        return episode_of(path, flights[label])


@lru_cache(maxsize=32)
def _flights(kind: str, files: tuple[Path, ...], state: str) -> dict[str, LogSegment]:
    with READERS.blaming(kind):
        logs = log_format(kind).read(files)
        if READERS.plugin_of(kind):
            _check(logs)
        if flights := flights_in(logs):
            return flights
    if any(log.damage for log in logs):
        raise SkyTwinError(f"{files[0]}: cut off or damaged before any position. Copy it again.")
    raise SkyTwinError(
        f"{files[0]}: this log holds no position, so there is no flight to show. "
        "Check what the autopilot was set to log or send."
    )


def _check(logs: list[Log]) -> None:
    """Raise if what a plugin has read is of the wrong shape."""
    if not (isinstance(logs, list) and all(isinstance(log, Log) for log in logs)):
        raise TypeError("`read` must return a list of Log")
    for track in (t for log in logs for t in (log.estimated, log.true, log.commanded) if t):
        if (track.positions_m.shape, track.wxyz.shape) != ((len(track), 3), (len(track), 4)):
            raise ValueError("a trajectory needs a position and an attitude for each of its times")
        if not (np.isfinite(track.t_s).all() and (np.diff(track.t_s) > 0).all()):
            raise ValueError("the times of a trajectory must rise")
