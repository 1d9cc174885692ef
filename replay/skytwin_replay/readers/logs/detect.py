"""Recognises flight logs by their first bytes, whatever their names are."""

from collections.abc import Mapping
from pathlib import Path
from typing import Literal

from skytwin_replay.readers.logs.bag.files import is_foreign_mcap, is_sqlite_bag
from skytwin_replay.readers.logs.bag.reader import read_bag
from skytwin_replay.readers.logs.csv.columns import HEIGHTS
from skytwin_replay.readers.logs.csv.reader import WANTED, read_csv, track_columns
from skytwin_replay.readers.logs.log import LogFormat
from skytwin_replay.readers.logs.tlog import is_tlog, read_tlog
from skytwin_replay.readers.logs.ulog import read_ulog
from skytwin_replay.readers.registry import READERS

_HEAD_BYTES = 2**14
_ULOG_MAGIC = b"ULog\x01\x12\x35"
_NOT_READ = {
    b"#ROSBAG V": "a ROS 1 bag. Make a ROS 2 bag of it with `rosbags-convert`.",
    b"\xa3\x95\x80": "an ArduPilot DataFlash log, which SkyTwin does not read. Give the tlog.",
    b"\x28\xb5\x2f\xfd": "a compressed file. Unpack it with `zstd -d`.",
    b"\x1f\x8b": "a compressed file. Unpack it with `gunzip`.",
    b"ULogEnc": "an encrypted ULog. Decrypt it with PX4's tools.",
}

ULOG = LogFormat(
    description="PX4 ULogs", matches=lambda _, head: head.startswith(_ULOG_MAGIC), read=read_ulog
)
BAG = LogFormat(
    description="ROS 2 bags",
    matches=lambda path, head: is_foreign_mcap(path, head) or is_sqlite_bag(path, head),
    read=read_bag,
)
TLOG = LogFormat(description="MAVLink tlogs", matches=lambda _, head: is_tlog(head), read=read_tlog)
CSV = LogFormat(
    description="CSV tracks", matches=lambda _, head: track_columns(head), read=read_csv
)


def format_of(
    path: Path, formats: Mapping[str, LogFormat], tracks: Literal["any", "timed", "none"]
) -> str | None:
    """Return the name of the first of the formats that a file has, or None.

    CSV comes last, since a plugin's format may be a table too. `tracks` says which tables count as
    CSV tracks: many a table has an x and a y, and is no flight.
    """
    head = head_of(path) if formats else b""
    for name in sorted(formats, key=lambda name: name == "csv") if head else ():
        with READERS.tolerating(name):
            if _is_track(head, tracks) if name == "csv" else formats[name].matches(path, head):
                return name
    return None


def _is_track(head: bytes, tracks: str) -> bool:
    if tracks == "none" or not (columns := track_columns(head)):
        return False
    return tracks == "any" or ("time" in columns and not columns.keys().isdisjoint(HEIGHTS))


def why_unread(path: Path) -> str | None:
    """Return why a file that the user named cannot be read, if it looks like a log."""
    head = head_of(path)
    if known := next((why for magic, why in _NOT_READ.items() if head.startswith(magic)), None):
        return f"this is {known}"
    if head and not any(head):
        return "it begins with nothing but zeros, so it is no log. Copy it from the aircraft again."
    if head and path.suffix.lower() in (".csv", ".tsv"):
        return f"not an episode, nor a track. {WANTED}"
    return None


def head_of(path: Path) -> bytes:
    """Return a file's first bytes, or none if it cannot be read or is a pipe, which would block."""
    try:
        if path.is_file():
            with path.open("rb") as file:
                return file.read(_HEAD_BYTES)
    except OSError:
        pass
    return b""
