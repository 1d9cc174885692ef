"""Filtering, sorting and grouping the episode list."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from skytwin_core.utils.arrays import Bools, Ints, Vec3
from skytwin_replay.analysis.result import Result
from skytwin_replay.runs.summary import is_undecided, worst_first
from skytwin_viewer.model.catalog import CatalogSnapshot, Entry

PAGE_ROWS = 100
MOST_FAILURES = 5000
_PAGES_AT_ONCE = 10
_BANDS = ("0.00 to 0.25", "0.25 to 0.50", "0.50 to 0.75", "0.75 to 1.00")

Failures = tuple[tuple[Entry, Vec3], ...]


def outcome(result: Result) -> str:
    """Return an episode's cause of failure, or its other outcome, in plain words."""
    if result.diagnosis is None:
        return "unfinished"
    if result.is_reference:
        return "reference"
    if result.diagnosis.cause == "none":
        return "passed" if result.success else "no fault found"
    if result.diagnosis.cause == "unknown" and is_undecided(result):
        return "not known"
    return cause_in_words(result.diagnosis.cause)


def cause_in_words(cause: str) -> str:
    """Return a cause's name for a page, where "unknown" is kept for what was not measured."""
    return "unexplained" if cause == "unknown" else cause.replace("_", " ")


def headline_score(result: Result) -> float | None:
    """Return the Avg. TCR of a route, or the SPL of a search."""
    return result.metrics.get("avg_tcr", result.metrics.get("spl"))


def _score_band(entry: Entry) -> str:
    score = headline_score(entry.result)
    return "no score" if score is None else _BANDS[min(int(score * 4), 3)]


FACETS: dict[str, Callable[[Entry], str]] = {
    "cause": lambda entry: outcome(entry.result),
    "task": lambda entry: entry.result.task or "unknown task",
    "scene": lambda entry: entry.result.scene or "no scene",
    "split": lambda entry: entry.result.split or "no split",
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
    """How a user has asked for the list to be searched, filtered, grouped and sorted."""

    text: str = ""
    only: tuple[tuple[str, str], ...] = ()
    """Facets, each with the value that it must have."""
    group: str = "cause"
    sort: str = "worst first"
    rows: int = PAGE_ROWS
    """The most groups that are drawn, and the most rows of each."""

    def after(self, action: str, value: str) -> "Query":
        """Return the query after a search, or a choice in one of the list's menus."""
        facet, _, wanted = value.partition(":")
        match action:
            case "search":
                return replace(self, text=value)
            case "only" if facet in FACETS:
                only = dict(self.only) | {facet: wanted}
                return replace(self, only=tuple(pair for pair in only.items() if pair[1]))
            case "group" if value in ("", *FACETS):
                return replace(self, group=value)
            case "sort" if value in SORTS:
                return replace(self, sort=value)
        return self


class Listing:
    """The entries that match a query, in groups. Those come in the order of their first entries."""

    def __init__(self, groups: dict[str, list[Entry]]) -> None:
        self.groups = groups
        self._failures: dict[str | None, Failures] = {}

    @cached_property
    def entries(self) -> list[Entry]:
        return [entry for group in self.groups.values() for entry in group]

    def page(self, rows: int) -> dict[str, list[Entry]]:
        """Return the entries to draw, by group.

        The more groups there are, the fewer rows each gets.
        """
        names = list(islice(self.groups, rows))
        each = min(rows, _PAGES_AT_ONCE * rows // max(len(names), 1))
        return {name: self.groups[name][:each] for name in names}

    def failures_in(self, scene: str | None) -> Failures:
        """Return where the cause of each failure began. Of very many, an even sample."""
        if scene not in self._failures:
            found = [
                (entry, result.diagnosis.position_m)
                for entry in self.entries
                if (result := entry.result).scene == scene
                and result.diagnosis
                and result.diagnosis.position_m
            ]
            self._failures[scene] = tuple(found[:: len(found) // MOST_FAILURES + 1])
        return self._failures[scene]


class QueryIndex:
    """A snapshot as columns, so that a query is quick however many episodes there are."""

    def __init__(self, snapshot: CatalogSnapshot) -> None:
        self._entries = np.fromiter(snapshot.entries.values(), object)
        self._orders: dict[str, Ints] = {}
        self._codes: dict[str, Ints] = {}
        """For each facet, every entry's place among that facet's `counts`."""
        self.counts: dict[str, Counter[str]] = {}
        for name, facet in FACETS.items():
            values = list(map(facet, snapshot.entries.values()))
            self.counts[name] = Counter(values)
            places = {value: place for place, value in enumerate(self.counts[name])}
            self._codes[name] = np.array([places[value] for value in values], np.int64)

    def arrange(self, query: Query) -> Listing:
        order = self._order(query.sort)
        rows = order[self._matches(query)[order]]
        if query.group not in FACETS:
            return Listing({"": self._entries[rows].tolist()} if len(rows) else {})
        codes = self._codes[query.group][rows]
        found, firsts, sizes = np.unique(codes, return_index=True, return_counts=True)
        groups = np.split(self._entries[rows[np.argsort(codes, kind="stable")]], sizes.cumsum())
        names = list(self.counts[query.group])
        return Listing({names[found[n]]: groups[n].tolist() for n in np.argsort(firsts)})

    def _order(self, sort: str) -> Ints:
        if sort not in self._orders:
            keys = list(map(SORTS[sort], self._entries))
            self._orders[sort] = np.array(sorted(range(len(keys)), key=keys.__getitem__), np.int64)
        return self._orders[sort]

    def _matches(self, query: Query) -> Bools:
        matches = np.ones(len(self._entries), bool)
        for facet, wanted in query.only:
            matches &= self._facet_is(facet, wanted.__eq__)
        for word in query.text.casefold().split():
            matches &= self._mentions(word)
        return matches

    def _mentions(self, word: str) -> Bools:
        found = np.array([word in text for text in self._texts], bool)
        for facet in FACETS:
            found |= self._facet_is(facet, lambda value: word in value.casefold())
        return found

    def _facet_is(self, facet: str, wanted: Callable[[str], bool]) -> Bools:
        return np.array(list(map(wanted, self.counts[facet])), bool)[self._codes[facet]]

    @cached_property
    def _texts(self) -> list[str]:
        results = (entry.result for entry in self._entries)
        return [f"{r.name} {r.instruction} {r.target or ''}".casefold() for r in results]


_QUERY_INDEXES: WeakKeyDictionary[CatalogSnapshot, QueryIndex] = WeakKeyDictionary()


def query_index_of(snapshot: CatalogSnapshot) -> QueryIndex:
    """Return a snapshot's index, which all browsers share."""
    return _QUERY_INDEXES.get(snapshot) or _QUERY_INDEXES.setdefault(snapshot, QueryIndex(snapshot))
