"""Progress of slow work, on standard error."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)
log = logging.getLogger("skytwin")

underway: dict[str, float] = {}
"""The share that is done of each piece of work in this process, by label. The viewer shows it."""


@contextmanager
def progress(label: str, total: float, quiet: bool = False) -> Iterator[Callable[[float], None]]:
    """Yield a function that advances a bar. Away from a terminal, the label is only logged."""
    with _bar(label, total, quiet) as advance_bar:

        def advance(amount: float) -> None:
            underway[label] = underway.get(label, 0.0) + amount / (total or 1)
            advance_bar(amount)

        try:
            yield advance
        finally:
            underway.pop(label, None)


@contextmanager
def _bar(label: str, total: float, quiet: bool) -> Iterator[Callable[[float], None]]:
    if quiet or not console.is_terminal:
        if not quiet:
            log.info("%s…", label)
        yield lambda amount: None
        return
    name = TextColumn("{task.description}", markup=False)
    columns = name, BarColumn(), TaskProgressColumn(), TimeElapsedColumn()
    with Progress(*columns, console=console, transient=True) as bar:
        task = bar.add_task(label, total=total)
        yield lambda amount: bar.advance(task, amount)


def printable(text: str) -> str:
    """Return the text with spaces in place of control characters, which could drive a terminal."""
    return "".join(c if c.isprintable() or c == "\n" else " " for c in text)
