"""What a DataFlash log says of arming, modes, failsafes and incidents."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from skytwin_replay.episode.episode import Event
from skytwin_replay.readers.logs.autopilots.mavlink import mode_in_words, mode_namer
from skytwin_replay.readers.logs.dataflash.records import Table
from skytwin_replay.readers.logs.log import Changes, Log, changes, message, reports_of

WANTED = ("PARM", "MSG", "MODE", "EV", "ERR", "ARM", "STAT")

_VEHICLE_TYPES = {"Plane": 1, "Copter": 2, "Rover": 10, "Sub": 12}
_ARMED_EVENTS = {10: True, 11: False}
_AIRBORNE_EVENTS = {28: True, 18: False}
_REPORTED_EVENTS = {51: "termination", 54: "kill_switch"}
"""A parachute was released, and the motors' emergency stop was set."""
_REPORTED_ERRORS = {12: "crash", 25: "vehicle_failure"}
_FAILSAFES = {
    5: "radio",
    6: "battery",
    7: "GPS",
    8: "ground station",
    9: "fence",
    17: "EKF",
    20: "ADS-B",
    23: "terrain",
    26: "sensor",
    27: "leak",
    29: "vibration",
    31: "dead reckoning",
}
"""By the subsystem of an `ERR` record."""
_FAILSAFE_REASONS = (3, 4, 5, 6, 10)
"""Of a change of mode: radio, battery, ground station, EKF and fence. A plane logs no `ERR`."""


def with_state(log: Log, tables: Mapping[str, Table], start_s: float, vehicle: str | None) -> Log:
    """Return the log with its autopilot's state. `vehicle` is such as "Copter"."""
    events, reports, failsafes_t_s = list(log.events), [], []
    for t_s, subsystem, code in _rows(tables, "ERR", "Subsys", "ECode"):
        if code and subsystem in _FAILSAFES:
            text = f"ERR {subsystem:.0f}-{code:.0f}, {_FAILSAFES[int(subsystem)]} failsafe"
            events.append(message(t_s, text))
        elif code and subsystem in _REPORTED_ERRORS:
            reports.append(Event(t_s, _REPORTED_ERRORS[int(subsystem)]))
    for t_s, number in _rows(tables, "EV", "Id"):
        reports += [Event(t_s, _REPORTED_EVENTS[int(number)])] if number in _REPORTED_EVENTS else []
    if texts := tables.get("MSG"):
        events += map(message, texts["t_s"], texts["Message"].tolist())
    if "Crash" in (status := tables.get("STAT", {})):
        reports += reports_of("crash", status["t_s"], status["Crash"])
    if modes := tables.get("MODE"):
        log = replace(log, modes=_modes(modes, vehicle))
        if "Rsn" in modes:
            failsafes_t_s = modes["t_s"][np.isin(modes["Rsn"], _FAILSAFE_REASONS)].tolist()
    airborne = _series(tables, start_s, _AIRBORNE_EVENTS, {"STAT": "isFlying"})
    armed = _series(tables, start_s, _ARMED_EVENTS, {"ARM": "ArmState", "STAT": "Armed"})
    if not armed and (airborne or "LOG_DISARMED" in log.parameters):
        # A log that is opened by arming has no record of that.
        armed = [(start_s, any(on for _, on in airborne) or not log.parameters.get("LOG_DISARMED"))]
    return replace(
        log,
        armed=armed,
        airborne=airborne,
        failsafe=[(start_s, False)] if modes or texts else (),
        failsafes_t_s=failsafes_t_s,
        events=events,
        reports=reports,
    )


def _series(
    tables: Mapping[str, Table], start_s: float, by_event: Mapping[int, bool], flags: dict[str, str]
) -> Changes[bool]:
    """Return the changes of a state, from the events and the flags that show it.

    `STAT` repeats the state. The others are written as it changes, so it was the opposite before.
    """
    known = [(t_s, by_event[int(n)], True) for t_s, n in _rows(tables, "EV", "Id") if n in by_event]
    for name, flag in flags.items():
        known += [(t_s, bool(on), name != "STAT") for t_s, on in _rows(tables, name, flag)]
    if not known:
        return ()
    known.sort()
    first_s, first, is_change = known[0]
    before = [(min(start_s, first_s), not first, True)] if is_change else []
    t_s, values, _ = zip(*before, *known, strict=True)
    return changes(np.array(t_s), values, bool)


def _modes(table: Table, vehicle: str | None) -> Changes[str]:
    """Return the modes by name. As text, a log may give a name in place of the number."""
    is_known = vehicle in _VEHICLE_TYPES
    name_of = mode_namer("ArduPilot" if is_known else "", _VEHICLE_TYPES.get(vehicle or "", 0))
    if "ModeNum" in table:
        return changes(table["t_s"], table["ModeNum"].astype(int), name_of)
    return changes(
        table["t_s"],
        table["Mode"],
        lambda mode: mode_in_words(mode) if str(mode)[:1].isalpha() else name_of(int(mode)),
    )


def _rows(tables: Mapping[str, Table], name: str, *columns: str) -> list[tuple[float, ...]]:
    """Return a record's times with some of its numbers, or nothing if the log lacks them."""
    table = tables.get(name, {})
    if not all(column in table for column in columns):
        return []
    return list(zip(*(table[n].astype(float).tolist() for n in ("t_s", *columns)), strict=True))
