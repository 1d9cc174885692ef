"""One synthetic flight, written as each kind of log.

It arms at 2 s, climbs to 5 m by 7 s, flies 20 m north by 17 s, lands by 22 s and disarms at 24 s.
Its nose points east. The writers convert its north, east and down by hand.
"""

import math
import struct

import numpy as np

from skytwin_replay.readers.base import LoadOptions
from skytwin_replay.runs.discover import find_episodes

T_S = np.arange(1, 261) / 10
HOME = (47.0, 8.0, 400.0)
FACING_EAST_NED = (math.sqrt(0.5), 0.0, 0.0, math.sqrt(0.5))
UNIX_S = 1_700_000_000
_METRES_A_DEGREE = math.radians(6_371_000)
_ULOG_TYPES = {"f": "double", "i": "int64_t", "b": "bool"}


def ned_m(t_s=T_S):
    north_m = np.interp(t_s, [7, 17], [0, 20])
    return np.column_stack([north_m, 0 * north_m, np.interp(t_s, [2, 7, 17, 22], [0, -5, -5, 0])])


def enu_m(t_s=T_S):
    north_m, east_m, down_m = ned_m(t_s).T
    return np.column_stack([east_m, north_m, -down_m])


def geodetic(t_s=T_S):
    north_m, _, down_m = ned_m(t_s).T
    latitude = HOME[0] + north_m / _METRES_A_DEGREE
    return np.column_stack([latitude, HOME[1] + 0 * north_m, HOME[2] - down_m])


def is_armed(t_s=T_S):
    return (t_s >= 2) & (t_s < 24)


def episodes_at(path):
    found = find_episodes(path, LoadOptions())
    assert all(hasattr(item, "read") for item in found), found
    return [source.read() for source in found]


def events(episode, kind):
    return [(round(event.t_s, 1), event.text) for event in episode.events if event.kind == kind]


def px4_topics(positions_m=None, home=HOME, **position_fields):
    """Fields by topic; a lone value stands for every row."""
    x, y, z = (ned_m() if positions_m is None else positions_m).T
    reference = dict(zip(("ref_lat", "ref_lon", "ref_alt"), home or (np.nan,) * 3, strict=True))
    flags = {"xy_valid": True, "z_valid": True, "xy_reset_counter": 0, "z_reset_counter": 0}
    return {
        "vehicle_local_position": {"x": x, "y": y, "z": z} | flags | reference | position_fields,
        "vehicle_attitude": {"q": np.tile(FACING_EAST_NED, (len(T_S), 1))},
        "vehicle_status": {
            "arming_state": 1 + is_armed(),
            "nav_state": np.where(T_S < 17, 14, 18),
            "failsafe": False,
        },
    }


def columns_of(fields):
    stamped = {"timestamp": np.rint(T_S * 1e6).astype(int)} | fields
    return {k: np.full(len(T_S), v) if np.ndim(v) == 0 else v for k, v in stamped.items()}


def write_ulog(path, topics=None, messages=(), clock_s=0):
    def record(kind, content):
        return struct.pack("<HB", len(content), ord(kind)) + content

    tables = {name: columns_of(fields) for name, fields in (topics or px4_topics()).items()}
    parts = [b"ULog\x01\x12\x35\x01" + bytes(8)]
    for name, columns in tables.items():
        columns["timestamp"] += clock_s * 10**6
        kinds = {key: _ULOG_TYPES[column.dtype.kind] for key, column in columns.items()}
        kinds["timestamp"] = "uint64_t"
        sizes = {key: f"[{c.shape[1]}]" if c.ndim > 1 else "" for key, c in columns.items()}
        fields = "".join(f"{kinds[key]}{sizes[key]} {key};" for key in columns)
        parts.append(record("F", f"{name}:{fields}".encode()))
    parts += [record("A", struct.pack("<BH", 0, n) + k.encode()) for n, k in enumerate(tables)]
    for t_s, text in messages:
        parts.append(record("L", b"4" + struct.pack("<Q", round((clock_s + t_s) * 1e6)) + text))
    for row in range(len(T_S)):
        for number, columns in enumerate(tables.values()):
            content = b"".join(column[row].tobytes() for column in columns.values())
            parts.append(record("D", struct.pack("<H", number) + content))
    path.write_bytes(b"".join(parts))
    return path


class Tlog:
    """`send(t_s, "heartbeat", ...)` takes the fields of that MAVLink message."""

    def __init__(self):
        from pymavlink.dialects.v20 import ardupilotmega

        self._dialect, self._records = ardupilotmega, []

    def send(self, t_s, kind, *fields, sender=(1, 1), v1=False):
        link = self._dialect.MAVLink(None, *sender)
        frame = getattr(link, f"{kind}_encode")(*fields).pack(link, force_mavlink1=v1)
        self._records.append((t_s, struct.pack(">Q", round((UNIX_S + t_s) * 1e6)) + frame))

    def fly(self, positions_m=None, beat=None, after_s=0.0, local=True, **how):
        """`beat(t_s)` gives a heartbeat's autopilot, mode and status. It comes at 0.5, 1.5..."""
        positions_m = ned_m() if positions_m is None else positions_m
        for t_s, position_m, fix in zip(T_S, positions_m, geodetic(), strict=True):
            at_s, boot_ms = after_s + t_s, round(t_s * 1000)
            self.send(at_s, "attitude", boot_ms, 0, 0, math.pi / 2, 0, 0, 0, **how)
            scaled = np.rint(fix * [1e7, 1e7, 1e3]).astype(int).tolist()
            if local:
                self.send(at_s, "local_position_ned", boot_ms, *position_m, 0, 0, 0, **how)
            self.send(at_s, "global_position_int", boot_ms, *scaled, 0, 0, 0, 0, 0, **how)
            if boot_ms % 1000 == 500:
                autopilot, mode, status = beat(t_s) if beat else (12, 6 << 16, 4)
                armed = 128 * bool(is_armed(t_s))
                self.send(at_s, "heartbeat", 2, autopilot, 1 + armed, mode, status, **how)
        return self

    def write(self, path):
        path.write_bytes(b"".join(r for _, r in sorted(self._records, key=lambda each: each[0])))
        return path


def cut(path, share=0.7):
    content = path.read_bytes()
    path.write_bytes(content[: int(len(content) * share)])
    return path
