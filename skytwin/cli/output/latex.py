"""A results table as LaTeX. It shrinks to the line's width if it must."""

import re

from skytwin.cli.output.paper_tables import PaperTable
from skytwin_core.utils.progress import printable

_SPELLINGS = str.maketrans(
    {
        **{char: f"\\{char}" for char in "&%$#_{}"},
        # After the \\ that ends a row, a bare [ or * would be taken for its argument.
        **{char: f"{{{char}}}" for char in "[]*"},
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "–": "--",
        "·": r"\quad{}",
        "↑": r"$\uparrow$",
        "↓": r"$\downarrow$",
    }
)
_INTERVALS = "In brackets: the 95 % interval, in which repeated flights of a task count as one."


def latex(table: PaperTable) -> str:
    """Return a `table` environment, with each interval in small type beneath its mean."""
    columns = "l" * table.labels + "c" * (len(table.header) - table.labels)
    lines = [r"\toprule", _line([_escaped(cell) for cell in table.header])]
    for section in table.sections:
        lines.append(r"\midrule")
        lines += [line for row in section for line in _lines(row, table.labels)]
    caption = _escaped(" ".join([f"{table.title}.", *table.notes, _INTERVALS]))
    return "\n".join(
        [
            r"% Needs \usepackage{booktabs,graphicx}.",
            r"\begin{table}",
            r"\centering\small\setlength{\tabcolsep}{3pt}",
            rf"\caption{{{caption}}}",
            r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
            rf"\begin{{tabular}}{{{columns}}}",
            *lines,
            r"\bottomrule",
            r"\end{tabular}}",
            r"\end{table}",
        ]
    )


def _lines(row: list[str], labels: int) -> list[str]:
    """Return a row's line of means and, close beneath it, a line of any intervals."""
    scores = [cell.partition(" [") for cell in row[labels:]]
    means = _line([_escaped(cell) for cell in (*row[:labels], *(mean for mean, *_ in scores))])
    intervals = [rf"{{\scriptsize [{rest}}}" if rest else "" for *_, rest in scores]
    if not any(intervals):
        return [means]
    return [f"{means}[-3pt]", f"{_line([''] * labels + intervals)}[2pt]"]


def _line(cells: list[str]) -> str:
    return " & ".join(cells) + r" \\"


def _escaped(text: str) -> str:
    """Return text that prints as itself. Hyphens are kept apart, or two would make a dash."""
    return re.sub("-(?=-)", "\0", printable(" ".join(text.splitlines()))).translate(
        _SPELLINGS | {0: "-{}"}
    )
