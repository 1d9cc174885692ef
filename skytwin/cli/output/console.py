"""Headings, sentences and tables on standard output, in one style."""

import re
from collections.abc import Collection, Mapping, Sequence
from textwrap import TextWrapper

from rich import box
from rich.cells import cell_len
from rich.console import Console
from rich.table import Table
from rich.text import Text

from skytwin_core.utils.arrays import rounded
from skytwin_core.utils.progress import printable
from skytwin_replay.analysis.metrics.registry import metric_named

Row = Sequence[str | Text]

MARKS = {True: Text("✓", "green"), False: Text("✕", "red"), None: Text("?", "yellow")}
NOT_KNOWN = "–"
MOST_ROWS = 20
GAP = 2

_NARROWEST = 10
_WIDE = 110
_MOST_CAUSES = 3
_BEFORE_A_UNIT = re.compile(r"(?<=\d) (?=(m|s|m/s|%)(\W|$))")
_IN_ASCII = str.maketrans("✓✕×–→…↑↓·", "+xx->.^v-")


class Page:
    """Prints to the terminal. Strings are never parsed as markup, and lose control characters."""

    def __init__(self, console: Console | None = None, whole_lines: bool = False) -> None:
        """Start a page.

        With `whole_lines`, no path is broken, and only a terminal wraps sentences.
        """
        self._console = console or Console()
        self._whole_lines = whole_lines
        self._started = False
        self._footnotes: set[str] = set()

    @property
    def width(self) -> int:
        return self._console.width

    @property
    def is_wide(self) -> bool:
        """Return whether the page has room for more than the main scores."""
        return self.width >= _WIDE

    def heading(self, text: str) -> None:
        if self._started:
            self._console.line()
        self._started = True
        self.say(text, "bold")

    def say(self, text: str, style: str = "", hang: int = 0, indent: int = 0) -> None:
        """Print a sentence, indented by `indent`. Where it wraps, it hangs by `hang` more."""
        text = " " * indent + self._text(text).plain
        if self._console.is_terminal or not self._whole_lines:
            wrapper = TextWrapper(self.width, "", " " * (indent + hang), break_on_hyphens=False)
            wrapper.break_long_words = not self._whole_lines
            text = wrapper.fill(_BEFORE_A_UNIT.sub("\0", text)).replace("\0", " ")
        self._console.print(Text(text, style), soft_wrap=True)

    def footnote(self, text: str) -> None:
        """Print a footnote, unless this page has printed it already."""
        if text not in self._footnotes:
            self._footnotes.add(text)
            self.say(text, "dim")

    def verbatim(self, text: str, style: str = "") -> None:
        """Print text unwrapped, so that it can be copied: a path, a command or Markdown."""
        for line in text.split("\n"):
            self._console.print(self._text(line), style=style, soft_wrap=True)

    def table(
        self, header: Row, *sections: Sequence[Row], words: Collection[int] = (0,), folds: int = 0
    ) -> None:
        """Print a table.

        The columns in `words` align left. On a narrow page, column `folds` wraps.
        """
        widths = column_widths([header, *(row for rows in sections for row in rows)])
        excess = sum(widths) + GAP * (len(widths) - 1) - self.width
        tight = 0 < excess < len(widths)
        if excess >= len(widths):
            widths[folds] = max(widths[folds] - excess, min(widths[folds], _NARROWEST))
        padding = (0, 0 if tight else 1, 0, 0)
        table = Table(box=box.HORIZONTALS, show_edge=False, pad_edge=False, padding=padding)
        for column, name in enumerate(header):
            table.add_column(
                self._text(name),
                justify="left" if column in words else "right",
                overflow="fold",
                max_width=widths[column],
            )
        for rows in filter(None, sections):
            for row in rows:
                table.add_row(*map(self._text, row))
            table.add_section()
        for segments in self._console.render_lines(table, pad=False):
            line = Text.assemble(*((part.text, part.style or "") for part in segments))
            line.rstrip()
            self._console.print(line, soft_wrap=True)

    def more(self, total: int) -> None:
        """Say how many of `total` rows a table left out, if it has more than `MOST_ROWS`."""
        if total > MOST_ROWS:
            self.say(f"… and {total - MOST_ROWS:,} more, which --json lists.", "dim")

    def _text(self, cell: str | Text) -> Text:
        plain = printable(" ".join(str(cell).splitlines()))
        if self._console.options.ascii_only:
            plain = plain.translate(_IN_ASCII).encode("ascii", "replace").decode()
        return Text(plain, cell.style if isinstance(cell, Text) else "")


def column_widths(rows: Sequence[Row]) -> list[int]:
    return [max(cell_len(str(cell)) for cell in column) for column in zip(*rows, strict=True)]


def task_label(task: str | None, split: str | None) -> str:
    """Return a task's name with its split. Benchmarks number their episodes anew in each."""
    return " ".join(filter(None, (task, split))) or NOT_KNOWN


def cause_label(cause: str, layer: str | None) -> str:
    """Return a cause's name, with the layer at fault unless that is the policy, as is usual."""
    return cause if layer in (None, "policy") else f"{cause} ({layer})"


def commonest(causes: Mapping[str, int]) -> str:
    return ", ".join([f"{cause}×{n:,}" for cause, n in causes.items()][:_MOST_CAUSES])


def number(score: str, value: float | None, sign: str = "") -> str:
    if value is None:
        return NOT_KNOWN
    digits = 2 if metric_named(score).unit else 3
    return f"{rounded(value, digits):{sign}.{digits}f}"
