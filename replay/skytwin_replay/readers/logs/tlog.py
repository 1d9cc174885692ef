"""A ground station's telemetry log: MAVLink frames, each after 8 bytes of wall-clock time."""

import mmap
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np

from skytwin_core.files.access import require_at_most
from skytwin_core.utils.errors import SkyTwinError
from skytwin_core.utils.system import scaled_to_memory
from skytwin_replay.readers.logs import clocks
from skytwin_replay.readers.logs.autopilots import mavlink
from skytwin_replay.readers.logs.autopilots.mavlink_targets import Stream
from skytwin_replay.readers.logs.log import CUT_OFF, TAKE_A_PART, Log, clock_at

MAX_TLOG_BYTES = 4 * 2**30

_STAMP_BYTES = 8
_V1 = 0xFE
_RECORD_START = re.compile(rb"\x00[\x00-\x0f].{6}[\xfd\xfe]", re.DOTALL)
"""A time before the year 2112, and a frame's first byte."""
_NOT_AN_AUTOPILOT = 8
_REBOOT_S = 2.0
"""A clock that steps back by less than this is only out of order."""
_FASTEST_SIMULATION = 20.0
"""A clock that restarted cannot have run for longer than this many times the silence before it."""
_STAMPED = ("ATTITUDE", "ATTITUDE_QUATERNION", "LOCAL_POSITION_NED", "GLOBAL_POSITION_INT")


@dataclass(frozen=True, slots=True)
class _Message:
    wall_s: float
    sender: tuple[int, int]
    kind: str
    fields: tuple[Any, ...]
    """The values of the fields that `mavlink.FIELDS` names."""


def is_tlog(head: bytes) -> bool:
    """Return whether a file starts with three frames in a row. A tlog has no magic number."""
    records = list(_records(head))
    chained = sum(end == start for (_, end), (start, _) in pairwise(records))
    return chained >= 2 and records[0][0] == 0


def read_tlog(files: Sequence[Path]) -> list[Log]:
    """Return one log for each boot of each aircraft."""
    (path,) = files
    require_at_most(path, scaled_to_memory(MAX_TLOG_BYTES), "tlog", TAKE_A_PART)
    received, cut_off = _decode(path)
    autopilot = mavlink.FIELDS["HEARTBEAT"].index("autopilot")
    beats = (each for each in received if each.kind == "HEARTBEAT")
    aircraft = sorted({b.sender for b in beats if b.fields[autopilot] != _NOT_AN_AUTOPILOT})
    aircraft = aircraft or sorted({each.sender for each in received if each.kind in _STAMPED})[:1]
    if not aircraft:
        raise SkyTwinError(
            f"{path}: no aircraft is heard in this tlog, only ground stations or radios. "
            "Record it while an autopilot is connected."
        )
    logs = []
    for sender in aircraft:
        boots = list(_boots([each for each in received if _concerns(each, sender)]))
        for boot in boots:
            streams, steps = _streams(boot)
            log = replace(mavlink.mavlink_log(streams), notes=clocks.notes_on(steps))
            damage = CUT_OFF if cut_off and boot is boots[-1] else None
            logs.append(replace(log, label=f"system-{sender[0]}", damage=damage))
    return logs


def _records(content: bytes | mmap.mmap) -> Iterator[tuple[int, int]]:
    """Yield where each record starts and ends. Noise between records is skipped."""
    offset = 0
    while found := _RECORD_START.search(content, offset):
        start = found.start()
        marker, length, flags = content[start + _STAMP_BYTES : start + 11].ljust(3, b"\0")
        framing = 8 if marker == _V1 else 12 + 13 * (flags & 1)  # The last 13 are a signature.
        offset = start + _STAMP_BYTES + length + framing
        yield start, offset


