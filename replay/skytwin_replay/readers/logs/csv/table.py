"""A table as people save it: its header, its rows, and the numbers and times in them."""

import csv
import io
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from datetime import timezone
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from dateutil.parser import isoparse

from skytwin_core.files.numbers import may_group_thousands, parse_number
from skytwin_core.utils.arrays import Floats
from skytwin_core.utils.errors import SkyTwinError

if TYPE_CHECKING:
    from _csv import Reader

_DELIMITERS = ",;\t| "
_MOST_TITLE_LINES = 50
_MISSING = {"", "-", "–", "—", "na", "n/a", "#n/a", "nan", "null", "none"}
_WORDS = {"true": "1", "yes": "1", "false": "0", "no": "0"}
_DATED = re.compile(r"(?!\d{4})(?P<date>.{6,20}?),? +(?P<time>\d+:\d+:[\d.,]+)")
_CLOCK = re.compile(r"(?:(\d+):)?(\d+):(\d+(?:[.,]\d*)?)")


@dataclass(frozen=True)
class CsvHeader:
    names: list[str]
    delimiter: str
    line: int


@dataclass(frozen=True)
class CsvTable:
    path: Path
    header: CsvHeader
    rows: list[list[str]]
    lines: list[int]
    cut_off: bool

    def cells(self, column: int) -> list[str]:
        return [row[column].strip() if column < len(row) else "" for row in self.rows]

    def cell_error(self, row: int, column: int, problem: str) -> SkyTwinError:
        value, name = self.cells(column)[row][:40], self.header.names[column]
        return SkyTwinError(f"{self.path}, line {self.lines[row]}: `{value}` in `{name}` {problem}")


def find_header(text: str, header_score: Callable[[list[str]], int]) -> CsvHeader | None:
    """Return the line and the delimiter that give the most known names, or None.

    A title may come before the header, and `csv.Sniffer` is misled by such lines.
    """
    candidates = []
    for number, line in enumerate(islice(io.StringIO(text), _MOST_TITLE_LINES), start=1):
        for delimiter in _DELIMITERS:
            cells = next(_reader([line[:20_000].lstrip("#%").strip(" \r\n")], delimiter), [])
            candidates.append(CsvHeader([cell.strip() for cell in cells], delimiter, number))
    best = max(candidates, key=lambda header: header_score(header.names), default=None)
    return best if best and header_score(best.names) else None


def table_of(path: Path, text: str, header: CsvHeader) -> CsvTable:
    """Return the rows under a header, without blank lines, comments and repeated headers."""
    reader = _reader(islice(io.StringIO(text), header.line, None), header.delimiter)
    rows, lines = [], []
    try:
        for row in reader:
            cells = [cell.strip() for cell in row]
            if any(cells) and not cells[0].startswith("#") and cells != header.names:
                rows.append(row)
                lines.append(header.line + reader.line_num)
    except csv.Error as error:
        raise SkyTwinError(
            f"{path}, line {header.line + reader.line_num}: {error}. Is a quotation mark left open?"
        ) from None
    cut_off = len(rows) > 1 and not text.endswith("\n") and len(rows[-1]) < len(rows[-2])
    table = CsvTable(
        path, header, rows[: len(rows) - cut_off], lines[: len(rows) - cut_off], cut_off
    )
    for row, line in zip(table.rows, table.lines, strict=True):
        if any(cell.strip() for cell in row[len(header.names) :]):
            raise SkyTwinError(
                f"{path}, line {line}: {len(row)} cells under a header of {len(header.names)}. "
                "With decimal commas, separate the cells by semicolons."
            )
    return table


def decimal_mark(table: CsvTable, columns: Sequence[int]) -> str:
    """Return the decimal mark of the whole file, since 1,234 alone could be read either way."""
    seen: dict[str, tuple[int, int]] = {}
    ambiguous: dict[str, tuple[int, int]] = {}
    for column in columns:
        for row, cell in enumerate(table.cells(column)):
            if ":" not in cell and (at := max(cell.rfind("."), cell.rfind(","))) >= 0:
                either = may_group_thousands(cell, cell[at])
                (ambiguous if either else seen).setdefault(cell[at], (row, column))
    if len(seen) > 1:
        raise table.cell_error(*seen[","], "has a decimal comma, and others a point. Use one.")
    usual = "," if table.header.delimiter == ";" else "."
    if not seen and (odd := ambiguous.keys() - {usual}):
        problem = "could have decimals or thousands. Save the numbers with no thousands separator."
        raise table.cell_error(*ambiguous[odd.pop()], problem)
    return next(iter(seen), usual)


def numbers(table: CsvTable, column: int, mark: str) -> Floats:
    """Return a column's numbers, with NaN for a cell that is empty or says so."""
    values = np.empty(len(table.rows))
    for row, cell in enumerate(table.cells(column)):
        try:
            values[row] = _number(cell, mark)
        except ValueError:
            raise table.cell_error(row, column, "is not a number. Correct or clear it.") from None
    return values


def clock_times_s(table: CsvTable, column: int) -> Floats | None:
    """Return the seconds of times such as 12:03:07.5 or ISO dates, or None for plain numbers."""
    cells = table.cells(column)
    if not any(":" in cell for cell in cells):
        return None
    # Within one day, it does not matter whether the day or the month comes first.
    dated = [_DATED.fullmatch(cell) for cell in cells]
    if len({match["date"] for match in dated if match}) == 1:
        cells = [match["time"] if match else cell for match, cell in zip(dated, cells, strict=True)]
    values = np.full(len(cells), np.nan)
    for row, cell in enumerate(cells):
        try:
            values[row] = np.nan if cell.lower() in _MISSING else _time_s(cell)
        except ValueError:
            problem = "is not a time. Give seconds, 12:03:07.5 or 2026-01-31 12:03:07.5."
            raise table.cell_error(row, column, problem) from None
    return values


def _reader(lines: Iterable[str], delimiter: str) -> "Reader":
    if delimiter == " ":
        lines = (line.strip() for line in lines)
    return csv.reader(lines, delimiter=delimiter, skipinitialspace=True)


def _number(cell: str, mark: str) -> float:
    word = cell.lower().strip("\u200b\ufeff")
    return np.nan if word in _MISSING else parse_number(_WORDS.get(word, word), mark)


def _time_s(cell: str) -> float:
    if match := _CLOCK.fullmatch(cell):
        hours, minutes, seconds = match.groups(default="0")
        return 3600 * int(hours) + 60 * int(minutes) + float(seconds.replace(",", "."))
    moment = isoparse(cell.replace("/", "-").removesuffix(" UTC"))
    return moment.replace(tzinfo=moment.tzinfo or timezone.utc).timestamp()
