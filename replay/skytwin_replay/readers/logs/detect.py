"""Recognises flight logs by their first bytes, whatever their names are."""

import struct
from collections.abc import Mapping
from pathlib import Path
from typing import Literal

from skytwin_replay.readers.logs.bag.reader import read_bag
from skytwin_replay.readers.logs.bag.storage import is_bag
from skytwin_replay.readers.logs.csv.columns import HEIGHTS
from skytwin_replay.readers.logs.csv.reader import WANTED, read_csv, track_columns
from skytwin_replay.readers.logs.dataflash.reader import read_dataflash
from skytwin_replay.readers.logs.dataflash.records import is_dataflash
from skytwin_replay.readers.logs.gps.srt import NO_POSITIONS, has_cues, is_dji_srt, read_srt
from skytwin_replay.readers.logs.gps.xml_tracks import (
    has_times,
    is_kmz,
    read_gpx,
    read_kml,
    root_of,
)
from skytwin_replay.readers.logs.log import LogFormat
from skytwin_replay.readers.logs.tlog import is_tlog, read_tlog
from skytwin_replay.readers.logs.ulog import read_ulog
from skytwin_replay.readers.missions.files import is_mission
from skytwin_replay.readers.registry import READERS

_HEAD_BYTES = 2**14
_ULOG_MAGIC = b"ULog\x01\x12\x35"
_NOT_READ = {
    b"#ROSBAG V": "a ROS 1 bag of an early format. Renew it with `rosbag fix`.",
    b"\x28\xb5\x2f\xfd": "a compressed file. Unpack it with `zstd -d`.",
    b"\x1f\x8b": "a compressed file. Unpack it with `gunzip`.",
    b"ULogEnc": "an encrypted ULog. Decrypt it with PX4's tools.",
}

ULOG = LogFormat(
    description="PX4 ULogs", matches=lambda _, head: head.startswith(_ULOG_MAGIC), read=read_ulog
)
DATAFLASH = LogFormat(
    description="ArduPilot DataFlash logs",
    matches=lambda _, head: is_dataflash(head),
    read=read_dataflash,
)
BAG = LogFormat(description="ROS 1 and ROS 2 bags", matches=is_bag, read=read_bag)
TLOG = LogFormat(description="MAVLink tlogs", matches=lambda _, head: is_tlog(head), read=read_tlog)
SRT = LogFormat(
    description="DJI's SRT subtitles", matches=lambda _, head: is_dji_srt(head), read=read_srt
)
GPX = LogFormat(
    description="GPX tracks", matches=lambda _, head: root_of(head) == "gpx", read=read_gpx
)
KML = LogFormat(
    description="KML tracks",
    matches=lambda path, head: root_of(head) == "kml" or is_kmz(path, head),
    read=read_kml,
)
CSV = LogFormat(
    description="CSV tracks", matches=lambda _, head: track_columns(head), read=read_csv
)


def format_of(
    path: Path, formats: Mapping[str, LogFormat], tracks: Literal["any", "timed", "none"]
) -> str | None:
    """Return the name of the first of the formats that a file has, or None.

    CSV comes last, since a plugin's format may be a table too. `tracks` says which tables, GPX and
    KML files count: many a table has an x and a y, or a map a line, and is no flight.
    """
    head = head_of(path) if formats else b""
    for name in sorted(formats, key=lambda name: name == "csv") if head else ():
        if (
            name in ("gpx", "kml")
            and tracks != "any"
            and not (tracks == "timed" and has_times(path, head))
        ):
            continue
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
    known = next((why for magic, why in _NOT_READ.items() if head.startswith(magic)), None)
    if known := known or _kind_of(path, head):
        return f"this is {known}"
    if head and not any(head):
        return "it begins with nothing but zeros, so it is no log. Copy it from the aircraft again."
    if head and path.suffix.lower() in (".csv", ".tsv"):
        return f"not an episode, nor a track. {WANTED}"
    return None


def _kind_of(path: Path, head: bytes) -> str | None:
    """Return what a file is and what to do with it, if users often take its kind for a log."""
    if is_mission(path, head):
        return (
            "a mission, not a flight. Give it as --reference to score a log, or as --task to fly."
        )
    if has_cues(head) or (head.strip() and path.suffix.lower() == ".srt"):
        return NO_POSITIONS
    if head[4:8] == b"ftyp":
        return (
            "a video. For a DJI flight, give the SRT file of the same name. If there is none, "
            "`ffmpeg -i VIDEO -map 0:s:0 NAME.srt` extracts it from some videos."
        )
    if _is_dji_record(path, head):
        return (
            "a DJI flight record, which DJI encrypts. Convert it to CSV with `dji-log FILE "
            "--api-key KEY --csv flight.csv` (dji-log-parser), Airdata or PhantomHelp."
        )
    if head[16:21] == b"BUILD" or head.startswith(b"DJI_LOG_V"):
        return (
            "a DJI aircraft's own DAT log. Convert it to CSV with DatCon, or else convert the "
            "app's flight record."
        )
    return None


def _is_dji_record(path: Path, head: bytes) -> bool:
    """Return whether a file begins as a flight record does: an offset, a size and a version."""
    if len(head) < 100 or b"\0" not in head[:8]:
        return False
    offset, size, version = struct.unpack_from("<QHB", head)
    is_named = "flightrecord" in path.name.lower()
    return is_named or (
        100 <= offset < 2**32 and size < 2000 and 6 <= version <= 20 and not any(head[20:100])
    )


def head_of(path: Path) -> bytes:
    """Return a file's first bytes, or none if it cannot be read or is a pipe, which would block."""
    try:
        if path.is_file():
            with path.open("rb") as file:
                return file.read(_HEAD_BYTES)
    except OSError:
        pass
    return b""