def _decode(path: Path) -> tuple[list[_Message], bool]:
    """Return the messages, and whether the file is cut off. Unused kinds are not decoded."""
    from pymavlink.dialects.v20 import ardupilotmega as dialect

    wanted = {n: k.msgname for n, k in dialect.mavlink_map.items() if k.msgname in mavlink.FIELDS}
    parser, received, end = dialect.MAVLink(None), [], 0
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        for start, end in _records(content):
            frame = content[start + _STAMP_BYTES : end]
            number = int.from_bytes(frame[5:6] if frame[0] == _V1 else frame[7:10], "little")
            wall_s = int.from_bytes(content[start : start + _STAMP_BYTES], "big") / 1e6
            if number == mavlink.EVENT_ID and len(frame) >= 16:
                event_id = int.from_bytes(frame[10:14], "little")
                received.append(_Message(wall_s, (frame[5], frame[6]), "EVENT", (event_id,)))
            elif kind := wanted.get(number):
                try:
                    decoded = parser.decode(bytearray(frame))
                except dialect.MAVError:
                    continue  # A radio garbles a frame now and then.
                sender = decoded.get_srcSystem(), decoded.get_srcComponent()
                fields = tuple(getattr(decoded, name) for name in mavlink.FIELDS[kind])
                received.append(_Message(wall_s, sender, kind, fields))
        return received, end != len(content)


def _concerns(received: _Message, aircraft: tuple[int, int]) -> bool:
    """Return whether a message is from this aircraft, or about it.

    Radios, gimbals and ground stations send heartbeats too, and must not set its mode.
    """
    if received.kind.startswith("SET_POSITION_TARGET"):
        return received.fields[0] in (0, aircraft[0])
    if received.kind == "HIL_STATE_QUATERNION":
        return received.sender[0] == aircraft[0]
    return received.sender == aircraft


def _boots(received: list[_Message]) -> Iterator[list[_Message]]:
    """Split the messages wherever the aircraft's clock restarts."""
    first, clock_ms, heard_s = 0, 0, 0.0
    for row, each in enumerate(received):
        if each.kind in _STAMPED:
            silent_s = max(each.wall_s - heard_s, 0.0)
            could_boot = each.fields[0] < 1000 * (_REBOOT_S + _FASTEST_SIMULATION * silent_s)
            if could_boot and each.fields[0] < clock_ms - 1000 * _REBOOT_S:
                yield received[first:row]
                first = row
            clock_ms, heard_s = each.fields[0], each.wall_s
    yield received[first:]


def _streams(received: list[_Message]) -> tuple[dict[str, Stream], list[clocks.ClockStep]]:
    """Return the columns of each kind of message, timed by the aircraft's clock, and its steps.

    Most messages do not carry that clock.
    """
    by_kind = defaultdict(list)
    for each in received:
        by_kind[each.kind].append(each)
    streams = {kind: _columns(kind, rows) for kind, rows in by_kind.items()}
    stamped = [streams[kind] for kind in _STAMPED if kind in streams]
    steps = _steady_clocks(streams, stamped)
    wall_s, boot_s = (np.concatenate([[], *(s[key] for s in stamped)]) for key in ("wall_s", "t_s"))
    has_clock = len(boot_s) > 0 and np.ptp(boot_s) > 0
    order = np.lexsort([boot_s, wall_s])
    known_s = (wall_s[order], boot_s[order]) if has_clock else np.array([[received[0].wall_s], [0]])
    for kind, stream in streams.items():
        if not (has_clock and kind in _STAMPED):
            stream["t_s"] = clock_at(stream["wall_s"], *known_s).clip(min=0)
    return dict(streams), steps


def _columns(kind: str, rows: list[_Message]) -> dict[str, Any]:
    columns = zip(mavlink.FIELDS[kind], zip(*(r.fields for r in rows), strict=True), strict=True)
    stream = {name: np.array(column) for name, column in columns}
    return stream | {"wall_s": np.array([row.wall_s for row in rows])}


def _steady_clocks(
    streams: dict[str, dict[str, Any]], stamped: list[dict[str, Any]]
) -> list[clocks.ClockStep]:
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
