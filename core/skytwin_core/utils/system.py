"""What this computer has to offer: its memory and its cores."""

import ctypes
import gc
import math
import os
from collections.abc import Iterator
from contextlib import contextmanager

_LAPTOP_BYTES = 8 * 2**30


def scaled_to_memory(limit: int) -> int:
    """Return `limit` for each 8 GiB of memory, so that no file which would fit is refused."""
    return limit * math.ceil(installed_bytes() / _LAPTOP_BYTES)


def installed_bytes() -> int:
    """Return the size of the computer's physical memory."""
    return os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")


def release_freed_memory() -> None:
    """Give freed memory back to the system.

    glibc keeps freed blocks for reuse, which is in vain where each array is longer than the last.
    """
    if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
        trim(0)


@contextmanager
def collection_paused() -> Iterator[None]:
    """Pause the garbage collector, for work that makes very many objects and keeps them."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def usable_cores() -> int:
    """Return how many cores this process may keep busy.

    SKYTWIN_THREADS lowers it, which is how a suite's workers share a machine.
    """
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    share = os.environ.get("SKYTWIN_THREADS", "").strip()
    return min(cores or 1, int(share)) if share.isdecimal() and int(share) else cores or 1
