"""numba's `njit` with our settings, typed so that kernels keep their signatures."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

_Function = TypeVar("_Function", bound=Callable[..., Any])


def jit(**options: Any) -> Callable[[_Function], _Function]:
    """Return a decorator that compiles a function on first use, and caches it on disk.

    The function releases the GIL, so plain threads can share the work.
    """
    settings = {"cache": True, "nogil": True, "error_model": "numpy", **options}
    return cast(Callable[[_Function], _Function], numba.njit(**settings))
