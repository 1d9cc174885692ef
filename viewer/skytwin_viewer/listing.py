"""Filtering, sorting and grouping the episode list."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

from skytwin_replay.result import Result
from skytwin_replay.summary import worst_first
from skytwin_viewer.library import Entry

PAGE_ROWS = 100


def outcome(result: Result) -> str:
    """The cause in plain words."""
    if result.diagnosis is None:
        return "unfinished"
    if result.is_reference:
        return "reference"
    if result.diagnosis.cause == "none":
        return "passed" if result.success else "no fault found"
    return result.diagnosis.cause.replace("_", " ")


def headline_score(result: Result) -> float | None:
    """Avg. TCR for a route, SPL for a search."""
    return result.metrics.get("avg_tcr", result.metrics.get("spl"))


def _score_band(entry: Entry) -> str:
    score = headline_score(entry.result)
    if score is None:
        return "no score"
    low = min(int(score * 4), 3) / 4
    return f"{low:.2f} to {low + 0.25:.2f}"


FACETS: dict[str, Callable[[Entry], str]] = {
    "cause": lambda entry: outcome(entry.result),
    "task": lambda entry: entry.result.task or "unknown task",
    "scene": lambda entry: entry.result.scene or "no scene",
    "score": _score_band,
    "run": lambda entry: entry.run_name,
}
"""What the list can be grouped and filtered by."""

SORTS: dict[str, Callable[[Entry], Any]] = {
    "worst first": lambda entry: worst_first(entry.result),
    "best first": lambda entry: tuple(-part for part in worst_first(entry.result)),
    "score": lambda entry: headline_score(entry.result) or 0.0,
    "cause": FACETS["cause"],
    "task": FACETS["task"],
    "scene": FACETS["scene"],
    "name": lambda entry: (entry.result.path, len(entry.result.name), entry.result.name),
}


@dataclass(frozen=True)
class Query:
    text: str = ""
    only: tuple[tuple[str, str], ...] = ()
    """Facets, each with the value that it must have."""
    group: str = "cause"
    sort: str = "worst first"
    rows: int = PAGE_ROWS
    """How many of each group are drawn."""


def arrange(entries: Iterable[Entry], query: Query) -> dict[str, list[Entry]]:
    """The matching entries in groups. Groups come in the order of their first entries."""
    words = query.text.casefold().split()
    matching = [
        entry
        for entry in entries
        if all(FACETS[facet](entry) == value for facet, value in query.only)
        and all(word in _searchable(entry) for word in words)
    ]
    group_of = FACETS.get(query.group, lambda entry: "")
    groups = defaultdict(list)
    for entry in sorted(matching, key=SORTS[query.sort]):
        groups[group_of(entry)].append(entry)
    return dict(groups)


def _searchable(entry: Entry) -> str:
    result = entry.result
    facets = (facet(entry) for facet in FACETS.values())
    return " ".join([result.name, result.instruction, result.split or "", *facets]).casefold()
