"""The guard that every output file passes: it replaces only an earlier output of its own kind."""

import mmap
import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from skytwin_core.files.access import written_whole
from skytwin_core.utils.errors import SkyTwinError

Content = mmap.mmap
"""A file's bytes, of which only those that are looked at are read."""


@dataclass(frozen=True)
class OutputKind:
    """A kind of output file, and how to recognise an earlier one."""

    what: str
    """A noun with its article, for messages such as "it is not a film that SkyTwin wrote"."""
    option: str
    """The option that names the file."""
    matches: Callable[[Content], object]
    """True for an output of this kind. A name cannot tell: a recorded flight is an .mcap too."""


@dataclass(frozen=True)
class Output:
    """A file that a command is about to write."""

    path: Path
    kind: OutputKind
    force: bool = False
    """Replace a file of any kind, unless it is an input."""

    def check(self, inputs: Iterable[Path | None] = ()) -> None:
        """Raise if the file cannot be written, or one there must be kept. Call it before work."""
        path, option = self.path, self.kind.option
        if path.is_dir():
            raise SkyTwinError(f"{path}: this is a folder. Give {option} the name of a file.")
        if not path.exists():
            _require_writable_folder(path)
        elif path.is_file():  # A pipe or a device holds nothing that could be lost.
            if any(file and file.exists() and path.samefile(file) for file in inputs):
                raise SkyTwinError(
                    f"{path}: this is one of the inputs. Give {option} another file."
                )
            if not (self.force or self._is_replaceable()):
                raise SkyTwinError(
                    f"{path}: it exists, and is not {self.kind.what} that SkyTwin wrote. "
                    f"Give {option} another file, or add --force to replace it."
                )

    @contextmanager
    def written(self) -> Iterator[Path]:
        """Yield a temporary path, which takes the output's name once the block has succeeded."""
        self.check()
        with written_whole(self.path) as partial:
            yield partial
            self.check()  # A file may have taken the name meanwhile.

    def _is_replaceable(self) -> bool:
        if not self.path.stat().st_size:
            return True
        with (
            self.path.open("rb") as file,
            mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content,
        ):
            return bool(self.kind.matches(content))


def _require_writable_folder(path: Path) -> None:
    folder = next(filter(Path.exists, Path(os.path.realpath(path)).parents))
    if not folder.is_dir():
        raise SkyTwinError(f"{path}: cannot write here: {folder} is not a folder.")
    if not os.access(folder, os.W_OK):
        raise SkyTwinError(f"{path}: cannot write here: {folder} is read-only.")
