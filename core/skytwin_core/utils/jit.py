"""numba's `njit` with our settings, typed so that kernels keep their signatures."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

_Function = TypeVar("_Function", bound=Callable[..., Any])


def jit(**options: Any) -> Callable[[_Function], _Function]:
    """Compile on first use, cache on disk and release the GIL, so plain threads share the work."""
    settings = {"cache": True, "nogil": True, "error_model": "numpy", **options}
    return cast(Callable[[_Function], _Function], numba.njit(**settings))
