"""Memory that is used again for each frame, since fresh pages cost as much as filling them."""

import math
import threading
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

_MOST_KEPT_BYTES = 2**25
_LINE_BYTES = 64


class Buffers(threading.local):
    """Named arrays. Each thread has its own."""

    def __init__(self) -> None:
        self._kept: dict[str, NDArray[np.uint8]] = {}

    def array(self, name: str, shape: tuple[int, ...], dtype: DTypeLike) -> NDArray[Any]:
        """Return an unfilled array in place of the last of that name. It starts on a cache line."""
        size = math.prod(shape) * np.dtype(dtype).itemsize
        memory = self._kept.get(name)
        if memory is None or len(memory) < size:
            memory = np.empty(size + size // 4 + _LINE_BYTES, np.uint8)
            memory = memory[-memory.ctypes.data % _LINE_BYTES :]
            if size <= _MOST_KEPT_BYTES:
                self._kept[name] = memory
        return memory[:size].view(dtype).reshape(shape)
