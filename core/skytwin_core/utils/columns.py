"""Sequences of very many items, held as columns. An item is made only when it is asked for."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, compress, count
from typing import Any, Generic, TypeVar, overload

import numpy as np
from numpy.typing import NDArray
from typing_extensions import Self

from skytwin_core.utils.arrays import Bools, Floats, Ints

_T = TypeVar("_T")
_H = TypeVar("_H", bound=Hashable)
_K = TypeVar("_K", bound=Hashable)

Objects = NDArray[np.object_]
Rows = Ints | Bools | slice


def objects(items: Iterable[object]) -> Objects:
    return np.fromiter(items, object)


def hashes(texts: Iterable[str]) -> Ints:
    """Return 64 bits for each text, which tell them apart within this process."""
    return np.fromiter(map(hash, texts), np.int64)


def has_repeats(numbers: Ints) -> bool:
    ranked = np.sort(numbers)
    return bool((ranked[1:] == ranked[:-1]).any())


@dataclass(frozen=True, eq=False)
class Labels(Generic[_H]):
    """A column whose values repeat. A function of it is called once for each distinct value."""

    values: Sequence[_H]
    """Each once. In a selection of rows, some may not occur."""
    codes: Ints
    """Each row's place among the values."""

    @staticmethod
    def of(items: Iterable[_K]) -> "Labels[_K]":
        places: dict[_K, int] = defaultdict(count().__next__)
        codes = np.fromiter(map(places.__getitem__, items), np.int32)
        return Labels(list(places), codes)

    @staticmethod
    def repeating(value: _K, rows: int) -> "Labels[_K]":
        return Labels([value], np.zeros(rows, np.int32))

    @staticmethod
    def joined(parts: "Sequence[Labels[_K]]") -> "Labels[_K]":
        merged = Labels.of(chain.from_iterable(part.values for part in parts))
        codes = np.split(merged.codes, np.cumsum([len(part.values) for part in parts]))
        own = [new[part.codes] for new, part in zip(codes, parts, strict=False)]
        return Labels(merged.values, np.concatenate([merged.codes[:0], *own]))

    def __getitem__(self, rows: Rows) -> "Labels[_H]":
        return Labels(self.values, self.codes[rows])

    def __iter__(self) -> Iterator[_H]:
        return map(self.values.__getitem__, self.codes.tolist())

    def at(self, row: int) -> _H:
        return self.values[int(self.codes[row])]

    def pruned(self) -> "Labels[_H]":
        """Return the same column without the values that do not occur."""
        occurs = np.bincount(self.codes, minlength=len(self.values)) > 0
        return Labels(
            list(compress(self.values, occurs)), (occurs.cumsum(dtype=np.int32) - 1)[self.codes]
        )

    def map(self, function: Callable[[_H], _K]) -> "Labels[_K]":
        return Labels.of(map(function, self.values))[self.codes]

    def where(self, holds: Callable[[_H], object]) -> Bools:
        """Return whether something holds for each row's value."""
        return np.array([bool(holds(value)) for value in self.values], bool)[self.codes]

    def numbers(self, number: Callable[[_H], float | None]) -> Floats:
        """Return a number for each row's value, with NaN for None."""
        return np.array(list(map(number, self.values)), np.float64)[self.codes]

    def paired(self, other: "Labels[_K]") -> "Labels[tuple[_H, _K]]":
        width = len(other.values)
        both = self.codes.astype(np.int64) * width + other.codes
        found, codes = np.unique(both, return_inverse=True)
        pairs = [(self.values[n // width], other.values[n % width]) for n in found.tolist()]
        return Labels(pairs, codes)

    def counts(self) -> Counter[_H]:
        """Return how many rows have each value, in the order in which the values first occur."""
        sizes = np.bincount(self.codes).tolist()
        return Counter({self.values[code]: sizes[code] for code in self._occurring()})

    def rows(self) -> dict[_H, Ints]:
        """Return the rows that have each value, in the order in which the values first occur."""
        order, ends = np.argsort(self.codes, kind="stable"), [0, *np.bincount(self.codes).cumsum()]
        return {self.values[n]: order[ends[n] : ends[n + 1]] for n in self._occurring()}

    def _occurring(self) -> list[int]:
        firsts = np.full(len(self.values), total := len(self.codes))
        np.minimum.at(firsts, self.codes, np.arange(total))
        codes: list[int] = self.codes[np.sort(firsts[firsts < total])].tolist()
        return codes


class Column(Generic[_T]):
    """Declares a column of a `Table`. Its rows are selected when it is first used."""

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, table: "Table[Any]", owner: type) -> _T:
        column: _T = vars(table).setdefault(self._name, table.column(self._name))
        return column


class Table(Sequence[_T]):
    """A sequence with columns that tell of its items. Selecting rows copies no column.

    A column is an array or `Labels`, or else a cached function that returns one.
    """

    _items = Column[Objects]()
    """Each row's item, or else the function that makes it from the row's place."""
    _places = Column[Ints]()

    def __init__(self, columns: dict[str, Any], rows: Ints | None = None) -> None:
        self._columns, self._rows = columns, rows

    @classmethod
    def holding(cls, items: Iterable[_T], columns: dict[str, Any]) -> Self:
        held = objects(items)
        return cls(columns | {"_items": held, "_places": np.zeros(len(held), np.int32)})

    @classmethod
    def lazy(cls, rows: int, item_at: Callable[[int], _T], columns: dict[str, Any]) -> Self:
        makers = np.full(rows, item_at, object)
        return cls(columns | {"_items": makers, "_places": np.arange(rows, dtype=np.int32)})

    @classmethod
    def joined(cls, tables: Sequence[Self]) -> Self:
        """Return one or more tables as one. Where one lacks a column of numbers, those are NaN."""
        tables = list(filter(None, tables)) or tables[:1]
        if len(tables) == 1:
            return tables[0]
        columns: dict[str, Any] = {}
        for name in dict.fromkeys(name for table in tables for name in table._columns):
            parts = [table.column(name) for table in tables]
            join = Labels.joined if isinstance(parts[0], Labels) else np.concatenate
            columns[name] = join(parts)
        return cls(columns)

    def column(self, name: str) -> Any:
        """Return a column by its name. One that the table lacks is all NaN."""
        if name not in self._columns:
            return np.full(len(self), np.nan)
        whole = stored() if callable(stored := self._columns[name]) else stored
        return whole[slice(None) if self._rows is None else self._rows]

    def columns(self) -> dict[str, Any]:
        if self._rows is None:
            return dict(self._columns)
        return {name: self.column(name) for name in self._columns}

    def only(self, rows: Rows | Sequence[int]) -> Self:
        """Return some of the rows: by their numbers, by a mask or by a slice."""
        if isinstance(rows, np.ndarray) and rows.dtype == bool and rows.all():
            return self
        own = np.arange(len(self)) if self._rows is None else self._rows
        return type(self)(self._columns, own[list(rows) if isinstance(rows, Sequence) else rows])

    def is_surely(self, other: Self) -> bool:
        """Return whether two tables are known to be equal without making any item."""
        is_aligned = np.array_equal(self._places, other._places)
        return is_aligned and self._items.tolist() == other._items.tolist()

    def __len__(self) -> int:
        return len(self._columns["_items"] if self._rows is None else self._rows)

    @overload
    def __getitem__(self, row: int) -> _T: ...
    @overload
    def __getitem__(self, row: slice) -> Self: ...
    def __getitem__(self, row: int | slice) -> Any:
        if isinstance(row, slice):
            return self.only(row)
        return _made(self._items[row], int(self._places[row]))

    def __iter__(self) -> Iterator[_T]:
        return map(_made, self._items, self._places.tolist())

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Sequence) and len(self) == len(other) and list(self) == list(other)

    __hash__ = None  # type: ignore[assignment]


def _made(item: Any, place: int) -> Any:
    return item(place) if callable(item) else item
