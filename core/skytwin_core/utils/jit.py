"""numba's `njit` with our settings, typed so that kernels keep their signatures."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial, update_wrapper
from typing import Any, TypeVar, cast

from skytwin_core.utils.system import collection_paused

_Function = TypeVar("_Function", bound=Callable[..., Any])
_SETTINGS = {"cache": True, "nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
_interpreted: tuple[str, ...] = ()


def jit(**options: Any) -> Callable[[_Function], _Function]:
    """Return a decorator that compiles a function on first use, and caches it on disk.

    The function releases the GIL, so plain threads can share the work.
    """
    return cast(Callable[[_Function], _Function], partial(_Deferred, _SETTINGS | options))


@contextmanager
def interpreted(*packages: str) -> Iterator[None]:
    """Run the kernels of these packages as plain Python, in every thread.

    That is about a hundred times slower, and for one short flight still sooner than compiling them.
    """
    global _interpreted
    before, _interpreted = _interpreted, packages
    try:
        yield
    finally:
        _interpreted = before


class _Deferred:
    """Stands for numba's dispatcher of a function, so that numba is imported only if one is used.

    When one kernel calls another, numba reads the dispatcher's attributes through this.
    """

    def __init__(self, settings: dict[str, Any], function: Callable[..., Any]) -> None:
        update_wrapper(self, function)
        self._settings, self._function = settings, function
        self._dispatcher: Any = None
        self._lock = threading.Lock()

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        if _interpreted and self.__module__.startswith(_interpreted):
            return self._function(*arguments, **keywords)
        if self._dispatcher:
            return self._dispatcher(*arguments, **keywords)
        with collection_paused():  # The collector would take a seventh of the time of compiling.
            return self._made()(*arguments, **keywords)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        return getattr(self._made(), name)

    def _made(self) -> Any:
        import numba

        with self._lock:
            self._dispatcher = self._dispatcher or numba.njit(**self._settings)(self._function)
        return self._dispatcher
