"""A Gymnasium space for instructions, which also survives a vector environment's shared memory."""

import multiprocessing
import string
from collections.abc import Sequence
from typing import Any

from gymnasium import spaces
from gymnasium.vector import utils

_MOST_CHARACTERS = 4096
_MOST_BYTES_EACH = 4


class AnyText(spaces.Text):
    """A space of text in any language. Its samples are drawn from ASCII."""

    def __init__(self) -> None:
        super().__init__(_MOST_CHARACTERS, min_length=0, charset=string.printable)

    def contains(self, x: Any) -> bool:
        return isinstance(x, str)


class _SharedTexts(Sequence[str]):
    """A live view of the texts in shared memory.

    `AsyncVectorEnv` reads its memory once, when it is made, and copies that view each step.
    """

    def __init__(self, buffers: Sequence[Any]) -> None:
        self._buffers = buffers

    def __len__(self) -> int:
        return len(self._buffers)

    def __getitem__(self, index: Any) -> Any:
        return self._texts()[index]

    def __deepcopy__(self, memo: object) -> tuple[str, ...]:
        return self._texts()

    def _texts(self) -> tuple[str, ...]:
        return tuple(buffer.value.decode() for buffer in self._buffers)


@utils.create_shared_memory.register(AnyText)
def _create(space: AnyText, n: int = 1, ctx: Any = multiprocessing) -> tuple[Any, ...]:
    return tuple(ctx.Array("c", space.max_length * _MOST_BYTES_EACH) for _ in range(n))


@utils.read_from_shared_memory.register(AnyText)
def _read(space: AnyText, shared_memory: Any, n: int = 1) -> Any:
    return _SharedTexts(shared_memory)


@utils.write_to_shared_memory.register(AnyText)
def _write(space: AnyText, index: int, value: str, shared_memory: Any) -> None:
    shared_memory[index].value = value.encode()
