"""Recognises flight logs by their first bytes, whatever their names are."""

import struct
from collections.abc import Sequence
from pathlib import Path
from typing import Literal

from skytwin_replay.readers.registry import READERS, log_format

_HEAD_BYTES = 2**14
_TRACKS = ("gpx", "kml", "csv")
_NOT_READ = {
    b"#ROSBAG V": "a ROS 1 bag of an early format. Renew it with `rosbag fix`.",
    b"\x28\xb5\x2f\xfd": "a compressed file. Unpack it with `zstd -d`.",
    b"\x1f\x8b": "a compressed file. Unpack it with `gunzip`.",
    b"ULogEnc": "an encrypted ULog. Decrypt it with PX4's tools.",
}


def format_of(
    path: Path, formats: Sequence[str], tracks: Literal["any", "timed", "none"]
) -> str | None:
    """Return the first of the named formats that a file has, or None. Later ones are not loaded.

    CSV comes last, since a plugin's format may be a table too. `tracks` says which tables, GPX and
    KML files count: many a table has an x and a y, or a map a line, and is no flight.
    """
    head = head_of(path) if formats else b""
    for name in sorted(formats, key=lambda name: name == "csv") if head else ():
        if name in _TRACKS and tracks == "none":
            continue
        with READERS.tolerating(name):
            if log_format(name).matches(path, head) and (
                name not in _TRACKS or tracks == "any" or _is_timed(name, path, head)
            ):
                return name
    return None


def _is_timed(name: str, path: Path, head: bytes) -> bool:
    """Return whether a track has times, and if it is a table, heights too."""
    from skytwin_replay.readers.logs.csv.columns import HEIGHTS
    from skytwin_replay.readers.logs.csv.reader import track_columns
    from skytwin_replay.readers.logs.gps.xml_tracks import has_times

    if name != "csv":
        return has_times(path, head)
    columns = track_columns(head)
    return "time" in columns and not columns.keys().isdisjoint(HEIGHTS)


def why_unread(path: Path) -> str | None:
    """Return why a file that the user named cannot be read, if it looks like a log."""
    from skytwin_replay.readers.logs.csv.reader import WANTED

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
    from skytwin_replay.readers.logs.gps.srt import NO_POSITIONS, has_cues
    from skytwin_replay.readers.missions.files import is_mission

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
