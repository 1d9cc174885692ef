"""numba's `njit` with our settings, typed so that kernels keep their signatures."""

import threading
from collections.abc import Callable
from functools import partial, update_wrapper
from typing import Any, TypeVar, cast

_Function = TypeVar("_Function", bound=Callable[..., Any])


def jit(**options: Any) -> Callable[[_Function], _Function]:
    """Return a decorator that compiles a function on first use, and caches it on disk.

    The function releases the GIL, so plain threads can share the work.
    """
    settings = {"cache": True, "nogil": True, "error_model": "numpy", **options}
    return cast(Callable[[_Function], _Function], partial(_Deferred, settings))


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
        return (self._dispatcher or self._made())(*arguments, **keywords)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        return getattr(self._made(), name)

    def _made(self) -> Any:
        import numba

        with self._lock:
            self._dispatcher = self._dispatcher or numba.njit(**self._settings)(self._function)
        return self._dispatcher
