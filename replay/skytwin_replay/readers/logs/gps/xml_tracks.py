"""Tracks and routes in GPX, KML and KMZ files."""

import re
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from xml.etree.ElementTree import Element

import numpy as np

from skytwin_core.files.access import loosely_decoded, parse_xml, read_text, require_at_most
from skytwin_core.utils.errors import SkyTwinError
from skytwin_core.utils.text import size_in_words
from skytwin_replay.readers.logs import tracks
from skytwin_replay.readers.logs.csv.times import iso_time_s
from skytwin_replay.readers.logs.log import Log, LogFormat
from skytwin_replay.readers.logs.rows import gps_positions, labelled, log_of

MAX_XML_BYTES = 64 * 2**20

_ROOT = re.compile(r"<(?:\w+:)?(gpx|kml)[\s>]")
_ABOVE_GROUND = (
    "Its heights are relative to the ground. They are taken to count from the ground at its "
    "first point."
)


@dataclass(frozen=True)
class _Line:
    """A track or a route, as the text that its file holds."""

    name: str
    points: list[Sequence[str]]
    """Each is a longitude, a latitude and perhaps a height."""
    times: list[str]
    above_ground: bool = False


def root_of(head: bytes) -> str | None:
    """Return `gpx` or `kml` if a file begins as one of those."""
    text = loosely_decoded(head).lstrip()
    return found[1] if text.startswith("<") and (found := _ROOT.search(text)) else None


def has_times(path: Path, head: bytes) -> bool:
    """Return whether a file begins as a track with times does, and not as a map or a route."""
    try:
        text = _unzipped(path) if is_kmz(path, head) else loosely_decoded(head)
    except SkyTwinError:
        return True  # Its reader says what is wrong with it.
    return bool(re.search(r"<(\w+:)?(when|trkpt)\b", text))


def is_kmz(path: Path, head: bytes) -> bool:
    is_zip = head.startswith(b"PK\x03\x04")
    return is_zip and (path.suffix.lower() == ".kmz" or b".kml" in head[:200])


def read_gpx(files: Sequence[Path]) -> list[Log]:
    """Return a log for each track, or else for each route, or else one of the waypoints."""
    (path,) = files
    root = _parsed(path, _text(path), "GPX")
    for group, tag in (("{*}trk", "trkpt"), ("{*}rte", "rtept"), (".", "wpt")):
        lines = [_gpx_line(each, tag) for each in root.iterfind(group)]
        if any(line.points for line in lines):
            return _logs(path, "GPX", lines)
    raise SkyTwinError(f"{path}: this GPX file holds no track, route or waypoint. Export it again.")


def read_kml(files: Sequence[Path]) -> list[Log]:
    """Return a log for each of the best kind of line that a file has. Timed ones are best."""
    (path,) = files
    text = _unzipped(path) if zipfile.is_zipfile(path) else _text(path)
    if "dji.com/wpmz" in text:
        raise SkyTwinError(
            f"{path}: this is a DJI waypoint mission (WPML), which SkyTwin does not read. "
            "Save its waypoints as a CSV of `latitude`, `longitude` and `height`."
        )
    marks = _parsed(path, text, "KML").findall(".//{*}Placemark")
    points = [mark for mark in marks if mark.find("{*}Point") is not None]
    timed = [mark for mark in points if _text_in(mark, "when")]
    for lines in (
        [_kml_track(mark) for mark in marks],
        [_kml_points(timed)],
        [line for mark in marks for line in _kml_paths(mark)],
        [_kml_points(points)],
    ):
        if lines := [line for line in lines if len(line.points) > 1]:
            return _logs(path, "KML", lines)
    raise SkyTwinError(f"{path}: this KML file holds no track and no path. Export the flight's.")


def _gpx_line(group: Element, tag: str) -> _Line:
    found = group.findall(f".//{{*}}{tag}")
    points: list[Sequence[str]] = [
        (each.get("lon", ""), each.get("lat", ""), _text_in(each, "ele") or "nan") for each in found
    ]
    # A waypoint's time says only when it was made.
    times = [_text_in(each, "time") for each in found] if tag == "trkpt" else []
    return _Line(group.findtext("{*}name", ""), points, times)


def _kml_track(mark: Element) -> _Line:
    points = [(each.text or "").split() for each in mark.iterfind(".//{*}Track/{*}coord")]
    times = [each.text or "" for each in mark.iterfind(".//{*}Track/{*}when")]
    # An empty `coord` stands for a time with no position.
    rows: list[Sequence[str]] = [point or ("nan", "nan") for point in points]
    return _Line(mark.findtext("{*}name", ""), rows, times, _is_above_ground(mark))


