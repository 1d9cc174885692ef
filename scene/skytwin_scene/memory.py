"""Limits that stand for the size of memory, and so are higher on a larger computer."""

import math
import os

_LAPTOP_BYTES = 8 * 2**30


def scaled_to_memory(limit: int) -> int:
    """`limit` for each 8 GiB installed, so that no file which would fit is refused."""
    return limit * math.ceil(installed_bytes() / _LAPTOP_BYTES)


def installed_bytes() -> int:
    return os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
