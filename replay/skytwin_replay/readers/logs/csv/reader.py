"""A track in a CSV file. docs/reference/logs.md says which way each kind of column points."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import zip_longest
from pathlib import Path

import numpy as np

from skytwin_core.files.access import loosely_decoded, read_text
from skytwin_core.geometry.ned import swap_attitude
from skytwin_core.utils.arrays import Floats
from skytwin_core.utils.errors import SkyTwinError
from skytwin_core.utils.text import count
from skytwin_replay.episode.episode import NOMINAL_STEP_S, Event
from skytwin_replay.episode.trajectory import Trajectory
from skytwin_replay.readers.logs import tracks
from skytwin_replay.readers.logs.bad_fixes import bad_fixes
from skytwin_replay.readers.logs.csv import table as csv_table
from skytwin_replay.readers.logs.csv.columns import (
    HEIGHTS,
    QUATERNION,
    Column,
    columns_in,
    header_score,
    names_units,
    position_roles,
    with_unit,
)
from skytwin_replay.readers.logs.csv.table import CsvTable
from skytwin_replay.readers.logs.log import CUT_OFF, Log, changes, plain_text

WANTED = (
    "Its header must name `x`, `y` and `z`, or `north`, `east` and `down`, "
    "or `latitude`, `longitude` and `altitude`."
)
_EPOCH_UNITS_S = ((1e17, 1e-9), (1e14, 1e-6), (1e11, 1e-3), (1e9, 1.0))
"""A time since 1970 shows its unit by its size."""
_LONGEST_STEP_S = 5.0
_DAY_S, _SPREADSHEET_DAY = 86_400.0, 36_526
"""A spreadsheet counts days, and had reached this one by the year 2000."""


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
    header = None if "\0" in text else csv_table.find_header(text, header_score)
    return columns_in(header.names) if header else {}


def read_csv(files: Sequence[Path]) -> list[Log]:
    (path,) = files
    parsed = _open(path)
    t_s, (positions_m, geodetic) = _times_s(parsed), _positions_m(parsed)
    in_scene_frame = position_roles(parsed.columns) == ("x", "y")
    wxyz = _attitudes(parsed, by_compass=not in_scene_frame and "up" not in parsed.columns)
    track = Trajectory.of(
        t_s, positions_m, tracks.wxyz_along(positions_m) if wxyz is None else wxyz
    )
    if "valid" in parsed.columns:
        track = replace(track, valid=track.valid & (parsed.numbers("valid") != 0))
    if "reset" in parsed.columns:
        track = replace(track, resets=parsed.numbers("reset") > 0)
    timed, events = _with_jumps(track[tracks.in_order(t_s)], parsed)
    log = Log(
        "CSV track",
        estimated=timed,
        events=events,
        fixes=None if geodetic is None else tracks.fixes_of(t_s, geodetic, timed),
        ground_z_m=0.0 if parsed.first_of(HEIGHTS) == "height" else None,
        in_scene_frame=in_scene_frame,
        has_heading=wxyz is not None,
        nominal_clock="time" not in parsed.columns,
        damage=CUT_OFF if parsed.table.cut_off else None,
        notes=tuple(parsed.notes),
    )
    if mode := parsed.columns.get("mode"):
        modes = changes(t_s, parsed.table.cells(mode.index), plain_text)
        log = replace(log, modes=[(at_s, name) for at_s, name in modes if name and at_s == at_s])
    if "scored" in parsed.columns and len(scored_s := t_s[parsed.numbers("scored") > 0]):
        log = replace(log, span_s=(float(np.nanmin(scored_s)), float(np.nanmax(scored_s))))
    return [log]


def _with_jumps(track: Trajectory, parsed: _ParsedCsv) -> tuple[Trajectory, list[Event]]:
    """Mark bad fixes as invalid, and other jumps as resets unless a column marks those itself."""
    if "time" not in parsed.columns:
        return track, []
    if (bad := bad_fixes(track)).any():
        track = replace(track, valid=track.valid & ~bad)
        parsed.notes.append(
            f"Left out {count(int(bad.sum()), 'position')} as bad GPS fixes: no aircraft could "
            "have flown there and back."
        )
    if "reset" in parsed.columns:
        return track, []
    return tracks.with_resets(track, tracks.jumps(track))


def _open(path: Path) -> _ParsedCsv:
    text = read_text(path, "track")
    header = csv_table.find_header(text, header_score)
    if header is None:
        raise SkyTwinError(f"{path}: not an episode, nor a track. {WANTED}")
    if "xy_valid" in header.names:
        raise SkyTwinError(f"{path}: this is one topic of a PX4 log. Open the ULog itself.")
    table = csv_table.table_of(path, text, header)
    if table.rows and names_units(table.rows[0]):
        units = zip_longest(header.names, table.rows[0], fillvalue="")
        header = replace(header, names=[with_unit(name, unit, path) for name, unit in units])
        table = replace(table, header=header, rows=table.rows[1:], lines=table.lines[1:])
    columns = columns_in(header.names)
    if not table.rows:
        raise SkyTwinError(f"{path}: the track has a header, but no rows. Export it again.")
    numeric = [column.index for role, column in columns.items() if role != "mode"]
    return _ParsedCsv(table, columns, csv_table.decimal_mark(table, numeric))


def _times_s(parsed: _ParsedCsv) -> Floats:
    table, column = parsed.table, parsed.columns.get("time")
    if column is None:
        parsed.notes.append("No column is named `time`, so the rows are shown five a second.")
        return np.arange(len(table.rows)) * NOMINAL_STEP_S
    t_s = csv_table.clock_times_s(table, column.index)
    t_s = parsed.numbers("time") * _time_unit_s(parsed, column) if t_s is None else t_s
    rows = np.flatnonzero(np.isfinite(t_s))
    if len(rows) == 0:
        raise SkyTwinError(f"{table.path}: `{column.name}` is empty. Fill it, or remove it.")
    if len(back := rows[1:][np.diff(t_s[rows]) < 0]):
        problem = "is earlier than the row before. Sort the rows, or save each flight by itself."
        raise table.cell_error(back[0], column.index, problem)
    if lost := len(t_s) - tracks.in_order(t_s).sum():
        parsed.notes.append(f"{lost:,} of the rows have no time of their own, and are left out.")
    return t_s


def _time_unit_s(parsed: _ParsedCsv, column: Column) -> float:
    values = parsed.numbers("time")
    values = values[np.isfinite(values)]
    if column.unit or len(values) < 2:
        return column.unit or 1.0
    if unit_s := next((unit_s for least, unit_s in _EPOCH_UNITS_S if values[0] >= least), None):
        return unit_s
    step = np.median(np.diff(values))
    if 0 < step < _LONGEST_STEP_S / _DAY_S and values[0] > _SPREADSHEET_DAY:
        return _DAY_S
    if step > _LONGEST_STEP_S:
        raise SkyTwinError(
            f"{parsed.table.path}: `{column.name}` rises by {step:g} a row, and names no unit. "
            "Call it `time_s`, `time_ms` or `time_us`."
        )
    return 1.0


def _positions_m(parsed: _ParsedCsv) -> tuple[Floats, Floats | None]:
    """Return the positions, and rows of latitude, longitude and height if the file has those."""
    plane, vertical = position_roles(parsed.columns), parsed.first_of(HEIGHTS)
    if vertical is None:
        raise SkyTwinError(f"{parsed.table.path}: no column gives the height. {WANTED}")
    z_m, geodetic = parsed.metres(vertical) * (-1 if vertical == "down" else 1), None
    if {"latitude", "longitude"} <= parsed.columns.keys():
        altitude_m = parsed.metres("altitude") if "altitude" in parsed.columns else z_m * np.nan
        geodetic = np.column_stack([*map(parsed.degrees, ("latitude", "longitude")), altitude_m])
    if geodetic is None or plane != ("latitude", "longitude"):
        axes = ("x", "y") if plane == ("x", "y") else ("east", "north")
        return np.column_stack([*map(parsed.metres, axes), z_m]), geodetic
    if len(beyond := np.flatnonzero(np.abs(geodetic[:, 0]) > 90)):
        problem = "is no latitude. Give degrees, and check that the longitude is not in its place."
        raise parsed.table.cell_error(beyond[0], parsed.columns["latitude"].index, problem)
    positions_m, _ = tracks.about_first_fix(np.column_stack([geodetic[:, :2], z_m]))
    if vertical != "altitude":
        positions_m[:, 2] = z_m
    return positions_m, geodetic


def _attitudes(parsed: _ParsedCsv, by_compass: bool) -> Floats | None:
    """Return the attitudes, or None if the file has none.

    With `by_compass`, yaw is clockwise from north, and the body is forward, right and down.
    """
    if set(QUATERNION) <= parsed.columns.keys():
        wxyz = np.column_stack([parsed.numbers(role) for role in QUATERNION])
        with np.errstate(invalid="ignore"):
            wxyz /= np.linalg.norm(wxyz, axis=1, keepdims=True)
        return swap_attitude(wxyz) if by_compass else wxyz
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