def _kml_paths(mark: Element) -> Iterator[_Line]:
    for path in mark.iterfind(".//{*}LineString"):
        yield _Line(mark.findtext("{*}name", ""), _coordinates(path), [], _is_above_ground(path))


def _kml_points(marks: Sequence[Element]) -> _Line:
    points = [point for mark in marks for point in _coordinates(mark)[:1]]
    times = [_text_in(mark, "when") for mark in marks]
    return _Line("", points, times, any(map(_is_above_ground, marks)))


def _coordinates(element: Element) -> list[Sequence[str]]:
    text = ",".join(part.strip() for part in _text_in(element, "coordinates").split(","))
    return [point.split(",") for point in text.split()]


def _is_above_ground(element: Element) -> bool:
    return _text_in(element, "altitudeMode").startswith("relative")


def _text_in(element: Element, tag: str) -> str:
    return element.findtext(f".//{{*}}{tag}", "").strip()


def _logs(path: Path, kind: str, lines: Sequence[_Line]) -> list[Log]:
    logs = [(line.name, log) for line in lines if (log := _log(path, kind, line))]
    if not logs:
        raise SkyTwinError(
            f"{path}: this {kind} file gives no heights, so it is a line on the ground. "
            "Export it again with its altitudes."
        )
    return labelled(logs)


def _log(path: Path, kind: str, line: _Line) -> Log | None:
    """Return a line's log, or None if it has no heights."""
    rows, t_s = np.empty((len(line.points), 3)), np.full(len(line.points), np.nan)
    if any(line.times) and len(line.times) != len(line.points):
        raise SkyTwinError(f"{path}: a track has not one time for each point. Export it again.")
    for row, point in enumerate(line.points):
        try:
            longitude, latitude, *height = (float(word.replace(",", ".")) for word in point)
            rows[row] = latitude, longitude, *(height or [np.nan])
            t_s[row] = iso_time_s(line.times[row]) if line.times and line.times[row] else np.nan
            if abs(latitude) > 90 or abs(longitude) > 360:
                raise ValueError
        except (ValueError, OverflowError):
            given = " ".join([*point, *line.times[row : row + 1]])[:80]
            raise SkyTwinError(
                f"{path}: point {row + 1} of a {kind} track is `{given}`. It needs a longitude, a "
                "latitude and a height, and a time such as 2026-01-31T12:03:07Z or none."
            ) from None
    if not np.nan_to_num(height_m := rows[:, 2]).any():
        return None
    heights = (None, height_m) if line.above_ground else (height_m, None)
    positions = gps_positions(rows[:, :2], *heights)
    is_timed = np.count_nonzero(tracks.in_order(t_s)) > 1
    if is_timed and (np.diff(t_s[np.isfinite(t_s)]) < 0).any():
        raise SkyTwinError(f"{path}: the times of a {kind} track run backwards. Sort its points.")
    log = log_of(f"{kind} track", t_s if is_timed else None, positions)
    notes = {
        "It has no times, so its points are shown five a second.": not is_timed,
        _ABOVE_GROUND: line.above_ground,
    }
    return replace(log, notes=(*(note for note, holds in notes.items() if holds), *log.notes))


def _text(path: Path) -> str:
    require_at_most(path, MAX_XML_BYTES, "track", "Export one flight at a time.")
    return read_text(path, "track")


def _unzipped(path: Path) -> str:
    try:
        with zipfile.ZipFile(path) as archive:
            name = next(name for name in archive.namelist() if name.lower().endswith(".kml"))
            with archive.open(name) as file:
                content = file.read(MAX_XML_BYTES + 1)
    except StopIteration:
        raise SkyTwinError(f"{path}: this KMZ holds no KML file. Export it again.") from None
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, ValueError, OSError):
        raise SkyTwinError(f"{path}: this KMZ is damaged or encrypted. Copy it again.") from None
    if len(content) > MAX_XML_BYTES:
        raise SkyTwinError(
            f"{path}: unpacked, it is larger than {size_in_words(MAX_XML_BYTES)}, the limit. "
            "Export one flight at a time."
        )
    return loosely_decoded(content)


def _parsed(path: Path, text: str, kind: str) -> Element:
    try:
        return parse_xml(text)
    except ValueError as error:
        raise SkyTwinError(
            f"{path}: this {kind} file is not valid XML ({error}). Export it again."
        ) from None


GPX = LogFormat(
    description="GPX tracks", matches=lambda _, head: root_of(head) == "gpx", read=read_gpx
)
KML = LogFormat(
    description="KML tracks",
    matches=lambda path, head: root_of(head) == "kml" or is_kmz(path, head),
    read=read_kml,
)
