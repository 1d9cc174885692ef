"""ArduPilot's DataFlash logs: the estimate, the targets and the simulator's truth."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from skytwin_core.geometry.ned import swap_world
from skytwin_core.geometry.transforms import yaw_from_bearing
from skytwin_core.utils.arrays import Bools, Floats
from skytwin_core.utils.errors import SkyTwinError
from skytwin_replay.episode.metadata import Origin
from skytwin_replay.episode.trajectory import LoggedSetpoints, Trajectory
from skytwin_replay.readers.logs import clocks, tracks
from skytwin_replay.readers.logs.autopilots.mavlink import knows_position
from skytwin_replay.readers.logs.dataflash import state
from skytwin_replay.readers.logs.dataflash.records import Table, is_dataflash, read_tables
from skytwin_replay.readers.logs.log import CUT_OFF, Fixes, Log, LogFormat

_TARGETS = ("PSCN", "PSCE", "PSCD")
_WANTED = {"POS", "GPS", "ATT", "ORGN", "SIM", "GUIP", "XKF1", "NKF1", "XKF4", "NKF4", *_TARGETS}
_FIRMWARE = re.compile(r"(?:Ardu|APM:)(\w+) V(\d+)\.(\d+)[.\w-]*")
_EKF_ORIGIN = 0
_HAS_POSITION = (1, 2, 3)
"""The kinds of guided target that hold a position."""
_WITH_POSITION, _WITH_VELOCITY = 3, 4
"""The kinds that a client streams: a position with its rates, and the rates alone."""
_LAST_IN_CENTIMETRES = (4, 6)
_3D_FIX = 3


def read_dataflash(files: Sequence[Path]) -> list[Log]:
    (path,) = files
    tables, damage = read_tables(path, {*_WANTED, "CTUN", *state.WANTED})
    if "TimeMS" in tables.get("ATT", {}) or "TimeMS" in tables.get("GPS", {}):
        raise SkyTwinError(
            f"{path}: this is a DataFlash log from before ArduCopter 3.3 of 2015, whose modes and "
            "events have no times. Give the flight's tlog."
        )
    try:
        with np.errstate(invalid="ignore", over="ignore"):
            log = _log_of(tables)
    except (KeyError, TypeError, ValueError) as error:
        raise SkyTwinError(
            f"{path}: a record of this DataFlash log lacks a usual field, or gives it another "
            f"type ({error}). Copy it from the aircraft again, or give the flight's tlog."
        ) from error
    # Most of these logs end within a record, as the battery is pulled after the flight.
    is_over = bool(log.armed) and not log.armed[-1][1]
    return [replace(log, damage=None if is_over and damage == CUT_OFF else damage)]


def _log_of(tables: Mapping[str, Table]) -> Log:
    texts = tables.get("MSG", {}).get("Message", ())
    firmware = next(filter(None, map(_FIRMWARE.match, texts)), None)
    name = f"Ardu{firmware[1]} {firmware[0].partition(' V')[2]}" if firmware else "ArduPilot"
    log = Log(f"{name} DataFlash log{', simulated' if 'SIM' in tables else ''}")
    if parameters := tables.get("PARM"):
        values = list(zip(parameters["Name"].tolist(), parameters["Value"].tolist(), strict=True))
        log = replace(log, parameters=dict(reversed(values)))
    timed = {
        name: own | {"t_s": own["TimeUS"] / 1e6}
        for name, table in tables.items()
        if "TimeUS" in table and (own := _rows(table, np.isfinite(table["TimeUS"])))
    }
    if (found := _positions(timed)) is None:
        return log
    position, positions_m, origin = found
    steps = clocks.steps_in(position["t_s"], positions_m)
    t_s = clocks.without_steps(position["t_s"], steps)
    timed = {n: t | {"t_s": clocks.without_steps(t["t_s"], steps)} for n, t in timed.items()}
    log = _with_estimate(replace(log, notes=clocks.notes_on(steps)), t_s, positions_m, timed)
    if origin:
        log = replace(log, fixes=Fixes(t_s[:1], np.zeros((1, 3)), np.array([origin.frame.origin])))
    if truth := timed.get("SIM"):
        true_m, true_origin = tracks.about_first_fix(_geodetic(truth))
        true = tracks.track_of(truth["t_s"], true_m, _attitudes(truth))
        log = replace(log, true=true, true_origin=true_origin)
    commanded = _targets(timed, log.estimated)
    if guided := timed.get("GUIP"):
        log = replace(log, setpoints_t_s=guided["t_s"])
        if firmware and (int(firmware[2]), int(firmware[3])) <= _LAST_IN_CENTIMETRES:
            log = replace(log, setpoints=_guided_stream(guided, timed.get("MODE"), commanded))
            commanded = commanded or _guided_targets(guided)
    log = replace(log, commanded=commanded)
    if "ThO" in (tuning := timed.get("CTUN", {})):
        log = replace(log, throttle=tracks.throttle_of(tuning["t_s"], tuning["ThO"]))
    return state.with_state(log, timed, float(t_s[0]), firmware[1] if firmware else None)


def _positions(tables: Mapping[str, Table]) -> tuple[Table, Floats, Origin | None] | None:
    """Return the best record of the position, its rows east, north and up, and their origin.

    `POS` is what the aircraft flew by, whichever estimator gave it. Indoors there is none.
    """
    estimator = _first_instance(tables.get("XKF1") or tables.get("NKF1"), "C")
    world = tables.get("POS")
    if estimator and not (world and tracks.on_earth(_geodetic(world)).any()):
        ned_m = np.column_stack([estimator[axis] for axis in ("PN", "PE", "PD")])
        return estimator, swap_world(ned_m), _origin(tables)
    if not world and (gps := _first_instance(tables.get("GPS"), "I")):
        world = gps | {"Lat": np.where(gps["Status"] >= _3D_FIX, gps["Lat"], np.nan)}
    if not world:
        return None
    positions_m, first = tracks.about_first_fix(_geodetic(world))
    if origin := _origin(tables):
        known = np.isfinite(positions_m).all(axis=1)
        positions_m[known] = origin.frame.position_enu_m(_geodetic(world)[known])
    return world, positions_m, origin or first


def _origin(tables: Mapping[str, Table]) -> Origin | None:
    if (origins := tables.get("ORGN")) is None:
        return None
    geodetic = _geodetic(origins)
    known = (origins["Type"] == _EKF_ORIGIN) & tracks.on_earth(geodetic)
    known &= np.isfinite(geodetic[:, 2])
    return Origin(*geodetic[known.argmax()].tolist()) if known.any() else None


def _with_estimate(log: Log, t_s: Floats, positions_m: Floats, tables: Mapping[str, Table]) -> Log:
    if attitude := tables.get("ATT"):
        wxyz = tracks.attitudes_at(t_s, attitude["t_s"], _attitudes(attitude))
    else:
        wxyz = tracks.wxyz_along(positions_m)
    valid: Bools | bool = True
    if (status := tables.get("XKF4") or tables.get("NKF4")) and "SS" in status:
        # Each of the estimator's cores has a row, which names the one in use.
        in_use = status["C"] == status["PI"] if "C" in status else np.isfinite(status["t_s"])
        valid = knows_position(t_s, status["t_s"][in_use], status["SS"][in_use].astype(int))
    track = tracks.track_of(t_s, positions_m, wxyz, valid)
    track, events = tracks.with_resets(track, tracks.jumps(track))
    return replace(log, estimated=track, events=events, has_heading=attitude is not None)


def _targets(tables: Mapping[str, Table], estimated: Trajectory | None) -> Trajectory | None:
    """Return the position controller's targets.

    Each is logged beside the estimate, so it is placed by their difference. ArduPilot's own
    flat Earth would put it metres off, a kilometre from the origin.
    """
    if not all(name in tables for name in _TARGETS) or not (estimated and estimated.valid.any()):
        return None
    t_s, errors_m = tables["PSCN"]["t_s"], []
    for name in _TARGETS:
        table, axis = tables[name], name[-1]
        errors_m.append(np.interp(t_s, table["t_s"], table[f"TP{axis}"] - table[f"P{axis}"]))
    positions_m = estimated[estimated.valid].positions_at(t_s) + swap_world(
        np.column_stack(errors_m)
    )
    yaw_rad = np.full(len(t_s), np.nan)
    if "DesYaw" in (attitude := tables.get("ATT", {})):
        bearing_deg = attitude["DesYaw"][tracks.latest(t_s, attitude["t_s"])]
        yaw_rad = yaw_from_bearing(np.radians(bearing_deg))
    return tracks.setpoint_track(t_s, positions_m, yaw_rad)


def _guided_targets(guided: Table) -> Trajectory | None:
    """Return a client's setpoints, which are logged in centimetres north, east and up."""
    has_position = np.isin(guided["Type"], _HAS_POSITION) & (guided["Terrain"] == 0)
    positions_m = np.column_stack([guided[axis] for axis in ("pY", "pX", "pZ")]) / 100
    positions_m[~has_position] = np.nan
    return tracks.setpoint_track(guided["t_s"], positions_m, np.full(len(positions_m), np.nan))


