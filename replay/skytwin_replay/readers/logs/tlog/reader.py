"""The flights of each aircraft that a tlog heard."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from skytwin_core.files.access import require_at_most
from skytwin_core.utils.arrays import Bools
from skytwin_core.utils.errors import SkyTwinError
from skytwin_core.utils.system import scaled_to_memory
from skytwin_replay.readers.logs import clocks
from skytwin_replay.readers.logs.autopilots import mavlink
from skytwin_replay.readers.logs.autopilots.mavlink_targets import Stream
from skytwin_replay.readers.logs.log import CUT_OFF, TAKE_A_PART, Log, LogFormat, clock_at
from skytwin_replay.readers.logs.tlog.frames import Columns, is_tlog, read_messages

MAX_TLOG_BYTES = 4 * 2**30

_NOT_AN_AUTOPILOT = 8
_REBOOT_S = 2.0
"""A clock that steps back by less than this is only out of order."""
_FASTEST_SIMULATION = 20.0
"""A clock that restarted cannot have run for longer than this many times the silence before it."""
_STAMPED = ("ATTITUDE", "ATTITUDE_QUATERNION", "LOCAL_POSITION_NED", "GLOBAL_POSITION_INT")

_Received = dict[str, Columns]
"""The messages of each kind, by its name. No kind is empty."""


def read_tlog(files: Sequence[Path]) -> list[Log]:
    """Return one log for each boot of each aircraft."""
    (path,) = files
    require_at_most(path, scaled_to_memory(MAX_TLOG_BYTES), "tlog", TAKE_A_PART)
    received, cut_off = read_messages(path)
    beats = received.get("HEARTBEAT")
    autopilots = beats["sender"][beats["autopilot"] != _NOT_AN_AUTOPILOT].tolist() if beats else []
    aircraft = sorted(set(autopilots)) or sorted(_stamped(received, "sender").tolist())[:1]
    if not aircraft:
        raise SkyTwinError(
            f"{path}: no aircraft is heard in this tlog, only ground stations or radios. "
            "Record it while an autopilot is connected."
        )
    logs = []
    for sender in aircraft:
        boots = list(_boots(_only(received, partial(_concerns, sender))))
        for boot in boots:
            streams, steps = _streams(boot)
            log = replace(mavlink.mavlink_log(streams), notes=clocks.notes_on(steps))
            damage = CUT_OFF if cut_off and boot is boots[-1] else None
            logs.append(replace(log, label=f"system-{sender >> 8}", damage=damage))
    return logs


def _only(received: _Received, is_kept: Callable[[str, Columns], Bools]) -> _Received:
    return {
        kind: {name: column[kept] for name, column in columns.items()}
        for kind, columns in received.items()
        if (kept := is_kept(kind, columns)).any()
    }


def _stamped(received: _Received, name: str) -> NDArray[Any]:
    """Return a column of all the messages that carry the aircraft's clock."""
    columns = (received[kind][name] for kind in _STAMPED if kind in received)
    return np.concatenate([np.empty(0, np.int64), *columns])


def _concerns(aircraft: int, kind: str, columns: Columns) -> Bools:
    """Return which messages are from this aircraft, or about it.

    Radios, gimbals and ground stations send heartbeats too, and must not set its mode.
    """
    if kind.startswith("SET_POSITION_TARGET"):
        return np.isin(columns["target_system"], (0, aircraft >> 8))
    if kind == "HIL_STATE_QUATERNION":
        return np.asarray(columns["sender"] >> 8 == aircraft >> 8)
    return np.asarray(columns["sender"] == aircraft)


def _between(first: float, stop: float, kind: str, columns: Columns) -> Bools:
    return (columns["row"] >= first) & (columns["row"] < stop)


def _boots(received: _Received) -> Iterator[_Received]:
    """Split the messages wherever the aircraft's clock restarts."""
    rows = _stamped(received, "row")
    order = np.argsort(rows)
    clock_ms = _stamped(received, "time_boot_ms")[order]
    silent_s = np.diff(_stamped(received, "wall_s")[order]).clip(min=0)
    could_boot = clock_ms[1:] < 1000 * (_REBOOT_S + _FASTEST_SIMULATION * silent_s)
    restarts = rows[order][1:][could_boot & (np.diff(clock_ms) < -1000 * _REBOOT_S)]
    for first, stop in pairwise([0, *restarts, np.inf]):
        yield _only(received, partial(_between, first, stop))


def _streams(streams: _Received) -> tuple[dict[str, Stream], list[clocks.ClockStep]]:
    """Return the columns of each kind of message, timed by the aircraft's clock, and its steps.

    Most messages do not carry that clock.
    """
    first_s = min(streams.values(), key=lambda stream: stream["row"][0])["wall_s"][0]
    stamped = [streams[kind] for kind in _STAMPED if kind in streams]
    steps = _steady_clocks(streams, stamped)
    wall_s, boot_s = (_stamped(streams, key) for key in ("wall_s", "t_s"))
    has_clock = len(boot_s) > 0 and np.ptp(boot_s) > 0
    order = np.lexsort([boot_s, wall_s])
    known_s = (wall_s[order], boot_s[order]) if has_clock else np.array([[first_s], [0]])
    for kind, stream in streams.items():
        if not (has_clock and kind in _STAMPED):
            stream["t_s"] = clock_at(stream["wall_s"], *known_s).clip(min=0)
    return dict(streams), steps


def _steady_clocks(streams: _Received, stamped: list[Columns]) -> list[clocks.ClockStep]:
    """Take the steps out of both clocks, and return those of the aircraft's."""
    if not stamped:
        return []
    leading, positions_m = stamped[0], None
    if local := streams.get("LOCAL_POSITION_NED"):
        leading, positions_m = local, np.column_stack([local[axis] for axis in "xyz"])
    steps = clocks.steps_in(leading["time_boot_ms"] / 1e3, positions_m, leading["wall_s"])
    wall_steps = clocks.steps_in(leading["wall_s"])
    for stream in stamped:
        stream["t_s"] = clocks.without_steps(stream["time_boot_ms"] / 1e3, steps)
    for stream in streams.values():
        stream["wall_s"] = clocks.without_steps(stream["wall_s"], wall_steps)
    return steps


TLOG = LogFormat(description="MAVLink tlogs", matches=lambda _, head: is_tlog(head), read=read_tlog)
