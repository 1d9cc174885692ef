"""Reads QGroundControl's plans and `QGC WPL` files into mission items."""

import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated

from pydantic import Field

from skytwin_core.files.access import loosely_decoded, parse_json, read_text, require_at_most
from skytwin_core.files.numbers import parse_number
from skytwin_core.utils.arrays import Vec3
from skytwin_core.utils.errors import SkyTwinError
from skytwin_core.utils.validation import validated
from skytwin_replay.episode.mission import Mission, MissionItem
from skytwin_replay.readers.missions import mav

MAX_MISSION_BYTES = 32 * 2**20

_WPL = re.compile(r"^\W?QGC\W+WPL\W+1[12]0\b.*", re.MULTILINE | re.IGNORECASE)
_PLAN = re.compile(r'"fileType"\s*:\s*"Plan"|"groundStation"\s*:|"plannedHomePosition"')


def is_mission(path: Path, head: bytes) -> bool:
    """Return whether a file that begins with these bytes is a mission."""
    text = loosely_decoded(head)
    is_json = text.lstrip().startswith("{")
    return bool(
        path.suffix.lower() == ".plan" or _PLAN.search(text) if is_json else _WPL.search(text)
    )


def read_mission(path: Path) -> Mission:
    """Return the mission in a `.plan` or a `QGC WPL` file."""
    require_at_most(path, MAX_MISSION_BYTES, "mission", "Is it the right file?")
    text = read_text(path, "mission")
    if text.lstrip().startswith("{"):
        return _read_plan(path, text)
    if header := _WPL.search(text):
        return _read_wpl(path, text.split("\n"), text.count("\n", 0, header.end()) + 1)
    raise SkyTwinError(f"{path}: not a mission. Give a `.plan`, or a file that begins `QGC WPL`.")


def _read_wpl(path: Path, lines: Sequence[str], first: int) -> Mission:
    numbered = [
        _wpl_item(line, f"{path}, line {number}")
        for number, line in enumerate(lines[first:], start=first + 1)
        if line.partition("#")[0].strip(" \t,;")
    ]
    home = None
    if numbered and numbered[0][0] == 0 and (item := numbered[0][1]).command == mav.WAYPOINT:
        # ArduPilot's item 0 is its home. Other programs begin with a real waypoint.
        is_above_sea = item.frame in mav.ABOVE_SEA
        if is_above_sea or not item.altitude_m:
            numbered = numbered[1:]
            home = _home((item.latitude_deg, item.longitude_deg, item.altitude_m))
    return Mission(_with_jumps(path, numbered), home)


def _wpl_item(line: str, where: str) -> tuple[float, MissionItem]:
    line = line.partition("#")[0].replace('"', "").strip(" \t,;")
    cells = re.split(r"[\s;]+", line)
    cells = cells if len(cells) == 12 and ", " not in line else re.split(r"\s*[,\t;]\s*", line)
    try:
        values = [parse_number(cell, "," if "," in cell else ".") for cell in cells]
        number, _, frame, command, a, b, c, d, latitude, longitude, altitude, goes_on = values
        position = latitude, longitude, altitude
        return number, MissionItem(int(command), int(frame), (a, b, c, d), *position, bool(goes_on))
    except (ValueError, OverflowError):
        raise SkyTwinError(
            f"{where}: a mission item is twelve numbers, from its index to its autocontinue flag. "
            "Correct the line, or save the mission again."
        ) from None


_Position = tuple[float, float, float | None]


@dataclass(frozen=True)
class _SimpleItem:
    command: int
    frame: int
    params: Annotated[list[float | None], Field(min_length=4, max_length=7)]
    coordinate: _Position | None = None
    """Before QGroundControl 3.2, this held the last three parameters."""
    doJumpId: int | None = None  # noqa: N815
    autoContinue: bool = True  # noqa: N815


@dataclass(frozen=True)
class _PlanMission:
    items: list[dict[str, object]]
    plannedHomePosition: _Position | None = None  # noqa: N815


@dataclass(frozen=True)
class _Plan:
    mission: _PlanMission


def _read_plan(path: Path, text: str) -> Mission:
    mission = validated(_Plan, parse_json(text, path), path).mission
    numbered = [
        (math.nan if item.doJumpId is None else item.doJumpId, _plan_item(item))
        for number, entry in enumerate(mission.items, start=1)
        for item in _unpacked(entry, f"{path}, item {number}")
    ]
    return Mission(_with_jumps(path, numbered), _home(mission.plannedHomePosition))


def _unpacked(entry: dict[str, object], where: str) -> Iterator[_SimpleItem]:
    """Yield a plan's item, or those that a survey, a corridor scan or a landing pattern holds."""
    transects = entry.get("TransectStyleComplexItem")
    approach = entry.get("landingApproachCoordinate") or entry.get("loiterCoordinate")
    if entry.get("type") != "ComplexItem":
        yield validated(_SimpleItem, entry, where)
    elif isinstance(transects, dict) and transects.get("Items"):
        yield from validated(list[_SimpleItem], transects["Items"], where)
    elif approach:
        frame = mav.ABOVE_HOME[0] if entry.get("altitudesAreRelative", True) else mav.ABOVE_SEA[0]
        for command, point in ((mav.WAYPOINT, approach), (mav.LAND, entry.get("landCoordinate"))):
            item = {"command": command, "frame": frame, "params": [0, 0, 0, None]}
            yield validated(_SimpleItem, item | {"coordinate": point or ()}, where)
    else:
        raise SkyTwinError(
            f"{where}: the plan does not hold the waypoints of this "
            f"`{entry.get('complexItemType')!s:.40}`. In QGroundControl, upload the plan to a "
            "vehicle, download it, and save that."
        )


def _plan_item(item: _SimpleItem) -> MissionItem:
    given = [*item.params, *(item.coordinate or (None, None, None))][:7]
    a, b, c, d, latitude, longitude, altitude = (math.nan if v is None else v for v in given)
    position = latitude, longitude, altitude
    return MissionItem(item.command, item.frame, (a, b, c, d), *position, item.autoContinue)


def _home(position: _Position | None) -> Vec3 | None:
    """Return a planned home point. Planners write zeros for what they do not know."""
    if position is None or not mav.is_position(*position[:2]):
        return None
    return position[0], position[1], position[2] or math.nan


def _with_jumps(
    path: Path, numbered: Sequence[tuple[float, MissionItem]]
) -> tuple[MissionItem, ...]:
    """Return the items, with each jump's target as an index and not as the file's own number."""
    index_of = {number: index for index, (number, _) in enumerate(numbered)}
    items = []
    for _, item in numbered:
        if item.command == mav.DO_JUMP:
            if (target := index_of.get(item.params[0])) is None:
                raise SkyTwinError(
                    f"{path}: a jump goes to item {item.params[0]:g}, which the mission does not "
                    "have. Correct the jump."
                )
            item = replace(item, params=(target, *item.params[1:]))
        items.append(item)
    return tuple(items)
