"""Filtering, sorting and grouping the episode list."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from skytwin_core.utils.arrays import Bools, Floats, Ints, Vec3, vec3
from skytwin_core.utils.columns import Labels, Table
from skytwin_replay.analysis.result import Result
from skytwin_replay.analysis.result_table import ResultTable, Traits
from skytwin_viewer.model.catalog import CatalogSnapshot
from skytwin_viewer.model.entries import Entries, Entry

PAGE_ROWS = 100
MOST_FAILURES = 5000
_PAGES_AT_ONCE = 10
_BANDS = ("0.00 to 0.25", "0.25 to 0.50", "0.50 to 0.75", "0.75 to 1.00")


class Failure(NamedTuple):
    """An episode in which a cause began somewhere."""

    entry: Entry
    position_m: Vec3
    outcome: str
    collided: bool


Failures = tuple[Failure, ...]


class ListRow(NamedTuple):
    """What the list shows of an episode, for which its result need not be parsed."""

    entry: Entry
    path: str
    instruction: str
    target: str | None
    split: str | None
    traits: Traits
    score: float | None
    facets: dict[str, str]


def outcome(result: Result) -> str:
    """Return an episode's cause of failure, or its other outcome, in plain words."""
    return _outcome(Traits.of(result))


def _outcome(traits: Traits) -> str:
    if traits.cause is None:
        return "unfinished"
    if traits.is_reference:
        return "reference"
    if traits.cause == "none":
        return "passed" if traits.success else "no fault found"
    if traits.cause == "unknown" and traits.is_undecided:
        return "not known"
    return cause_in_words(traits.cause)


def cause_in_words(cause: str) -> str:
    """Return a cause's name for a page, where "unknown" is kept for what was not measured."""
    return "unexplained" if cause == "unknown" else cause.replace("_", " ")


def _headline_scores(results: ResultTable) -> Floats:
    """Return the Avg. TCR of each route, and the SPL of each search."""
    is_route = results.traits.where(lambda each: "avg_tcr" in each.metrics)
    return np.where(is_route, results.score("avg_tcr"), results.score("spl"))


def _score_bands(entries: Entries) -> Labels[str]:
    bands = np.nan_to_num(np.clip(_headline_scores(entries.table) * 4, 0, 3), nan=len(_BANDS))
    return Labels([*_BANDS, "no score"], bands.astype(np.int32))


FACETS: dict[str, Callable[[Entries], Labels[str]]] = {
    "cause": lambda entries: entries.table.traits.map(_outcome),
    "task": lambda entries: entries.table.traits.map(lambda each: each.task or "unknown task"),
    "scene": lambda entries: entries.table.scene.map(lambda scene: scene or "no scene"),
    "split": lambda entries: entries.table.split.map(lambda split: split or "no split"),
    "score": _score_bands,
    "run": lambda entries: entries.run_names,
}
"""What the list can be grouped and filtered by."""


def _by_facet(facet: str) -> Callable[[Entries], Ints]:
    def order(entries: Entries) -> Ints:
        rows = FACETS[facet](entries).rows()
        return np.concatenate([np.zeros(0, int), *(rows[value] for value in sorted(rows))])

    return order


def _by_name(entries: Entries) -> Ints:
    paths, names = entries.table.path, entries.table.name
    keys = list(zip(paths, map(len, names), names, strict=True))
    return np.array(sorted(range(len(keys)), key=keys.__getitem__), int)


