"""The papers' results tables, for a terminal or as Markdown."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from rich.console import Console

from skytwin.cli.output.console import Page, column_widths
from skytwin.cli.output.paper_rows import (
    ROUTE_COLUMNS,
    SEARCH_COLUMNS,
    Rows,
    route_rows,
    search_rows,
)
from skytwin_core.utils.progress import printable
from skytwin_core.utils.text import count
from skytwin_replay.analysis.result import Result
from skytwin_replay.episode.scoring_config import ScoringConfig

Models = Mapping[str, Sequence[Result]]
"""Results by the name of what flew them."""

_DEFAULT_RULES = ScoringConfig()
_ROUTE_NOTE = (
    "Means over episodes, as the released scorer computes them. The paper's NTP column is this NSP."
)
_SEARCH_NOTE = (
    "In percent, but for DTS. Maps count equally in their family, and families equally; `pooled` "
    "is the mean over episodes. AerialDojo has released no scorer, so DTS and SPL follow UAV-ON, "
    "and these may not be comparable with its leaderboard."
)


@dataclass(frozen=True)
class PaperTable:
    paper: str
    """`huge-bench` or `aerialdojo`."""
    title: str
    header: list[str]
    sections: list[list[list[str]]]
    labels: int
    """How many columns hold words."""
    notes: list[str]


def print_paper_tables(
    models: Models,
    rules: ScoringConfig = _DEFAULT_RULES,
    skipped: int = 0,
    unflown: int = 0,
    console: Console | None = None,
) -> None:
    """Print HUGE-Bench's table if there are routes, and AerialDojo's if there are searches."""
    page = Page(console)
    for table in paper_tables(models, rules, skipped, unflown):
        page.say("")
        print_table(page, table)


def paper_tables(
    models: Models,
    rules: ScoringConfig = _DEFAULT_RULES,
    skipped: int = 0,
    unflown: int = 0,
    intervals: bool = False,
) -> list[PaperTable]:
    """Return the tables that fit. `skipped` and `unflown` count episodes with no result.

    With `intervals`, a mean is followed by its 95 % interval, in brackets.
    """
    tables = []
    if routes := _flights(models, searches=False):
        rows = {name: route_rows(results, intervals) for name, results in routes.items()}
        notes = [_ROUTE_NOTE, *_missing(routes, skipped, unflown)]
        title = "HUGE-Bench, official"
        tables.append(_table("huge-bench", title, list(ROUTE_COLUMNS), rows, notes))
    if searches := _flights(models, searches=True):
        ended = {name: [r for r in results if r.diagnosis] for name, results in searches.items()}
        rows = {
            name: search_rows(results, rules.goal_radius_m, intervals)
            for name, results in ended.items()
        }
        notes = [_SEARCH_NOTE, *_missing(searches, skipped, unflown)]
        tables.append(
            _table("aerialdojo", "AerialDojo, metrics", list(SEARCH_COLUMNS), rows, notes)
        )
    return tables


def print_table(page: Page, table: PaperTable) -> None:
    page.say(table.title, "bold")
    page.table(table.header, *table.sections, words=range(table.labels), folds=table.labels - 1)
    for note in table.notes:
        page.say(note, "yellow" if note.startswith("Not in") else "dim")


def markdown(table: PaperTable) -> str:
    rows = [table.header, *(row for section in table.sections for row in section)]
    rows = [[_escaped(cell) for cell in row] for row in rows]
    widths = [max(width, 3) for width in column_widths(rows)]
    ends = ("-" if n < table.labels else ":" for n in range(len(widths)))
    rows.insert(1, ["-" * (w - 1) + end for w, end in zip(widths, ends, strict=True)])

    def line(row: list[str]) -> str:
        sides = (str.ljust if n < table.labels else str.rjust for n in range(len(row)))
        cells = (side(cell, width) for side, cell, width in zip(sides, row, widths, strict=True))
        return f"| {' | '.join(cells)} |"

    notes = " ".join(table.notes).replace("*", r"\*")
    return "\n\n".join([f"**{_escaped(table.title)}**", "\n".join(map(line, rows)), notes])


def _escaped(text: str) -> str:
    return re.sub(r"[\\`*_|<>\[\]&~$]", r"\\\g<0>", printable(" ".join(text.splitlines())))


def _flights(models: Models, searches: bool) -> dict[str, list[Result]]:
    """Return each model's searches or routes.

    Recordings of a reference count only where there is nothing else, and dry runs never do.
    """
    chosen = {}
    for name, results in models.items():
        flown = [r for r in results if not r.is_reference] or results
        own = [r for r in flown if r.is_search == searches and (searches or r.task or r.official)]
        if own := [r for r in own if r.started or r.success is False or r.diagnosis is None]:
            chosen[name] = own if searches else list(map(_scored_if_ended, own))
    return chosen


def _scored_if_ended(result: Result) -> Result:
    return result if result.diagnosis else replace(result, official=None)


def _missing(models: Models, skipped: int, unflown: int) -> Iterator[str]:
    results = [result for own in models.values() for result in own]
    unfinished = sum(result.diagnosis is None for result in results)
    routes = [r for r in results if r.diagnosis and not (r.official or r.is_search)]
    unserved = sum(result.ending == "server_error" for result in routes)
    counts = {
        "did not finish": unfinished,
        "flew no step": len(routes) - unserved,
        "lost the policy's server": unserved,
        "crashed or could not be read": skipped,
        "had yet to fly": unflown,
    }
    if listed := [f"{count(n, 'episode')} that {why}" for why, n in counts.items() if n]:
        yield f"Not in these means: {', '.join(listed)}."


def _table(
    paper: str, title: str, scores: list[str], models: Mapping[str, Rows], notes: list[str]
) -> PaperTable:
    """Build a table. Several models stand beneath one another in each row, as in the papers."""
    several = len(models) > 1
    sections: dict[str, dict[str, list[list[str]]]] = {}
    for name, rows in models.items():
        for (section, label), cells in rows:
            row = [label, name, *cells] if several else [label, *cells]
            sections.setdefault(section, {}).setdefault(label, []).append(row)
    body = [[row for rows in section.values() for row in rows] for section in sections.values()]
    cells = [cell for section in body for row in section for cell in row[-len(scores) :]]
    return PaperTable(
        paper=paper,
        title=title if several else f"{title}: {next(iter(models))}",
        header=["", "Model", "n", *scores] if several else ["", "n", *scores],
        sections=body,
        labels=2 if several else 1,
        notes=[*notes, *_legend(cells)],
    )


def _legend(cells: Sequence[str]) -> Iterator[str]:
    if any(cell.startswith("*") for cell in cells):
        yield "*: over only the episodes for which it is known."
    if any(re.search(r"\d–\d", cell) for cell in cells):
        yield "a–b: the results do not settle it. Scoring with that --radius, and a mesh, may."
