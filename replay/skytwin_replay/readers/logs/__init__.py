"""Flight logs: ULogs, tlogs, ROS 2 bags and CSV tracks, each known by its content."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import lru_cache, partial
from pathlib import Path

from skytwin_core.files.access import cache_dir, fingerprint, written_whole
from skytwin_core.utils.errors import SkyTwinError
from skytwin_replay.episode.episode import Episode
from skytwin_replay.readers.base import Skipped, Source
from skytwin_replay.readers.logs.bag.reader import read_bag
from skytwin_replay.readers.logs.csv.reader import read_csv
from skytwin_replay.readers.logs.detect import Kind, kind_of, why_unread
from skytwin_replay.readers.logs.segment import Flight, episode_of, flights_in
from skytwin_replay.readers.logs.tlog import read_tlog
from skytwin_replay.readers.logs.ulog import read_ulog
from skytwin_replay.runs.cache import code_key

_READERS = {"ulog": read_ulog, "tlog": read_tlog, "bag": read_bag, "csv": read_csv}
_BAG_PART = re.compile(r"(?P<name>.+)_(?P<number>\d+)")
_NEVER_A_LOG = {".png", ".jpg", ".jpeg", ".mp4", ".npz", ".npy", ".parquet", ".json", ".ply", ".md"}


def find_logs(
    files: Sequence[Path], named: bool, episodes: Sequence[Source | Skipped]
) -> Iterator[Source | Skipped]:
    """Unless they were `named`, files count only if they are no by-products of the `episodes`."""
    taken = {file for item in episodes if isinstance(item, Source) for file in item.files}
    beside = {item.path.with_suffix("") for item in episodes if item.path.suffix == ".mcap"}
    recordings: dict[tuple[Path, Kind], list[Path]] = defaultdict(list)
    for path in (path for path in files if path not in taken):
        if named:
            if kind := kind_of(path, tracks="any"):
                recordings[path, kind].append(path)
            elif why := why_unread(path):
                yield Skipped(path, f"{path}: {why}")
        elif path.suffix.lower() in _NEVER_A_LOG or path.with_suffix("") in beside:
            continue
        elif kind := kind_of(path, tracks="none" if episodes else "timed"):
            recordings[_bag_folder(path) if kind == "bag" else path, kind].append(path)
    for (path, kind), parts in recordings.items():
        yield from _sources(path, kind, tuple(sorted(parts, key=lambda p: (len(p.name), p.name))))


def _bag_folder(path: Path) -> Path:
    """A recorder splits a bag into NAME_0, NAME_1 and so on, in a folder of their own."""
    part, folder = _BAG_PART.fullmatch(path.stem), path.parent
    if part and (part["name"] == folder.resolve().name or (folder / "metadata.yaml").exists()):
        return folder
    return path


def _sources(path: Path, kind: Kind, files: tuple[Path, ...]) -> list[Source] | list[Skipped]:
    name = path.resolve().name if path.is_dir() else path.stem
    try:
        labels = _labels(kind, files)
    except SkyTwinError as error:
        return [Skipped(path, str(error))]
    except OSError as error:
        return [Skipped(path, f"{path}: {error.strerror}.")]
    read = partial(_read, path, kind, files)
    return [Source(path, name + label, files, partial(read, label)) for label in labels]


def _labels(kind: Kind, files: tuple[Path, ...]) -> list[str]:
    """What each flight adds to the log's name. They are cached, as finding them reads it all."""
    name, key = fingerprint([], [path.absolute() for path in files]), fingerprint(files, code_key())
    kept = cache_dir() / "logs" / f"{name}.json"
    with suppress(OSError, ValueError, LookupError, TypeError):
        return list(json.loads(kept.read_bytes())[key])
    labels = list(_flights(kind, files, fingerprint(files)))
    with suppress(SkyTwinError), written_whole(kept) as file:
        file.write_text(json.dumps({key: labels}))
    return labels


def _read(path: Path, kind: Kind, files: tuple[Path, ...], label: str) -> Episode:
    flights = _flights(kind, files, fingerprint(files))
    if label not in flights:
        raise SkyTwinError(f"{path}: the log has changed since it was opened. Open it again.")
    return episode_of(path, flights[label])


@lru_cache(maxsize=32)
def _flights(kind: Kind, files: tuple[Path, ...], state: str) -> dict[str, Flight]:
    logs = _READERS[kind](files)
    if flights := flights_in(logs):
        return flights
    if any(log.damage for log in logs):
        raise SkyTwinError(f"{files[0]}: cut off or damaged before any position. Copy it again.")
    raise SkyTwinError(
        f"{files[0]}: this log holds no position, so there is no flight to show. "
        "Check what the autopilot was set to log or send."
    )
