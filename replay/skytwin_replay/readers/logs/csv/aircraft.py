"""Tells apart the rows of several aircraft in one table."""

from collections.abc import Sequence

import numpy as np

from skytwin_core.utils.arrays import Floats
from skytwin_replay.readers.logs.csv.columns import Column
from skytwin_replay.readers.logs.csv.table import CsvTable

_SAMPLE_ROWS = 2000
_LEAST_GAP_M = 0.3
_SHORTER_BY = 4.0


def rows_by_aircraft(
    table: CsvTable, columns: dict[str, Column], positions_m: Floats
) -> dict[str, list[int]]:
    """Return each aircraft's rows, by its name.

    A column with a name such as `vehicle` tells them apart. So does any other, if the path leaps
    to and fro between its values and is smooth for each of them.
    """
    if named := columns.get("aircraft"):
        return _rows_by_value(table.cells(named.index))
    rows = np.flatnonzero(np.isfinite(positions_m).all(axis=1))[:_SAMPLE_ROWS]
    sample, sample_m = table.only(rows.tolist()), positions_m[rows]
    is_flight = "time" in columns and len(rows) > 5
    if is_flight and np.median(_steps_m(sample_m)) > _LEAST_GAP_M:
        known = {column.index for column in columns.values()}
        for index in (n for n in range(len(table.header.names)) if n not in known):
            groups = _rows_by_value(sample.cells(index)).values()
            if min(map(len, groups)) > 2:
                apart_m = sum(_steps_m(sample_m[own]).sum() for own in groups)
                if _SHORTER_BY * apart_m < _steps_m(sample_m).sum():
                    return _rows_by_value(table.cells(index))
    return {"": list(range(len(table.rows)))}


def _steps_m(positions_m: Floats) -> Floats:
    return np.asarray(np.linalg.norm(np.diff(positions_m, axis=0), axis=1))


def _rows_by_value(cells: Sequence[str]) -> dict[str, list[int]]:
    """Return the rows of each value. An empty cell has the value above it."""
    rows: dict[str, list[int]] = {}
    value = next(filter(None, cells), "")
    for row, cell in enumerate(cells):
        value = cell or value
        rows.setdefault(value, []).append(row)
    return rows