SORTS: dict[str, Callable[[Entries], Ints]] = {
    "worst first": lambda entries: np.lexsort(entries.table.severity()),
    "best first": lambda entries: np.lexsort(np.negative(entries.table.severity())),
    "score": lambda entries: np.lexsort([np.nan_to_num(_headline_scores(entries.table))]),
    **{facet: _by_facet(facet) for facet in ("cause", "task", "scene")},
    "name": _by_name,
}
"""Each gives the entries' rows in its order."""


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

    def __init__(self, index: "QueryIndex", groups: dict[str, Ints]) -> None:
        self._index, self._entries = index, index.entries
        self.groups = groups
        """The entries' rows, by group."""
        self._rows = np.concatenate([np.zeros(0, int), *groups.values()])
        self._failures: dict[str | None, Failures] = {}

    @cached_property
    def entries(self) -> Sequence[Entry]:
        return Table[Entry].lazy(len(self._entries), self._entries.at, {}).only(self._rows)

    def place_of(self, id: str) -> int | None:
        """Return where an entry comes in `entries`, if it is listed."""
        return next(map(int, np.flatnonzero(self._rows == self._entries.row_of(id))), None)

    def page(self, rows: int) -> dict[str, list[ListRow]]:
        """Return the rows to draw, by group.

        The more groups there are, the fewer rows each gets.
        """
        names = list(islice(self.groups, rows))
        each = min(rows, _PAGES_AT_ONCE * rows // max(len(names), 1))
        return {name: self._index.list_rows(self.groups[name][:each]) for name in names}

    def failures_in(self, scene: str | None) -> Failures:
        """Return where the cause of each failure began. Of very many, an even sample."""
        if scene not in self._failures:
            table = self._entries.table
            is_placed = ~np.isnan(table.position_m).any(axis=1)
            rows = self._rows[(is_placed & table.scene.where(lambda at: at == scene))[self._rows]]
            collided, outcomes = table.score("collision") > 0, self._index.facets["cause"]
            self._failures[scene] = tuple(
                Failure(self._entries.at(n), vec3(table.position_m[n]), outcomes.at(n), collided[n])
                for n in rows[:: len(rows) // MOST_FAILURES + 1]
            )
        return self._failures[scene]


class QueryIndex:
    """A snapshot's facets and orders, so that a query is quick however many episodes there are."""

    def __init__(self, entries: Entries) -> None:
        self.entries = entries
        self.facets = {name: facet(entries) for name, facet in FACETS.items()}
        self.counts = {name: values.counts() for name, values in self.facets.items()}
        self._orders: dict[str, Ints] = {}

    def arrange(self, query: Query) -> Listing:
        if query.sort not in self._orders:
            self._orders[query.sort] = SORTS[query.sort](self.entries)
        order = self._orders[query.sort]
        rows = order[self._matches(query)[order]]
        if query.group not in FACETS:
            return Listing(self, {"": rows} if len(rows) else {})
        groups = self.facets[query.group][rows].rows()
        return Listing(self, {name: rows[own] for name, own in groups.items()})

    def list_rows(self, rows: Ints) -> list[ListRow]:
        table = self.entries.table.only(rows)
        scores = [None if math.isnan(each) else each for each in _headline_scores(table).tolist()]
        facets = [{name: values.at(row) for name, values in self.facets.items()} for row in rows]
        columns = table.path, table.instruction, table.target, table.split, table.traits
        return list(map(ListRow, map(self.entries.at, rows), *columns, scores, facets))

    def _matches(self, query: Query) -> Bools:
        matches = np.ones(len(self.entries), bool)
        for facet, wanted in query.only:
            matches &= self.facets[facet].where(wanted.__eq__)
        for word in query.text.casefold().split():
            matches &= self._mentions(word)
        return matches

    def _mentions(self, word: str) -> Bools:
        table = self.entries.table
        found = np.array([word in name.casefold() for name in table.name], bool)
        columns: list[Labels[Any]] = [table.instruction, table.target, *self.facets.values()]
        for texts in columns:
            found |= texts.where(lambda text: text and word in text.casefold())
        return found


_QUERY_INDEXES: WeakKeyDictionary[CatalogSnapshot, QueryIndex] = WeakKeyDictionary()


def query_index_of(snapshot: CatalogSnapshot) -> QueryIndex:
    """Return a snapshot's index, which all browsers share."""
    found = _QUERY_INDEXES.get(snapshot)
    return found or _QUERY_INDEXES.setdefault(snapshot, QueryIndex(snapshot.entries))
