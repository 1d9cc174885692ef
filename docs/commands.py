"""Write docs/reference/commands.md from the command line's help: `python -m docs.commands`."""

import inspect
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Literal, get_args, get_origin

from typer.main import get_command

from skytwin.cli.main import app

PAGE = Path(__file__).parent / "reference" / "commands.md"
_OPENING = """\
# Commands

`python -m docs.commands` generates this page from the text that `skytwin COMMAND --help` prints.
Add `--debug` to any command to see the traceback of an error.

| Exit status | Meaning |
|---|---|
| 0 | The work was done, however badly the policy flew |
| 1 | A [gate](gates.md) failed, or only a part of the work was done. The output says why |
| 2 | Nothing could be done |"""
_LEAST_SHARED = 2
"""An option that this many commands have, with the same help, is described only once."""

Row = tuple[str, str]


def commands(command: Any = None, words: tuple[str, ...] = ()) -> dict[tuple[str, ...], Any]:
    """Return every command that does something, by the words that follow `skytwin`."""
    command = command or get_command(app)
    if not hasattr(command, "commands"):
        return {words: command}
    names = command.list_commands(None)
    parts = (commands(command.get_command(None, name), (*words, name)) for name in names)
    return {name: leaf for part in parts for name, leaf in part.items()}


def page() -> str:
    """Return the whole page as Markdown."""
    found = commands()
    counts = Counter(row for command in found.values() for row in _rows(command))
    shared = sorted(row for row, n in counts.items() if n >= _LEAST_SHARED and _is_option(row))
    blocks = [_OPENING]
    for words, command in found.items():
        blocks += _section(" ".join(words), command, shared)
    return "\n\n".join([*blocks, "## Shared options", _table(shared)]) + "\n"


def _section(name: str, command: Any, shared: list[Row]) -> Iterator[str]:
    yield f"## skytwin {name}"
    yield from (" ".join(paragraph.split()) for paragraph in command.help.split("\n\n"))
    rows = list(_rows(command))
    if own := [row for row in rows if row not in shared]:
        yield _table(own)
    if flags := [f"`{row[0].split()[0]}`" for row in rows if row in shared]:
        yield f"[Shared options](#shared-options): {', '.join(flags)}."


def _rows(command: Any) -> Iterator[Row]:
    """Yield how each argument and option is typed, and what it means."""
    declared = inspect.signature(command.callback).parameters
    for parameter in (each for each in command.params if not each.hidden):
        value = parameter.metavar or "|".join(_choices(declared[parameter.name].annotation))
        flags = [flag for flag in parameter.opts if flag.startswith("-")]
        meaning = " ".join((parameter.help or "").split())
        if parameter.required and flags:
            meaning += " Required."
        elif isinstance(parameter.default, str | int | float) and parameter.default is not False:
            meaning += f" Default: `{parameter.default}`."
        yield " ".join([*flags, value]).strip(), meaning


def _choices(annotation: Any) -> list[str]:
    if get_origin(annotation) is Literal:
        return list(get_args(annotation))
    return [choice for inner in get_args(annotation) for choice in _choices(inner)]


def _is_option(row: Row) -> bool:
    return row[0].startswith("-")


def _table(rows: list[Row]) -> str:
    cells = ([text.replace("|", r"\|") for text in row] for row in rows)
    lines = (f"| `{typed}` | {meaning} |" for typed, meaning in cells)
    return "\n".join(["| Argument or option | Meaning |", "|---|---|", *lines])


if __name__ == "__main__":
    PAGE.write_text(page(), "utf-8")
