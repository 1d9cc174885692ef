"""Standard output and error that outlive their reader."""

import io
import os
import stat
import sys
from contextlib import suppress
from typing import Any


class _Pipe(io.FileIO):
    def write(self, data: Any, /) -> int:
        try:
            return super().write(data)
        except BrokenPipeError:
            return len(data)


def ignore_closed_pipes() -> None:
    """A reader such as `head` may have seen enough. The command goes on, and keeps its status."""
    for name in ("stdout", "stderr"):
        stream = getattr(sys, name)
        with suppress(AttributeError, OSError):  # It may be closed, or be no file.
            if stat.S_ISFIFO(os.fstat(stream.fileno()).st_mode):
                pipe = io.BufferedWriter(_Pipe(stream.fileno(), "w", closefd=False))
                text = io.TextIOWrapper(pipe, stream.encoding, stream.errors, line_buffering=True)
                setattr(sys, name, text)