def _guided_stream(
    guided: Table, modes: Table | None, targets: Trajectory | None
) -> LoggedSetpoints | None:
    """Return a client's stream of setpoints, if that flew most of the flight.

    The position controller's `targets` are these after ArduPilot has smoothed them.
    """
    t_s, kind = guided["t_s"], guided["Type"]
    is_streamed = np.isin(kind, (_WITH_POSITION, _WITH_VELOCITY))
    streamed_s = np.diff(t_s[is_streamed]).clip(0, 1).sum()
    flown_s = np.diff(targets.t_s).clip(0, 1).sum() if targets else 0.0
    if "aX" not in guided or streamed_s <= flown_s / 2:
        return None
    ned = np.column_stack([guided[rate + axis] for rate in "pva" for axis in "XYZ"])
    ned = np.where(is_streamed[:, None], ned * np.tile([0.01, 0.01, -0.01], 3), np.nan)
    ned[kind != _WITH_POSITION, :3] = np.nan
    # A change of mode ends the stream.
    t_s = np.append(t_s, modes["t_s"] if modes else ())
    ned = np.vstack([ned, np.full((len(t_s) - len(ned), 9), np.nan)])[np.argsort(t_s)]
    no_heading = np.full(len(t_s), np.nan)
    return tracks.logged_setpoints(np.sort(t_s), np.hsplit(ned, 3), no_heading, is_output=False)


def _attitudes(table: Table) -> Floats:
    return tracks.wxyz_from_ned_euler(*(np.radians(table[n]) for n in ("Yaw", "Pitch", "Roll")))


def _geodetic(table: Table) -> Floats:
    return np.column_stack([table[name] for name in ("Lat", "Lng", "Alt")]).astype(np.float64)


def _first_instance(table: Table | None, column: str) -> Table | None:
    return _rows(table, table[column] == 0) if table and column in table else table


def _rows(table: Table, rows: Bools) -> Table | None:
    return {name: column[rows] for name, column in table.items()} if rows.any() else None


DATAFLASH = LogFormat(
    description="ArduPilot DataFlash logs",
    matches=lambda _, head: is_dataflash(head),
    read=read_dataflash,
)
