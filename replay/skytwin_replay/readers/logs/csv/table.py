"""A table as people save it: its header, its rows, and the numbers in them."""

import csv
import io
import math
import re
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from skytwin_core.files.numbers import may_group_thousands, parse_number
from skytwin_core.utils.arrays import Floats
from skytwin_core.utils.errors import SkyTwinError

if TYPE_CHECKING:
    from _csv import Reader

_DELIMITERS = ",;\t| "
_MOST_TITLE_LINES = 50
_TIME_SIGN = re.compile(r":|\dm \d")
_TUM_POSE = ("x", "y", "z", "qx", "qy", "qz", "qw")
MISSING = {"", "-", "–", "—", "na", "n/a", "#n/a", "nan", "null", "none"}
_WORDS = {"true": "1", "yes": "1", "false": "0", "no": "0"}


@dataclass(frozen=True)
class CsvHeader:
    names: list[str]
    delimiter: str
    line: int
    source: str | None = None
    """The format that implies this header, if the file does not hold it."""


@dataclass(frozen=True)
class CsvTable:
    path: Path
    header: CsvHeader
    rows: list[list[str]]
    lines: list[int]
    cut_off: bool

    def cells(self, column: int) -> list[str]:
        return [row[column].strip() if column < len(row) else "" for row in self.rows]

    def only(self, rows: Sequence[int]) -> "CsvTable":
        return replace(self, rows=[self.rows[n] for n in rows], lines=[self.lines[n] for n in rows])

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


def find_tum_header(text: str) -> CsvHeader | None:
    """Return the header that a TUM trajectory leaves out, or None if the text is not one.

    Its rows are eight numbers, of which the last four are a unit quaternion.
    """
    for number, line in enumerate(islice(io.StringIO(text), _MOST_TITLE_LINES)):
        for delimiter in _DELIMITERS:
            cells = [cell for cell in next(_reader([line[:2000]], delimiter), []) if cell.strip()]
            with suppress(ValueError):
                row = [_number(cell, "," if "," in cell else ".") for cell in cells]
                if len(row) == 8 and abs(math.hypot(*row[4:]) - 1) < 0.01:
                    # EuRoC's rows have nanoseconds and commas, and their w comes first.
                    is_euroc = row[0] > 1e17 and delimiter == ","
                    names = ["time" if row[0] > 1e11 else "time_s", *_TUM_POSE]
                    return (
                        None if is_euroc else CsvHeader(names, delimiter, number, "TUM trajectory")
                    )
                if len(row) > 1:
                    return None
    return None


def table_of(path: Path, text: str, header: CsvHeader) -> CsvTable:
    """Return the rows under a header, without blank lines, comments and repeated headers."""
    reader = _reader(islice(io.StringIO(text), header.line, None), header.delimiter)
    rows, lines = [], []
    try:
        for row in reader:
            cells = [cell.strip() for cell in row]
            if "".join(cells).strip("-") and not cells[0].startswith("#") and cells != header.names:
                rows.append(row)
                lines.append(header.line + reader.line_num)
    except csv.Error as error:
        raise SkyTwinError(
            f"{path}, line {header.line + reader.line_num}: {error}. Is a quotation mark left open?"
        ) from None
    cut_off = len(rows) > 1 and not text.endswith("\n") and any(rows[-2][len(rows[-1]) :])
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
            at = max(cell.rfind("."), cell.rfind(","))
            if at >= 0 and cell[at] not in seen and not _TIME_SIGN.search(cell):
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
    if mark == ".":
        with suppress(ValueError):
            return np.array(list(map(float, table.cells(column))))
    values = np.empty(len(table.rows))
    for row, cell in enumerate(table.cells(column)):
        try:
            values[row] = _number(cell, mark)
        except ValueError:
            raise table.cell_error(row, column, "is not a number. Correct or clear it.") from None
    return values


def _reader(lines: Iterable[str], delimiter: str) -> "Reader":
    if delimiter == " ":
        lines = (line.strip() for line in lines)
    return csv.reader(lines, delimiter=delimiter, skipinitialspace=True)


def _number(cell: str, mark: str) -> float:
    word = cell.lower().strip("\u200b\ufeff")
    return np.nan if word in MISSING else parse_number(_WORDS.get(word, word), mark)
