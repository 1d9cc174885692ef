"""What the names in a track's header mean."""

import math
import re
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache

from skytwin_core.utils.errors import SkyTwinError
from skytwin_replay.readers.logs.csv.dialects import dialect_of

POSITIONS = (("x", "y"), ("north", "east"), ("latitude", "longitude"))
HEIGHTS = ("z", "down", "up", "altitude", "height")
ANGLES = ("yaw", "heading", "pitch", "roll")
QUATERNION = ("qw", "qx", "qy", "qz")
TEXTS = ("mode", "aircraft")

_SPELLINGS = {
    "time": "t, time, timestamp, stamp, elapsed, elapsedtime, datetime, tsim, simtime, timesim, "
    "timeboot, flighttime, flytime, utc, timeutc, datetimeutc, unixtime",
    "x": "x, px, tx",
    "y": "y, py, ty",
    "z": "z, pz, tz",
    "north": "north, xned, nedx, yenu, enuy",
    "east": "east, yned, nedy, xenu, enux",
    "down": "down, zned, nedz",
    "up": "up, zenu, enuz",
    "latitude": "lat, latitude",
    "longitude": "lon, lng, long, longitude",
    "altitude": "alt, altitude, altamsl, altmsl, altitudeamsl, altitudemsl, amsl, elevation, "
    "absalt, absolutealtitude, altitudeabovesealevel, ele, heightmsl, heightamsl",
    "height": "height, relalt, altrel, relativealt, relativealtitude, altituderelative, "
    "relativeheight, heightabovetakeoff, altitudeabovetakeoff, heightabovehome, "
    "altitudeabovehome, ascent",
    "yaw": "yaw, psi",
    "heading": "heading, hdg, bearing, compassheading",
    "pitch": "pitch",
    "roll": "roll",
    **{f"q{a}": f"q{a}, quat{a}, quaternion{a}, orientation{a}" for a in "wxyz"},
    "valid": "valid",
    "reset": "reset",
    "scored": "scored",
    "mode": "mode, flightmode, flycstate",
    "armed": "isarmed, ismotoron, ismotorson",
    "aircraft": "vehicle, vehiclename, vehicleid, drone, dronename, droneid, uav, uavid, "
    "aircraft, aircraftname, aircraftid, robot, robotid, agent, agentid, sysid, systemid",
}
_ROLES = {name: role for role, names in _SPELLINGS.items() for name in names.split(", ")}
_FILLERS = {"pos", "position", "pose", "gps", "local", "field", "osd", "angle"}

_SECONDS = {
    1.0: "s, sec, secs, second, seconds",
    1e-3: "ms, msec, millis, millisecond, milliseconds",
    1e-6: "us, μs, usec, micros, microsecond, microseconds",
    1e-9: "ns, nsec, nanosecond, nanoseconds",
    60.0: "min, minutes",
}
_METRES = {
    1.0: "m, meter, meters, metre, metres",
    1e-2: "cm",
    1e-3: "mm",
    1e3: "km",
    0.3048: "ft, feet",
}
_RADIANS = {1.0: "rad, radian, radians", math.pi / 180: "deg, degree, degrees, °, 360"}
_TIME_UNITS, _LENGTH_UNITS, _ANGLE_UNITS = (
    {word: size for size, words in sizes.items() for word in words.split(", ")}
    for sizes in (_SECONDS, _METRES, _RADIANS)
)
_UNITS = {
    "time": _TIME_UNITS,
    **dict.fromkeys(("x", "y", "north", "east", *HEIGHTS), _LENGTH_UNITS),
    **dict.fromkeys(("latitude", "longitude", *ANGLES), _ANGLE_UNITS),
}


@dataclass(frozen=True)
class Column:
    index: int
    name: str
    unit: float | None
    """The unit's size in seconds, metres or radians. None where the name gives none."""


def columns_in(names: Sequence[str]) -> dict[str, Column]:
    """Return the columns by their role. If two could have the same role, the first counts."""
    return dict(reversed(list(all_columns_in(names))))


def all_columns_in(names: Sequence[str]) -> Iterator[tuple[str, Column]]:
    """Yield each column that has a role, with that role."""
    dialect = dialect_of(names)
    for index, name in enumerate(names):
        if meaning := _meaning(dialect.usual_name(name)):
            yield meaning[0], Column(index, name, meaning[1])


def position_roles(columns: dict[str, Column]) -> tuple[str, str] | None:
    return next((pair for pair in POSITIONS if set(pair) <= columns.keys()), None)


def header_score(names: Sequence[str]) -> int:
    """Return the count of known names in a line, or 0 if they give no position."""
    columns = columns_in(names) if len(names) > 1 else {}
    return len(columns) if position_roles(columns) else 0


def names_units(cells: Sequence[str]) -> bool:
    """Return whether a row holds units. Some loggers write such a row under the header."""
    words = {cell.strip(" ()[]").casefold() for cell in cells}
    has_unit = any(not words.isdisjoint(units) for units in _UNITS.values())
    return has_unit and not any(word[-1:].isdigit() for word in words)


def with_unit(name: str, unit: str, where: object) -> str:
    """Return a column's name joined with the unit below it, unless it has one already.

    Joined blindly, `x_m` over `m` would be millimetres.
    """
    role, own = _meaning(name) or (None, None)
    if role is None or (role in _UNITS and own is None):
        return f"{name} {unit}".strip()
    if _UNITS.get(role, {}).get(unit.strip(" ()[]").casefold(), own) != own:
        raise SkyTwinError(f"{where}: `{name}` has `{unit}` below it. Give it one unit.")
    return name


@lru_cache(maxsize=4096)
def _meaning(name: str) -> tuple[str, float | None] | None:
    """Return the role and the unit that a column's name gives, or None."""
    words = re.findall(r"[^\W_]+|°", unicodedata.normalize("NFKC", name).casefold()[:80])
    words = [word for word in words if word not in _FILLERS]
    joined = re.sub(r"^(position|pos|gps)", "", "".join(words))
    if joined in _ROLES:
        return _ROLES[joined], None
    if joined in ("seconds", "secs"):
        return "time", 1.0
    # The unit is a word of its own, or the end of one: `yaw (deg)`, `YawDeg`.
    for at in range(len(joined) - 1, 0, -1):
        role = _ROLES.get(joined[:at])
        if role and (unit := _UNITS.get(role, {}).get(joined[at:])):
            return role, unit
    return None
