"""Rows of `x y z label`, as HUGE-Bench writes them or as a spreadsheet saves them."""

import csv
import math
import re
from contextlib import suppress
from pathlib import Path

from skytwin_scene.arrays import Vec3
from skytwin_scene.coordinates import require_in_range
from skytwin_scene.errors import SkyTwinError
from skytwin_scene.files import read_text

_NO_POINT = re.compile(r'[\s,;"]*($|#|x[\s,;"]+y[\s,;"]+z\b)', re.IGNORECASE)
"""An empty row, a comment or a heading."""
_FAILED_FORMULA = re.compile(r'\s*"?#(N/A|(REF|VALUE|NUM|NULL|DIV/0)!|NAME\?)')
_COMMA_NUMBER = re.compile(r"[-+]?\d+,\d+([eE][-+]?\d+)?")
_SPACED_NUMBER = re.compile(r"[-+]?\d{1,3}(\s\d{3})+([.,]\d+)?")
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")


def read_point_rows(path: Path) -> list[tuple[str, Vec3]]:
    """The label and position of each."""
    table = {}
    for number, line in enumerate(read_text(path, "annotation file").split("\n"), start=1):
        if _NO_POINT.match(line) and not _FAILED_FORMULA.match(line):
            continue
        if not (cells := _cells(line.strip())):
            raise SkyTwinError(
                f"{path}, line {number}: expected `x y z label`, with three numbers first, "
                f"but found `{line.strip()[:60]}`."
            )
        table[number] = cells
    _require_decimal_commas(path, table)
    rows = [
        (" ".join("".join(label).split()), (_number(x), _number(y), _number(z)))
        for x, y, z, *label in table.values()
    ]
    require_in_range(path, [point_m for _, point_m in rows])
    return rows


def _cells(line: str) -> list[str]:
    """By the first separator that gives three numbers and at most a label. Empty if none does."""
    for delimiter in "\t;,":
        with suppress(csv.Error):
            row = next(csv.reader([line], delimiter=delimiter, strict=True, skipinitialspace=True))
            if _is_point(row) and not "".join(row[4:]).strip():
                return [cell.strip() for cell in row[:4]]
    return cells if _is_point(cells := line.split(maxsplit=3)) else []


def _is_point(cells: list[str]) -> bool:
    return len(cells) >= 3 and all(math.isfinite(_number(cell.strip())) for cell in cells[:3])


def _number(cell: str) -> float:
    if _SPACED_NUMBER.fullmatch(cell):
        cell = "".join(cell.split())
    try:
        return float(cell.replace(",", ".") if _COMMA_NUMBER.fullmatch(cell) else cell)
    except ValueError:
        return math.nan


def _require_decimal_commas(path: Path, table: dict[int, list[str]]) -> None:
    """`1,250` is read only in a file whose other numbers show that its commas are decimal."""
    with_comma = [(line, cell) for line, row in table.items() for cell in row[:3] if "," in cell]
    if with_comma and all(_THOUSANDS.fullmatch(cell) for _, cell in with_comma):
        line, cell = with_comma[0]
        raise SkyTwinError(
            f"{path}, line {line}: the comma in `{cell}` may mark decimals or thousands. "
            "Save the numbers with decimal points, and with nothing between thousands."
        )
