"""A track in a CSV file. docs/reference/text-logs.md says which way each kind of column points."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import zip_longest
from pathlib import Path

import numpy as np

from skytwin_core.files.access import loosely_decoded, read_text
from skytwin_core.geometry.ned import swap_attitude
from skytwin_core.utils.arrays import Floats
from skytwin_core.utils.errors import SkyTwinError
from skytwin_replay.episode.episode import NOMINAL_STEP_S
from skytwin_replay.readers.logs import tracks
from skytwin_replay.readers.logs.csv import table as csv_table
from skytwin_replay.readers.logs.csv.aircraft import rows_by_aircraft
from skytwin_replay.readers.logs.csv.columns import (
    HEIGHTS,
    QUATERNION,
    TEXTS,
    Column,
    all_columns_in,
    columns_in,
    header_score,
    names_units,
    position_roles,
    with_unit,
)
from skytwin_replay.readers.logs.csv.dialects import dialect_of
from skytwin_replay.readers.logs.csv.side_by_side import plain_names, tables_by_aircraft
from skytwin_replay.readers.logs.csv.table import CsvHeader, CsvTable
from skytwin_replay.readers.logs.csv.times import times_s
from skytwin_replay.readers.logs.log import CUT_OFF, Log, LogFormat, changes, plain_text
from skytwin_replay.readers.logs.rows import Positions, gps_positions, labelled, log_of

WANTED = (
    "Its header must name `x`, `y` and `z`, or `north`, `east` and `down`, "
    "or `latitude`, `longitude` and `altitude`. For several aircraft, name them as in `uav1_x`."
)
MOST_AIRCRAFT = 1000
_MOST_TILT_DEG = 60.0
_LETTER = re.compile(r"[^\W\d]")


@dataclass(frozen=True)
class _ParsedCsv:
    table: CsvTable
    columns: dict[str, Column]
    mark: str
    notes: list[str] = field(default_factory=list)

    def numbers(self, role: str) -> Floats:
        return csv_table.numbers(self.table, self.columns[role].index, self.mark)

    def metres(self, role: str) -> Floats:
        return self.numbers(role) * (self.columns[role].unit or 1.0)

    def degrees(self, role: str) -> Floats:
        unit = self.columns[role].unit
        return self.numbers(role) * (math.degrees(unit) if unit else 1.0)

    def first_of(self, roles: Sequence[str]) -> str | None:
        return next((role for role in roles if role in self.columns), None)


def track_columns(head: bytes) -> dict[str, Column]:
    """Return the columns that the start of a file names, or none if it is not a track."""
    text = loosely_decoded(head)
    header = None if "\0" in text else _header_in(text)
    return columns_in(plain_names(header.names)) if header else {}


def read_csv(files: Sequence[Path]) -> list[Log]:
    (path,) = files
    tables = tables_by_aircraft(_open(path))
    if len(tables) == 1:
        return _logs_by_rows(_parsed(*tables.values()))
    _require_few_aircraft(path, len(tables))
    parts = {name: _parsed(_without_blank_end(table)) for name, table in tables.items()}
    return labelled([(name, _log(part, _positions(part))) for name, part in parts.items()])


def _without_blank_end(table: CsvTable) -> CsvTable:
    """Return an aircraft's rows up to its last position. Another's may go on below them."""
    columns = columns_in(table.header.names)
    cells = table.cells(next(columns[role].index for role in HEIGHTS if role in columns))
    filled = (row for row, cell in enumerate(cells) if cell.lower() not in csv_table.MISSING)
    return table.only(range(max(filled, default=0) + 1))


def _require_few_aircraft(path: Path, count: int) -> None:
    if count > MOST_AIRCRAFT:
        raise SkyTwinError(
            f"{path}: it names more than {MOST_AIRCRAFT:,} aircraft, the limit. Split the file."
        )


def _logs_by_rows(whole: _ParsedCsv) -> list[Log]:
    positions = _positions(whole)
    rows = rows_by_aircraft(whole.table, whole.columns, positions.local_m)
    if len(rows) == 1:
        return [_log(whole, positions)]
    _require_few_aircraft(whole.table.path, len(rows))
    if max(map(len, rows.values())) > 2 and (lone := [n for n in rows if len(rows[n]) == 1]):
        whole.notes.append(
            f"Left out `{plain_text(lone[0]):.40}`, and any other name with one row."
        )
        rows = {name: own for name, own in rows.items() if len(own) > 1}
    parts = {
        name: replace(whole, table=whole.table.only(own), notes=[*whole.notes])
        for name, own in rows.items()
    }
    return labelled([(name, _log(part, _positions(part))) for name, part in parts.items()])


def _log(parsed: _ParsedCsv, positions: Positions) -> Log:
    table, columns = parsed.table, parsed.columns
    t_s = times_s(table, columns["time"], parsed.mark) if "time" in columns else None
    if t_s is None:
        parsed.notes.append("No column is named `time`, so the rows are shown five a second.")
    in_scene_frame = position_roles(columns) == ("x", "y")
    log = log_of(
        table.header.source or dialect_of(table.header.names).source,
        t_s,
        positions,
        _attitudes(parsed, by_compass=not in_scene_frame and "up" not in columns),
        valid=parsed.numbers("valid") != 0 if "valid" in columns else True,
        resets=parsed.numbers("reset") > 0 if "reset" in columns else None,
    )
    log = replace(
        log,
        in_scene_frame=in_scene_frame,
        damage=CUT_OFF if table.cut_off else None,
        notes=(*parsed.notes, *log.notes),
    )
    return _with_state(
        log, parsed, np.arange(len(table.rows)) * NOMINAL_STEP_S if t_s is None else t_s
    )


def _with_state(log: Log, parsed: _ParsedCsv, t_s: Floats) -> Log:
    """Return the log with its modes, its arming and its scored time, where columns give them."""
    if mode := parsed.columns.get("mode"):
        modes = changes(t_s, parsed.table.cells(mode.index), plain_text)
        log = replace(log, modes=[(at_s, name) for at_s, name in modes if name and at_s == at_s])
    if "armed" in parsed.columns:
        known = np.isfinite((armed := parsed.numbers("armed")) + t_s)
        log = replace(log, armed=changes(t_s[known], armed[known] > 0, bool))
    if "scored" in parsed.columns and len(scored_s := t_s[parsed.numbers("scored") > 0]):
        log = replace(log, span_s=(float(np.nanmin(scored_s)), float(np.nanmax(scored_s))))
    return log


def _header_in(text: str) -> CsvHeader | None:
    return csv_table.find_header(text, _score) or csv_table.find_tum_header(text)


def _score(names: list[str]) -> int:
    """Return how well a line does as the header. Rows of numbers are passed over quickly."""
    has_words = sum(bool(_LETTER.search(name)) for name in names) > 1
    return header_score(plain_names(names)) if has_words else 0


def _open(path: Path) -> CsvTable:
    text = read_text(path, "track")
    header = _header_in(text)
    if header is None:
        raise SkyTwinError(f"{path}: not an episode, nor a track. {WANTED}")
    if "xy_valid" in header.names:
        raise SkyTwinError(f"{path}: this is one topic of a PX4 log. Open the ULog itself.")
    table = csv_table.table_of(path, text, header)
    if table.rows and names_units(table.rows[0]):
        dialect = dialect_of(header.names)
        units = zip_longest(map(dialect.usual_name, header.names), table.rows[0], fillvalue="")
        names = [with_unit(name, unit, path) for name, unit in units]
        header = replace(header, names=names, source=dialect.source)
        table = replace(table, header=header, rows=table.rows[1:], lines=table.lines[1:])
    if not table.rows:
        raise SkyTwinError(f"{path}: the track has a header, but no rows. Export it again.")
    return table


def _parsed(table: CsvTable) -> _ParsedCsv:
    columns = columns_in(table.header.names)
    if len(clocks := [c for role, c in all_columns_in(table.header.names) if role == "time"]) > 1:
        # A date in whole seconds often stands beside the time since the start.
        ticks = [len(set(table.cells(clock.index))) for clock in clocks]
        columns["time"] = next(
            c for c, n in zip(clocks, ticks, strict=True) if n > 0.9 * max(ticks)
        )
    numeric = [column.index for role, column in columns.items() if role not in TEXTS]
    return _ParsedCsv(table, columns, csv_table.decimal_mark(table, numeric))


def _positions(parsed: _ParsedCsv) -> Positions:
    plane, vertical = position_roles(parsed.columns), parsed.first_of(HEIGHTS)
    if vertical is None:
        raise SkyTwinError(f"{parsed.table.path}: no column gives the height. {WANTED}")
    z_m, degrees = parsed.metres(vertical) * (-1 if vertical == "down" else 1), None
    altitude_m = parsed.metres("altitude") if "altitude" in parsed.columns else None
    if {"latitude", "longitude"} <= parsed.columns.keys():
        degrees = np.column_stack([*map(parsed.degrees, ("latitude", "longitude"))])
    if degrees is None or plane != ("latitude", "longitude"):
        axes = ("x", "y") if plane == ("x", "y") else ("east", "north")
        sea_m = z_m * np.nan if altitude_m is None else altitude_m
        return Positions(
            np.column_stack([*map(parsed.metres, axes), z_m]),
            None if degrees is None else np.column_stack([degrees, sea_m]),
            0.0 if vertical == "height" else None,
        )
    if len(beyond := np.flatnonzero(np.abs(degrees[:, 0]) > 90)):
        problem = "is no latitude. Give degrees, and check that the longitude is not in its place."
        raise parsed.table.cell_error(beyond[0], parsed.columns["latitude"].index, problem)
    if vertical == "altitude":
        height_m = parsed.metres("height") if "height" in parsed.columns else None
        return gps_positions(degrees, altitude_m, height_m)
    positions = gps_positions(degrees, altitude_m, z_m)
    if vertical == "height":
        return positions
    return Positions(np.column_stack([positions.local_m[:, :2], z_m]), positions.geodetic)


def _attitudes(parsed: _ParsedCsv, by_compass: bool) -> Floats | None:
    """Return the attitudes, or None if the file has none.

    With `by_compass`, yaw is clockwise from north, and the body is forward, right and down.
    """
    if set(QUATERNION) <= parsed.columns.keys():
        wxyz = np.column_stack([parsed.numbers(role) for role in QUATERNION])
        with np.errstate(invalid="ignore"):
            wxyz /= np.linalg.norm(wxyz, axis=1, keepdims=True)
        if np.isnan(wxyz).all():
            return None
        return swap_attitude(wxyz) if by_compass else _if_upright(wxyz, parsed)
    if (turn := parsed.first_of(("yaw", "heading"))) is None:
        return None
    roles = [role for role in (turn, "pitch", "roll") if role in parsed.columns]
    values = {role: parsed.numbers(role) for role in roles}
    if np.isnan(values[turn]).all():
        return None
    usual = _angle_unit_rad(parsed, values)
    angles_rad = {role: values[role] * (parsed.columns[role].unit or usual) for role in roles}
    tilts_rad = (np.nan_to_num(angles_rad.get(r, 0 * values[turn])) for r in ("pitch", "roll"))
    if by_compass or turn == "heading":
        return tracks.wxyz_from_ned_euler(angles_rad[turn], *tilts_rad)
    return tracks.wxyz_from_euler(angles_rad[turn], *tilts_rad)


def _if_upright(wxyz: Floats, parsed: _ParsedCsv) -> Floats | None:
    """Return the attitudes, or None if they are those of a sensor that is fitted on its side."""
    up_z = 1 - 2 * (wxyz[:, 1] ** 2 + wxyz[:, 2] ** 2)
    if np.mean(up_z < math.cos(math.radians(_MOST_TILT_DEG))) < 0.9:
        return wxyz
    parsed.notes.append(
        f"Its attitudes lean by over {_MOST_TILT_DEG:g}° nearly throughout, so they are taken for "
        "a camera's or an IMU's, and are not used."
    )
    return None


def _angle_unit_rad(parsed: _ParsedCsv, values: dict[str, Floats]) -> float:
    """Return the unit of the angle columns that do not name one."""
    if named := [unit for role in values if (unit := parsed.columns[role].unit)]:
        return named[0]
    name = parsed.columns[next(iter(values))].name
    angles = np.nan_to_num(np.column_stack(list(values.values())))
    past_a_turn = np.abs(angles).max() > 2 * math.pi + 0.01
    if angles.any():
        # Neither is certain: radians may be unwrapped, and degrees may stay near zero.
        taken, other = ("degrees", "rad") if past_a_turn else ("radians", "deg")
        parsed.notes.append(
            f"`{name}` names no unit, and by its values is taken for {taken}. "
            f"If it is not, call it `{name}_{other}`."
        )
    return math.pi / 180 if past_a_turn else 1.0


CSV = LogFormat(
    description="CSV tracks", matches=lambda _, head: track_columns(head), read=read_csv
)
