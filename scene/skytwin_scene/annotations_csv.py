"""Rows of `x y z label`, as HUGE-Bench writes them or as a spreadsheet saves them."""

import csv
import math
import re
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from skytwin_core.files.access import read_text
from skytwin_core.files.numbers import may_group_thousands, parse_number
from skytwin_core.geometry.bounds import require_in_range
from skytwin_core.utils.arrays import Vec3
from skytwin_core.utils.errors import SkyTwinError

_NO_POINT = re.compile(r'[\s,;"]*($|#)')
"""An empty row or a comment."""
_QUOTED_CELL = re.compile(r'(?<=[\t;,])"([^"]|"")*"(?=[\t;,]|$)', re.MULTILINE)
_UNIT = re.compile(r"\s*[(\[][^)\]]*[)\]]|_m\b")
_LABEL_HEADINGS = ("label", "name", "landmark")
_FAILED_FORMULA = re.compile(r'\s*"?#(N/A|(REF|VALUE|NUM|NULL|DIV/0)!|NAME\?)')


@dataclass(frozen=True)
class _Heading:
    """Where the columns are. The default is for a file that does not say."""

    xyz: tuple[int, ...] = (0, 1, 2)
    label: int | None = None
    count: int = 4


@dataclass(frozen=True)
class _Row:
    xyz: list[str]
    cells: list[str]
    separator: str


def read_points(path: Path) -> list[Vec3]:
    """Return the position in each row."""
    return _positions(path, _read_rows(path)[1])


def read_point_rows(path: Path) -> list[tuple[str, Vec3]]:
    """Return the label and the position in each row. Further columns are left out."""
    heading, rows = _read_rows(path)
    column = heading.label if heading.label is not None else max(heading.xyz) + 1
    # In a file of four columns, an empty cell before the label is only a second tab.
    is_wide = heading.count > 4 or any(sum(map(bool, row.cells)) > 4 for row in rows.values())
    is_table = len(rows) > 1 and len({len(row.cells) for row in rows.values()}) == 1
    labels = []
    for number, row in rows.items():
        cells = row.cells[column:] if is_wide else list(filter(None, row.cells[column:]))
        label = " ".join("".join(cells[:1]).split())
        if doubt := _doubt_about_label(label, row, heading, is_table):
            raise SkyTwinError(f"{path}, line {number}: {doubt}")
        labels.append(label)
    return list(zip(labels, _positions(path, rows), strict=True))


def _read_rows(path: Path) -> tuple[_Heading, dict[int, _Row]]:
    """Return the heading, and the rows by line number."""
    heading, rows = _Heading(), dict[int, _Row]()
    text = read_text(path, "annotation file")
    text = _QUOTED_CELL.sub(lambda cell: cell[0].replace("\n", " "), text)  # A cell of two lines.
    for number, line in enumerate(text.split("\n"), start=1):
        if row := None if line.lstrip().startswith("#") else _row(line, heading):
            rows[number] = row
        elif found := _heading(line):
            heading = heading if rows else found
        elif not _NO_POINT.match(line) or _FAILED_FORMULA.match(line):
            raise SkyTwinError(
                f"{path}, line {number}: expected `x y z label`, with three numbers first, "
                f"but found `{line.strip()[:60]}`."
            )
    return heading, rows


def _heading(line: str) -> _Heading | None:
    """Return the columns that a line names, if it is a heading and not some other comment."""
    text = _UNIT.sub("", line.lower().replace('"', "")).strip(" #")
    separator = next((each for each in "\t;," if each in text.strip()), None)
    names = [name.strip() for name in text.rstrip("\t;,").split(separator)]
    if not {*"xyz"} <= {*names}:
        return None
    label = next((names.index(name) for name in _LABEL_HEADINGS if name in names), None)
    xyz = tuple(map(names.index, "xyz"))
    is_comment = line.lstrip().startswith("#")
    is_prose = is_comment and (label is None or (not separator and max(label, *xyz) > 4))
    return _Heading() if is_prose else _Heading(xyz, label, len(names))


def _row(line: str, heading: _Heading) -> _Row | None:
    """Split by the first separator that gives three numbers."""
    for separator in "\t;, ":
        with suppress(csv.Error, IndexError, ValueError):
            cells = _cells(line if heading.xyz[0] else line.strip(), separator, heading)
            # With decimal commas too, `1,5,2,5,3,5` has more numbers than the file has columns.
            is_split = separator == "," and any(cells[heading.count :]) and _is_point(cells[1:])
            if _is_point(xyz := [cells[column] for column in heading.xyz]) and not is_split:
                return _Row(xyz, cells, separator)
    return None


def _cells(line: str, separator: str, heading: _Heading) -> list[str]:
    if separator == " ":
        *first, rest = line.split(maxsplit=max(heading.label or 0, max(heading.xyz) + 1))
        cells = [*first, *rest.split("\t")]
    else:
        cells = next(csv.reader([line], delimiter=separator, strict=True, skipinitialspace=True))
    return [cell.strip() for cell in cells]


def _doubt_about_label(label: str, row: _Row, heading: _Heading, is_table: bool) -> str:
    """Return why it is not clear where the label begins or ends, and how to mend that."""
    further = any(row.cells[heading.count :])
    has_later_column = heading.label is not None and heading.label + 1 < heading.count
    if (
        row.separator == " "
        and has_later_column
        and " " in label
        and len(row.cells) < heading.count
    ):
        return f"`{label}` may be the label, or several columns. Separate the columns with tabs."
    if further and heading.label is None and math.isfinite(_number(label)):
        return f"`{label}` may not be the label. Add a heading, such as `id x y z label`."
    if row.separator == "," and further and (heading.label or not is_table):
        return (
            f"the comma after `{label}` may be part of the label. Put the label in quotes, or "
            "name every column in a heading."
        )
    return ""


def _positions(path: Path, rows: dict[int, _Row]) -> list[Vec3]:
    _require_decimal_commas(path, {number: row.xyz for number, row in rows.items()})
    cells = (row.xyz for row in rows.values())
    points_m = [(_number(x), _number(y), _number(z)) for x, y, z in cells]
    require_in_range(path, points_m)
    return points_m


def _is_point(cells: list[str]) -> bool:
    return len(cells) >= 3 and all(math.isfinite(_number(cell.strip())) for cell in cells[:3])


def _number(cell: str) -> float:
    """Return the number in a cell, or NaN. A point or a comma always marks its decimals."""
    try:
        return math.nan if cell.endswith(",") else parse_number(cell.replace(",", "."), ".")
    except ValueError:
        return math.nan


def _require_decimal_commas(path: Path, table: dict[int, list[str]]) -> None:
    """`1,250` is read only in a file whose other numbers show that its commas are decimal."""
    with_comma = [(line, cell) for line, row in table.items() for cell in row if "," in cell]
    if with_comma and all(may_group_thousands(cell, ",") for _, cell in with_comma):
        line, cell = with_comma[0]
        raise SkyTwinError(
            f"{path}, line {line}: the comma in `{cell}` may mark decimals or thousands. "
            "Save the numbers with decimal points, and with nothing between thousands."
        )
