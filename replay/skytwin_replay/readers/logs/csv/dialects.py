"""Programs whose tables name their columns in their own way, or mean something else by a name."""

import re
from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class CsvDialect:
    source: str
    header: str = ""
    """A pattern that finds it in a header's names, which are joined by commas."""
    renames: tuple[tuple[str, str], ...] = ()
    """Patterns of whole names, each with the usual name of that column. The first counts."""

    def usual_name(self, name: str) -> str:
        for pattern, usual in self.renames:
            if found := re.fullmatch(pattern, name, re.IGNORECASE):
                return found.expand(usual)
        return name


_ANGLE = "(yaw|heading|pitch|roll)"
_PLAIN = CsvDialect("CSV track")
_DIALECTS = (
    CsvDialect(
        "AirSim recording",
        r"^(?=.*\bpos.x\b)(?=.*\bq.w\b)(?=.*(vehicle.?name|image.?file|(?-i:TimeStamp)))",
        (("pos.x", "north"), ("pos.y", "east"), ("pos.z", "down"), ("time.?stamp", "time_ms")),
    ),
    CsvDialect(
        "EuRoC trajectory",
        r"\bp.RS.R.x\b",
        ((r"p.RS.R.([xyz]\b.*)", r"\1"), (r"q.RS.([wxyz])\b.*", r"q\1")),
    ),
    CsvDialect(
        "DJI flight record",
        r"\bOSD.longitude\b",
        (
            (rf"OSD.{_ANGLE}", r"\1_deg"),
            ("OSD.lalitude", "latitude"),
            ("CUSTOM.dateTime", "time"),
        ),
    ),
    CsvDialect(
        "DJI flight record, from DatCon",
        r"\boffsetTime\b",
        (
            ("(?:Clock:)?offsetTime", "time_s"),
            (rf"IMU_ATTI(?:\(0\))?:{_ANGLE}(?::C)?", r"\1_deg"),
            (r"(?:IMU_ATTI|GPS|General)(?:\(0\))?:(\w+)(?::C)?", r"\1"),
        ),
    ),
    CsvDialect(
        "UgCS telemetry",
        r"\bfc.latitude\b",
        ((f"fc.{_ANGLE}", r"\1_deg"), ("fc.altitude.raw", "height"), ("[fc][cs][: _](.*)", r"\1")),
    ),
    CsvDialect("Litchi mission", r"\bcurvesize\b", (("altitude(.*)", r"height\1"),)),
)


def dialect_of(names: Sequence[str]) -> CsvDialect:
    header = ",".join(names)
    return next((d for d in _DIALECTS if re.search(d.header, header, re.IGNORECASE)), _PLAIN)
