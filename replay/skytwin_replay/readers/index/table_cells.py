"""The columns of a `ResultTable`, as an index stores them.

They repeat parts of each row's `result`, so they are believed only while the file has the checksum
that it was written with. Any other index is read from its results, which takes longer.
"""

import json
import re
import zlib
from collections.abc import Callable, Iterator
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from skytwin_core.utils.columns import Labels, Rows, hashes, objects
from skytwin_core.utils.validation import validated_json
from skytwin_replay.analysis.result import Result
from skytwin_replay.analysis.result_table import (
    TEXTS,
    Traits,
    packed_numbers,
    packed_stage_rows,
    unpacked_numbers,
)

if TYPE_CHECKING:
    from pyarrow import ChunkedArray

_MARK = b"columns 1, crc32 "
"""The checksum of all that precedes it comes next. Its number rises if the columns change."""
BLANK_CHECKSUM = {"skytwin.checksum": f"{_MARK.decode()}--------"}
"""The metadata that `write_checksum` fills in."""

_ROWS_AT_ONCE = 10_000
_STORED_AS = {name: name if name in ("scene", "split") else f"_{name}" for name in TEXTS}
TYPES = {
    **dict.fromkeys(["_traits", *_STORED_AS.values()], "string"),
    **dict.fromkeys(["_stage_rows", "_numbers"], "binary"),
}
REPEATING = [name for name in TYPES if name != "_numbers"]
"""The columns that are stored and read as dictionaries."""


def table_cells(result: Result, policy: str, variant: str | None) -> dict[str, Any]:
    traits = Traits.of(result)._replace(policy=policy, variant=variant)
    return {stored: TEXTS[name](result) for name, stored in _STORED_AS.items()} | {
        "_traits": json.dumps(traits._asdict()),
        "_numbers": packed_numbers(result),
        "_stage_rows": packed_stage_rows(result),
    }


def write_checksum(path: Path) -> None:
    at, _ = checksum_in(content := path.read_bytes())
    with path.open("r+b") as file:
        file.seek(at)
        file.write(b"%08x" % zlib.crc32(memoryview(content)[:at]))


def checksum_in(footer: bytes) -> tuple[int, int | None]:
    """Return where the checksum lies in the end of a file, and its value if there is one."""
    at = footer.rfind(_MARK) + len(_MARK)
    is_there = at >= len(_MARK) and re.fullmatch(rb"[0-9a-f]{8}", footer[at : at + 8])
    return at, int(footer[at : at + 8], 16) if is_there else None


def stored_columns(
    read: Callable[[str, bool], "ChunkedArray"], flown: Rows, scores: set[str], path: Path
) -> dict[str, Any] | None:
    """Return the columns of the `flown` rows, most of which are read only when they are used.

    Return None if a score is not among `scores`. That happens to a plugin's metric which has the
    name of another column, or was not installed when the index was written.
    """

    def values(name: str) -> Any:
        return read(name, False).to_numpy()[flown]

    def labels(name: str) -> Labels[Any]:
        whole = read(name, True).combine_chunks()
        found = [*whole.dictionary.to_numpy(zero_copy_only=False), None]
        codes = np.nan_to_num(whole.indices.to_numpy(zero_copy_only=False), nan=len(found) - 1)
        return Labels(found, codes[flown].astype(np.int32)).pruned()

    def in_parts(name: str, convert: Callable[[Iterator[Any]], Any]) -> Any:
        """Return a column whose cells would be large as objects, converting a few at a time."""
        column = read(name, False)
        starts = range(0, len(column), _ROWS_AT_ONCE)
        parts = (column.slice(start, _ROWS_AT_ONCE).to_numpy() for start in starts)
        return np.concatenate([convert(c for c in part if c is not None) for part in parts])

    traits = labels("_traits").map(lambda text: validated_json(Traits, text, path))
    wanted = {f"metrics.{name}": name for each in traits.values for name in each.metrics}
    wanted |= {f"official.{n}": f"official.{n}" for each in traits.values for n in each.official}
    if not scores.issuperset(wanted.values()):
        return None
    readers: dict[str, Callable[[], Any]] = {
        "key": partial(in_parts, "key", hashes),
        "numbers": partial(in_parts, "_numbers", unpacked_numbers),
        "stage_rows": lambda: objects(labels("_stage_rows")),
        **{name: partial(labels, stored) for name, stored in _STORED_AS.items()},
        **{name: partial(values, stored) for name, stored in (wanted | {"name": "name"}).items()},
    }
    return {"traits": traits} | {name: cache(reader) for name, reader in readers.items()}
