"""A list whose items are made when it is first used, for an observation that must hold a list."""

from collections.abc import Callable, Iterable
from typing import Any

_USES = (
    *("__add__", "__contains__", "__delitem__", "__eq__", "__getitem__", "__iadd__", "__imul__"),
    *("__iter__", "__len__", "__mul__", "__ne__", "__repr__", "__reversed__", "__rmul__"),
    *("__setitem__", "append", "clear", "copy", "count", "extend", "index", "insert", "pop"),
    *("remove", "reverse", "sort"),
)


class DeferredList(list[Any]):
    """Each of a list's methods fills it first. A copy or a pickle of it is a plain list."""

    def __init__(self, make: Callable[[], Iterable[Any]]) -> None:
        self._make = make

    def __radd__(self, before: list[Any]) -> list[Any]:
        return [*before, *self]

    def __reduce_ex__(self, protocol: object) -> tuple[Any, ...]:
        return list, (self.copy(),)

    def fill(self) -> None:
        list.extend(self, self._make())
        self._make = tuple


def _after_filling(name: str) -> Callable[..., Any]:
    def method(*arguments: Any, **keywords: Any) -> Any:
        for each in arguments:
            if isinstance(each, DeferredList):
                each.fill()
        return getattr(list, name)(*arguments, **keywords)

    return method


for _name in _USES:
    setattr(DeferredList, _name, _after_filling(_name))
