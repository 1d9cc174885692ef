"""Reading Parquet files a few columns, or a few pictures, at a time."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from skytwin_core.files.access import fingerprint
from skytwin_core.files.images import decode_image
from skytwin_core.utils.arrays import Image, Ints
from skytwin_core.utils.errors import SkyTwinError
from skytwin_replay.readers.huge_bench.rollouts import MAX_ROWS

_PICTURES_AT_ONCE = 16
_ROWS_AT_ONCE = 4096
MAX_FILE_ROWS = 20_000_000
"""LeRobot starts a new file at 100 MB, long before this."""
MAX_READ_BYTES = 2**30
"""The limit on the columns that are read whole. Pictures are never read whole."""


def read_records(path: Path, without: str) -> list[dict[str, Any]]:
    """Return every row, without the columns whose names start with `without`."""
    with _opened(path) as file:
        columns = [name for name in file.schema_arrow.names if not name.startswith(without)]
        return list(_read(path, file, columns).to_pylist())


def read_rows(
    path: Path, columns: tuple[str, ...], episode_index: int | None
) -> tuple[Ints, dict[str, list[Any]]]:
    """Return an episode's row numbers, and its values in those of the columns that exist.

    If `episode_index` is None, the whole file is one episode.
    """
    table = _table(path, ("episode_index", *columns), fingerprint([path]))
    rows = np.arange(table.num_rows)
    if episode_index is not None:
        if "episode_index" not in table.column_names:
            raise SkyTwinError(f"{path}: it has no `episode_index`. Is it this dataset's file?")
        rows = np.flatnonzero(table["episode_index"].to_numpy() == episode_index)
    if not 0 < len(rows) <= MAX_ROWS:
        raise SkyTwinError(
            f"{path}: the episode has {len(rows):,} rows; it should have 1 to {MAX_ROWS:,}."
        )
    return rows, table.take(rows).to_pydict()


@dataclass(frozen=True)
class _Batch:
    rows: range
    group_end: int
    """The first row of the next row group, which is quicker to open than to read up to."""
    cells: list[Any]


class PictureColumn:
    """A column of pictures that keeps its position, so playing forwards reads each one once."""

    def __init__(self, path: Path, column: str) -> None:
        self._path, self._column = path, column
        self._lock = threading.Lock()
        self._batches: Iterator[_Batch] = iter(())
        self._batch: _Batch | None = None

    def picture(self, row: int) -> Image:
        return decode_image(self.content(row), self._where(row))

    def content(self, row: int) -> bytes:
        """Return the bytes of a row's image file."""
        with self._lock:
            batch, self._batch = self._batch, None
            if batch is None or not batch.rows.start <= row < batch.group_end:
                self._batches, batch = _batches(self._path, self._column, row), None
            if batch is None or row not in batch.rows:
                batch = next((batch for batch in self._batches if row in batch.rows), None)
            self._batch = batch
        cell = batch.cells[row - batch.rows.start] if batch else None
        content = cell.get("bytes") if isinstance(cell, dict) else cell
        if not isinstance(content, bytes):
            raise SkyTwinError(
                f"{self._where(row)}: no picture is embedded. Save it again with LeRobot."
            )
        return content

    def _where(self, row: int) -> str:
        return f"{self._path}, `{self._column}` in row {row}"


def _batches(path: Path, column: str, row: int) -> Iterator[_Batch]:
    """Yield the batches of the row group that holds a row. A group is read from its start."""
    with _opened(path) as file:
        end = 0
        for group in range(file.num_row_groups):
            first, end = end, end + file.metadata.row_group(group).num_rows
            if first <= row < end and column in file.schema_arrow.names:
                for batch in file.iter_batches(_PICTURES_AT_ONCE, [group], [column]):
                    yield _Batch(range(first, first + len(batch)), end, batch[0].to_pylist())
                    first += len(batch)


@lru_cache(maxsize=1)
def _table(path: Path, columns: tuple[str, ...], version: str) -> Any:
    """Return some columns of a file. It is cached: the next episode is often in the same file."""
    with _opened(path) as file:
        return _read(path, file, [name for name in columns if name in file.schema_arrow.names])


def _read(path: Path, file: Any, columns: list[str]) -> Any:
    """Read columns in batches, and raise once they pass the limit on memory.

    A few bytes can stand for a billion equal numbers, so the file's size says nothing. Its footer
    would, but pyarrow aborts the process when asked about a damaged column.
    """
    import pyarrow

    batches, size_bytes = [], 0
    for batch in file.iter_batches(_ROWS_AT_ONCE, columns=columns):
        batches.append(batch)
        if (size_bytes := size_bytes + batch.nbytes) > MAX_READ_BYTES:
            raise SkyTwinError(
                f"{path}: apart from pictures, it unpacks past the limit of "
                f"{MAX_READ_BYTES >> 30} GiB. Save the dataset in smaller files."
            )
    return pyarrow.Table.from_batches(batches) if batches else file.schema_arrow.empty_table()


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    import pyarrow
    import pyarrow.parquet

    try:
        # Without these settings, a whole column of pictures is read before the first is given.
        with pyarrow.parquet.ParquetFile(path, buffer_size=2**20, pre_buffer=False) as file:
            if file.metadata.num_rows > MAX_FILE_ROWS:
                raise SkyTwinError(f"{path}: it is past the limit of {MAX_FILE_ROWS:,} rows.")
            yield file
    except (pyarrow.ArrowException, OSError, UnicodeError) as error:
        raise SkyTwinError(
            f"{path}: it is cut off, damaged, or only a Git LFS pointer. Download it again."
        ) from error
