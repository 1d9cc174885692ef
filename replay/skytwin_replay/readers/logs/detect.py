"""Telling logs by their first bytes, whatever they are called."""

from pathlib import Path
from typing import Literal

from skytwin_replay.readers.logs.bag.files import is_foreign_mcap, is_sqlite_bag
from skytwin_replay.readers.logs.csv.columns import HEIGHTS
from skytwin_replay.readers.logs.csv.reader import WANTED, track_columns
from skytwin_replay.readers.logs.tlog import is_tlog

Kind = Literal["ulog", "tlog", "bag", "csv"]

_HEAD_BYTES = 2**14
_ULOG_MAGIC = b"ULog\x01\x12\x35"
_NOT_READ = {
    b"#ROSBAG V": "a ROS 1 bag. Make a ROS 2 bag of it with `rosbags-convert`.",
    b"\xa3\x95\x80": "an ArduPilot DataFlash log, which SkyTwin does not read. Give the tlog.",
    b"\x28\xb5\x2f\xfd": "a compressed file. Unpack it with `zstd -d`.",
    b"\x1f\x8b": "a compressed file. Unpack it with `gunzip`.",
    b"ULogEnc": "an encrypted ULog. Decrypt it with PX4's tools.",
}


def kind_of(path: Path, tracks: Literal["any", "timed", "none"]) -> Kind | None:
    """`tracks` says which tables count. Many a table has an x and a y, and is no flight."""
    head = head_of(path)
    if head.startswith(_ULOG_MAGIC):
        return "ulog"
    if is_foreign_mcap(path, head) or is_sqlite_bag(path, head):
        return "bag"
    if is_tlog(head):
        return "tlog"
    if tracks != "none" and (columns := track_columns(head)):
        whole = "time" in columns and not columns.keys().isdisjoint(HEIGHTS)
        return "csv" if whole or tracks == "any" else None
    return None


def why_unread(path: Path) -> str | None:
    """For a file that was asked for as a log, by the look of it."""
    head = head_of(path)
    if known := next((why for magic, why in _NOT_READ.items() if head.startswith(magic)), None):
        return f"this is {known}"
    if head and not any(head):
        return "it begins with nothing but zeros, so it is no log. Copy it from the aircraft again."
    if head and path.suffix.lower() in (".csv", ".tsv"):
        return f"not an episode, nor a track. {WANTED}"
    return None


def head_of(path: Path) -> bytes:
    """Nothing for a pipe, which would block, or for a file that cannot be read."""
    try:
        if path.is_file():
            with path.open("rb") as file:
                return file.read(_HEAD_BYTES)
    except OSError:
        pass
    return b""
