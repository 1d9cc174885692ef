"""The times of a table's rows: numbers in some unit, times of day, or dates."""

import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import timezone

import numpy as np
from dateutil.parser import isoparse, parse

from skytwin_core.utils.arrays import Floats
from skytwin_core.utils.errors import SkyTwinError
from skytwin_replay.readers.logs.csv.columns import Column
from skytwin_replay.readers.logs.csv.table import MISSING, CsvTable, numbers

_EPOCH_UNITS_S = ((1e17, 1e-9), (1e14, 1e-6), (1e11, 1e-3), (1e9, 1.0))
"""A time since 1970 shows its unit by its size."""
_LONGEST_STEP_S = 5.0
_DAY_S, _SPREADSHEET_DAY = 86_400.0, 36_526
"""A spreadsheet counts days, and had reached this one by the year 2000."""

_TIME = r"(?:(\d{1,9}):)?(\d{1,9}):(\d{1,9}(?:[.,]\d*)?)(?:\s?([ap])\.?m\.?)?"
_CLOCK = re.compile(_TIME, re.IGNORECASE)
_DATED = re.compile(rf"(?!\d{{4}}[-/])(?P<date>.{{6,20}}?),?\s+(?P<time>{_TIME})", re.IGNORECASE)
_DURATION = re.compile(r"(\d+)m (\d+(?:[.,]\d*)?)s")


def times_s(table: CsvTable, column: Column, mark: str) -> Floats:
    """Return each row's time. Raise if the times run backwards."""
    cells = [_DURATION.sub(r"\1:\2", cell) for cell in table.cells(column.index)]
    if any(":" in cell for cell in cells):
        t_s = _clock_times_s(table, column, cells)
    else:
        values = numbers(table, column.index, mark)
        t_s = values * _unit_s(table, column, values[np.isfinite(values)])
    rows = np.flatnonzero(np.isfinite(t_s))
    if len(rows) == 0:
        raise SkyTwinError(f"{table.path}: `{column.name}` is empty. Fill it, or remove it.")
    if len(back := rows[1:][np.diff(t_s[rows]) < 0]):
        problem = "is earlier than the row before. Sort the rows, or save each flight by itself."
        raise table.cell_error(back[0], column.index, problem)
    return t_s


def iso_time_s(text: str) -> float:
    """Return the seconds since 1970 of an ISO 8601 time, which is UTC unless it says otherwise."""
    moment = isoparse(text.strip().replace("/", "-").removesuffix(" UTC"))
    return moment.replace(tzinfo=moment.tzinfo or timezone.utc).timestamp()


def _unit_s(table: CsvTable, column: Column, values: Floats) -> float:
    if column.unit or len(values) < 2:
        return column.unit or 1.0
    if unit_s := next((unit_s for least, unit_s in _EPOCH_UNITS_S if values[0] >= least), None):
        return unit_s
    step = np.median(np.diff(values))
    if 0 < step < _LONGEST_STEP_S / _DAY_S and values[0] > _SPREADSHEET_DAY:
        return _DAY_S
    if step > _LONGEST_STEP_S:
        raise SkyTwinError(
            f"{table.path}: `{column.name}` rises by {step:g} a row, and names no unit. "
            "Call it `time_s`, `time_ms` or `time_us`."
        )
    return 1.0


def _clock_times_s(table: CsvTable, column: Column, cells: Sequence[str]) -> Floats:
    dated = [_DATED.fullmatch(cell) for cell in cells]
    days = _days_of(list(dict.fromkeys(match["date"] for match in dated if match)))
    t_s = np.full(len(cells), np.nan)
    for row, (cell, match) in enumerate(zip(cells, dated, strict=True)):
        try:
            if match:
                t_s[row] = days[match["date"]] * _DAY_S + _time_s(match["time"])
            elif cell.lower() not in MISSING:
                t_s[row] = _time_s(cell)
        except (ValueError, OverflowError, KeyError):
            problem = "is not a time. Give seconds, 12:03:07.5 or 2026-01-31 12:03:07.5."
            raise table.cell_error(row, column.index, problem) from None
    # Times of day with no date start again at midnight.
    rows = np.flatnonzero(np.isfinite(t_s))
    before_s, after_s = t_s[rows[:-1]], t_s[rows[1:]]
    if not days and (before_s < _DAY_S).all():
        t_s[rows[1:]] += _DAY_S * np.cumsum(before_s - after_s > _DAY_S - 3600)
    return t_s


def _days_of(dates: Sequence[str]) -> dict[str, int]:
    """Return how many days each date is after the first.

    Whether the day or the month comes first is settled by which makes them lie nearest together.
    """
    if len(dates) < 2:
        return dict.fromkeys(dates, 0)
    readings = []
    for day_first in (True, False):
        with suppress(ValueError, OverflowError):
            days = [parse(date, dayfirst=day_first).toordinal() for date in dates]
            readings.append([day - days[0] for day in days])
    nearest = min(readings, key=lambda days: np.abs(np.diff(days)).sum(), default=[0])
    return dict(zip(dates, nearest, strict=False))


def _time_s(cell: str) -> float:
    if not (match := _CLOCK.fullmatch(cell)):
        return iso_time_s(cell)
    hours, minutes, seconds, half = match.groups()
    hour = int(hours or 0) % 12 + 12 * (half in "pP") if half else int(hours or 0)
    return 3600 * hour + 60 * int(minutes) + float(seconds.replace(",", "."))
