"""Tells apart several aircraft whose columns stand side by side in one table."""

import re
from collections.abc import Sequence
from dataclasses import replace

from skytwin_core.utils.errors import SkyTwinError
from skytwin_replay.readers.logs.csv.columns import (
    HEIGHTS,
    all_columns_in,
    columns_in,
    position_roles,
)
from skytwin_replay.readers.logs.csv.table import CsvTable

_AIRCRAFT = re.compile(
    r"(?<![a-z])(?:(?:uav|drone|vehicle|aircraft|robot|agent|cf|quad|copter|mav|tello|iris|px4)"
    r"[ _-]?(?:\d+|[a-v](?![a-z]))|leader|follower(?:[ _-]?\d+)?)",
    re.IGNORECASE,
)
_NUMBER = re.compile(r"(?<=[a-z])[ ._-]?(\d+)(?=$|[ _(\[])", re.IGNORECASE)
"""As in `x2`, `x_2 (m)` or pandas' `x.1`."""


def plain_names(names: Sequence[str]) -> Sequence[str]:
    """Return a header's names, and after them its first aircraft's without their label."""
    if position_roles(columns_in(names)):
        return names
    return [*names, *next(iter(_names_by_aircraft(names).values()), {}).values()]


def _names_by_aircraft(names: Sequence[str]) -> dict[str, dict[int, str]]:
    """Return the columns of each aircraft that has a position."""
    groups = _names_by_label(names).items()
    return {label: own for label, own in groups if _has_position(list(own.values()))}


def _names_by_label(names: Sequence[str]) -> dict[str, dict[int, str]]:
    """Return the columns with each label, as plain names by their index.

    `uav2_x` is the `x` of `uav2`. Columns that name no aircraft are under "".
    """
    groups: dict[str, dict[int, str]] = {}
    for index, name in enumerate(names):
        label, plain = "", name
        if found := _AIRCRAFT.search(name) or _NUMBER.search(name):
            label = found[found.lastindex or 0]
            plain = f"{name[: found.start()]} {name[found.end() :]}".strip(" _-./:")
        groups.setdefault(label.lower(), {})[index] = plain
    return groups


def tables_by_aircraft(table: CsvTable) -> dict[str, CsvTable]:
    """Return a table for each aircraft, with the shared time unless it has its own."""
    names = table.header.names
    groups = _names_by_aircraft(names)
    if "" in groups:
        _refuse_second_position(table, groups)
    if not groups.keys() - {""}:
        return {"": table}
    for label, own in _names_by_label(names).items():
        if label and label not in groups and position_roles(columns_in([*own.values()])):
            raise SkyTwinError(
                f"{table.path}: the aircraft `{label:.40}` has no column of heights. "
                "Add one, or remove its columns."
            )
    shared = {c.index: c.name for role, c in all_columns_in(names) if role == "time"}
    owns = {
        label: own if "time" in columns_in([*own.values()]) else own | shared
        for label, own in groups.items()
    }
    return {label: _only_columns(table, own) for label, own in owns.items()}


def _has_position(names: Sequence[str]) -> bool:
    columns = columns_in(names)
    return bool(position_roles(columns)) and not columns.keys().isdisjoint(HEIGHTS)


def _refuse_second_position(table: CsvTable, groups: dict[str, dict[int, str]]) -> None:
    """Refuse a position whose names come twice. The second may be a setpoint or a velocity."""
    firsts = {name: index for index, name in reversed(groups[""].items())}
    repeats = {index: name for index, name in groups[""].items() if firsts[name] != index}
    for own in (repeats, *(own for label, own in groups.items() if label.isdecimal())):
        if _has_position(list(own.values())):
            index = list(own)[min(column.index for column in columns_in([*own.values()]).values())]
            raise SkyTwinError(
                f"{table.path}: a second position begins at `{table.header.names[index]:.40}`, in "
                f"column {index + 1}. If they are two aircraft, name the columns as in `uav1_x` "
                "and `uav2_x`. If not, give the others names such as `setpoint_x`."
            )


def _only_columns(table: CsvTable, names: dict[int, str]) -> CsvTable:
    rows = [[row[index] if index < len(row) else "" for index in names] for row in table.rows]
    return replace(table, header=replace(table.header, names=list(names.values())), rows=rows)
