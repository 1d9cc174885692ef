"""An index's file as it was when it was opened, from which rows and columns are read on demand."""

import math
import os
import zlib
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from skytwin_core.utils.columns import Objects
from skytwin_core.utils.errors import SkyTwinError
from skytwin_core.utils.system import collection_paused
from skytwin_core.utils.validation import validated_json
from skytwin_replay.analysis.result import Result
from skytwin_replay.readers.index.file import explained, header_in
from skytwin_replay.readers.index.table_cells import checksum_in

if TYPE_CHECKING:
    from pyarrow import ChunkedArray
    from pyarrow.parquet import ParquetFile

_MOST_HELD_BYTES = 4 << 20
"""A smaller file is held in memory, so that a suite's many variants keep no file open."""
_BLOCK_BYTES, _ROWS_AT_ONCE = 1 << 20, 2000
_SINGLE_READS = 2
"""After this many rows of a group were asked for one at a time, all its rows are parsed."""


class OpenIndex:
    """It can still be read after `eval` has replaced the file, or someone has deleted it."""

    def __init__(self, path: Path) -> None:
        import pyarrow as pa
        import pyarrow.parquet as pq

        self.path, self._stream = path, pa.OSFile(os.fsencode(path))
        if (size := self._stream.size()) <= _MOST_HELD_BYTES:
            self._stream = pa.BufferReader(self._stream.read())
        self._first_stamp = self._stamp()
        self.metadata = pq.read_metadata(self._stream)
        self.header = header_in(self.metadata, path)
        self.groups = range(self.metadata.num_row_groups)
        self.starts = np.cumsum([0, *(self.metadata.row_group(n).num_rows for n in self.groups)])
        """The first row of each group, and then the count of rows."""
        self.prefix = str(path.parent / "_").removesuffix("_")
        """What turns a row's `file` into a path."""
        footer = max(size - self.metadata.serialized_size - 8, 0)
        at, written = checksum_in(self._stream.read_at(size - footer, footer))
        self.checksums = list(self._checksums([*map(self._end_of, self.groups), footer + at, size]))
        """Of the bytes up to the end of each group, up to the file's own checksum, and of all."""
        self.is_as_written = self.checksums[-2] == written
        self._parsed: dict[int, Result] = {}
        self._reads: Counter[int] = Counter()

    def _end_of(self, group: int) -> int:
        own = self.metadata.row_group(group)
        last = own.column(own.num_columns - 1)
        return int(
            (last.dictionary_page_offset or last.data_page_offset) + last.total_compressed_size
        )

    def _checksums(self, ends: list[int]) -> Iterator[int]:
        start, checksum = 0, 0
        for end in (min(end, ends[-1]) for end in ends):
            for at in range(start, end, _BLOCK_BYTES):
                checksum = zlib.crc32(
                    self._stream.read_at(min(_BLOCK_BYTES, end - at), at), checksum
                )
            start = max(start, end)
            yield checksum

    def _stamp(self) -> tuple[int, int] | None:
        try:
            status = os.fstat(self._stream.fileno())
        except OSError:  # It is in memory, or a network's file system has dropped it.
            return None
        return status.st_size, status.st_mtime_ns

    @property
    def is_readable(self) -> bool:
        """False once another program has written over the file in place."""
        return self._stamp() == self._first_stamp

    @contextmanager
    def reading(self, *dictionaries: str) -> Iterator["ParquetFile"]:
        import pyarrow.parquet as pq

        if not self.is_readable:
            raise SkyTwinError(
                f"{self.path}: it was written over while in use. Open the run again."
            )
        with explained(self.path):
            # Reading ahead on other threads would double the cost of a column.
            yield pq.ParquetFile(
                self._stream, metadata=self.metadata, read_dictionary=dictionaries, pre_buffer=False
            )

    def column(self, groups: range, name: str, as_dictionary: bool = False) -> "ChunkedArray":
        with self.reading(*[name] * as_dictionary) as file:
            return file.read_row_groups(groups, [name], use_threads=False)[name]

    def batches(self, groups: range, *columns: str) -> Iterator[list[Objects]]:
        """Yield some columns of some groups, a few rows at a time."""
        with self.reading() as file:
            for batch in file.iter_batches(_ROWS_AT_ONCE, groups, columns, use_threads=False):
                yield [batch[name].to_numpy(zero_copy_only=False) for name in columns]

    def take_over(self, before: "OpenIndex") -> int:
        """Return how many of the first groups are as they were, and keep their parsed results.

        A growing index is written anew each time, but its earlier groups keep their bytes.
        """
        is_alike = before.is_readable and before.header == self.header
        kept, most = 0, min(len(self.groups), len(before.groups)) if is_alike else 0
        while kept < most and self._mark(kept) == before._mark(kept):
            kept += 1
        rows = int(self.starts[kept])
        self._parsed = {row: result for row, result in before._parsed.copy().items() if row < rows}
        return kept

    def _mark(self, group: int) -> tuple[int, int]:
        return self.checksums[group], self.starts[group + 1]

    def result_at(self, row: int) -> Result:
        """Return the whole result of a row, which is parsed the first time."""
        if row not in self._parsed:
            group = int(np.searchsorted(self.starts, row, "right")) - 1
            self._reads[group] += 1
            first, is_single = int(self.starts[group]), self._reads[group] <= _SINGLE_READS
            batches = self.batches(range(group, group + 1), "file", "result")
            cells = enumerate((each for own in batches for each in zip(*own, strict=True)), first)
            with explained(self.path), collection_paused():
                wanted = islice(cells, row - first, row - first + 1) if is_single else cells
                for number, (file, text) in wanted:
                    if (text or number == row) and number not in self._parsed:
                        self._parsed[number] = self.result_of(file, text)
        return self._parsed[row]

    def result_of(self, file: str, text: str) -> Result:
        import msgspec

        result: Result
        try:
            result = _decoder().decode(text)
        except (msgspec.DecodeError, RecursionError):
            # pydantic takes twice as long, but it names the wrong key, and it reads NaN.
            result = validated_json(Result, text, f"{self.path}: {file}")
            scores = (*result.metrics.values(), *(result.official or {}).values())
            if not all(map(math.isfinite, filter(None, scores))):
                raise ValueError(f"{file} has a score that is not a number") from None
        # Nothing else has seen this result, and `replace` would take as long as parsing it did.
        object.__setattr__(result, "path", self.prefix + file)
        object.__setattr__(result, "policy", self.header.policy)
        object.__setattr__(result, "variant", self.header.variant_of(result.name))
        return result


@cache
def _decoder() -> Any:
    import msgspec

    return msgspec.json.Decoder(Result)
