"""The synthetic flight of `logs`, written as an ArduPilot DataFlash log, binary or as text."""

import struct

from tests.support.files.logs import HOME, T_S, geodetic

_LAYOUTS = {
    "PARM": ("QNf", "Name,Value"),
    "MSG": ("QZ", "Message"),
    "MODE": ("QMBB", "Mode,ModeNum,Rsn"),
    "ARM": ("QB", "ArmState"),
    "EV": ("QB", "Id"),
    "ERR": ("QBB", "Subsys,ECode"),
    "ORGN": ("QBLLe", "Type,Lat,Lng,Alt"),
    "POS": ("QLLf", "Lat,Lng,Alt"),
    "ATT": ("QccC", "Roll,Pitch,Yaw"),
    "XKF1": ("QBfff", "C,PN,PE,PD"),
    "GUIP": ("QBfffbffffff", "Type,pX,pY,pZ,Terrain,vX,vY,vZ,aX,aY,aZ"),
    **{f"PSC{axis}": ("Qff", f"TP{axis},P{axis}") for axis in "NED"},
}
_PACKING = str.maketrans({"N": "16s", "Z": "64s", "M": "B", "L": "i", "e": "i", "c": "h", "C": "H"})
_SCALES = {"L": 1e7, "e": 100, "c": 100, "C": 100}


def flight(fixes=None, armed_s=(2, 24)):
    """Rows of a time, a record's name and its values."""
    rows = [
        (0.1, "PARM", "WPNAV_SPEED", 750),
        (0.1, "MSG", "ArduCopter V4.5.7 (2a3dc4b7)"),
        (0.1, "MODE", 4, 4, 2),
        (0.1, "ORGN", 0, *HOME),
        (17, "MODE", 9, 9, 2),
        *((t_s, "ARM", on) for t_s, on in zip(armed_s, (1, 0), strict=False)),
    ]
    for t_s, fix in zip(T_S, geodetic() if fixes is None else fixes, strict=False):
        rows += [(t_s, "POS", *fix), (t_s, "ATT", 0, 0, 90)]
    return rows


def write(path, rows=None, as_text=False, clock=lambda t_s: t_s):
    """`clock` gives the stamp of each true time."""
    parts = []
    for number, (name, (codes, columns)) in enumerate(_LAYOUTS.items()):
        length = 3 + struct.calcsize("<" + codes.translate(_PACKING))
        values = number, length, name, codes, f"TimeUS,{columns}"
        packed = struct.pack("<BB4s16s64s", number, length, *(v.encode() for v in values[2:]))
        parts.append(_line("FMT", values) if as_text else b"\xa3\x95\x80" + packed)
    for t_s, name, *values in sorted(rows or flight(), key=lambda row: row[0]):
        codes, values = _LAYOUTS[name][0], [round(clock(t_s) * 1e6), *values]
        values += [0] * (len(codes) - len(values))
        packed = struct.pack("<" + codes.translate(_PACKING), *map(_stored, codes, values))
        head = b"\xa3\x95" + bytes([list(_LAYOUTS).index(name)])
        parts.append(_line(name, values) if as_text else head + packed)
    path.write_bytes(b"".join(parts))
    return path


def _stored(code, value):
    if code in _SCALES:
        return round(value * _SCALES[code])
    return value.encode() if isinstance(value, str) else value


def _line(name, values):
    return (", ".join(map(str, [name, *values])) + "\n").encode()
