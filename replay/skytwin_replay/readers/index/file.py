"""The Parquet index of a run that `eval` flew: a row for each episode, flown or not.

SkyTwin reads a row's `result`. The columns that repeat parts of it are for pandas and DuckDB.
"""

import hashlib
import json
import math
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice, product
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from pydantic import Field

from skytwin_core.files.access import parse_json, written_whole
from skytwin_core.utils.errors import SkyTwinError
from skytwin_core.utils.redaction import redacted
from skytwin_core.utils.validation import plain, validated, validated_json
from skytwin_replay.analysis.metrics.registry import all_scores
from skytwin_replay.analysis.result import Result
from skytwin_replay.episode.scoring_config import ScoringConfig
from skytwin_replay.readers.index.checkpoint import Checkpoint
from skytwin_replay.readers.index.scenes import IndexedScene
from skytwin_replay.readers.index.trial import MarginTrial

if TYPE_CHECKING:
    from pyarrow.parquet import ParquetFile

INDEX = "results.parquet"
EPISODES = "episodes"
"""The folder beside the index that holds its episodes."""
SETTINGS = "run.json"
RULES = "rules.toml"
LEDGER = "ledger.sqlite"
LOGS = "logs"
"""These four lie in the run's own folder, above those of its variants."""
FORMAT = 2
"""It rises when scoring changes. The episodes of an earlier index are then scored again."""
MOST_EPISODES = 10_000_000

Status = Literal["flown", "crashed", "hung", "refused"]

_KEY = b"skytwin"
_FILE = re.compile(rf"{EPISODES}/(\d+/)?\w[\w.+-]*\.mcap")
_ROWS_IN_A_GROUP = 500
_OWN = {
    "number": "int64",
    "file": "string",
    "seed": "int64",
    "status": "string",
    "wall_s": "double",
    "size_bytes": "int64",
    "reason": "string",
}
_READ = [*_OWN, "result"]
_OF_HEADER = ("policy", "vehicle", "faults", "variant")
_OF_RESULT = ("name", "task", "scene", "split", "key")
_OF_DIAGNOSIS = {"cause": "string", "layer": "string", "step": "int64", "summary": "string"}


@dataclass(frozen=True)
class IndexHeader:
    """What an index records about its whole run."""

    format: int
    planned: Annotated[int, Field(ge=1, le=MOST_EPISODES)]
    """The count of episodes in the run. With fewer rows than this, the run is unfinished."""
    rules: ScoringConfig
    policy: str
    vehicle: str
    faults: str
    variant: str | None = None
    """The variant's name: empty in a suite of one variant, and None in format 1."""
    scenes: tuple[IndexedScene, ...] = ()
    plugins: dict[str, str] = field(default_factory=dict, hash=False)
    """The version and digest of each plugin that was installed."""
    trial: MarginTrial | None = None
    """What its variant tries, in a run that `margins` flew."""
    checkpoint: Checkpoint | None = None
    """Its policy's place in a series, if a wildcard found it."""

    @property
    def parts(self) -> tuple[str, str, str]:
        """The names that make its variant, even where the variant's own name leaves some out."""
        return self.policy, self.vehicle, self.faults

    def variant_of(self, episode_name: str) -> str | None:
        """Return the name of the variant. In format 1, it ends the name of each episode."""
        if self.variant is not None:
            return self.variant or None
        return next((name for name in self._names if episode_name.endswith(f"-{name}")), None)

    @cached_property
    def _names(self) -> list[str]:
        """The names that its variant may have had in format 1."""
        choices = product(*((part, "") for part in self.parts))
        return ["+".join(filter(None, choice)) for choice in choices if any(choice)]


@dataclass(frozen=True, slots=True)
class IndexRow:
    """One episode in an index, with its result or the reason why it has none."""

    number: int
    file: str
    """The episode's file, relative to the index's folder."""
    seed: int
    status: Status
    wall_s: float
    size_bytes: int | None = None
    reason: str | None = None
    """Why it has no result."""
    result: Result | None = None

    @property
    def failure(self) -> str:
        """A sentence that says why the episode has no result."""
        fate = "could not be flown" if self.status == "refused" else self.status
        return f"{Path(self.file).stem} {fate}. {redacted(str(self.reason))}"


def write_index(path: Path, header: IndexHeader, rows: Iterable[IndexRow]) -> None:
    import pyarrow as pa
    import pyarrow.parquet as pq

    texts = dict.fromkeys((*_OF_HEADER, *_OF_RESULT), "string")
    columns = _OWN | texts | _OF_DIAGNOSIS
    columns |= {name: "double" for name in all_scores(header.rules) if name not in columns}
    columns |= {"result": "string"}
    schema = pa.schema(columns.items(), {_KEY: json.dumps(plain(header))})
    cells = (_cells(header, row) for row in rows)
    with (
        written_whole(path) as partial,
        pq.ParquetWriter(partial, schema, compression="zstd") as to,
    ):
        while group := list(islice(cells, _ROWS_IN_A_GROUP)):
            to.write_table(pa.Table.from_pylist(group, schema))


def read_header(path: Path) -> tuple[IndexHeader, int] | None:
    """Return an index's header and its count of rows, or None for any other Parquet file."""
    import pyarrow.parquet as pq

    with _explained(path):
        metadata = pq.read_metadata(path)
        if not (text := (metadata.metadata or {}).get(_KEY)):
            return None
        content = parse_json(text.decode(), path)
        if content["format"] > FORMAT:
            raise SkyTwinError(f"{path}: a newer SkyTwin wrote this index. Upgrade.")
        header = validated(IndexHeader, content, path)
        if metadata.num_rows > header.planned:
            raise ValueError("it has more rows than its run has episodes")
        return header, metadata.num_rows


def read_rows(path: Path) -> Iterator[IndexRow]:
    for _, rows in read_groups(path):
        yield from rows


def read_groups(path: Path) -> Iterator[tuple[bytes, Iterator[IndexRow]]]:
    """Yield a digest of each group of rows, with its rows, which are parsed only if asked for.

    A growing index is written anew each time, but its earlier groups keep their bytes.
    """
    import pyarrow as pa
    import pyarrow.parquet as pq

    with _explained(path), pa.OSFile(str(path)) as stream:
        file = pq.ParquetFile(stream)
        for number in range(file.num_row_groups):
            group, digest = file.metadata.row_group(number), hashlib.sha256()
            for column in map(group.column, range(group.num_columns)):
                if column.path_in_schema in _READ:
                    start = column.dictionary_page_offset or column.data_page_offset
                    size = min(column.total_compressed_size, stream.size())
                    digest.update(stream.read_at(size, start))
            yield digest.digest(), _rows(file, number, path)


def _rows(file: "ParquetFile", group: int, path: Path) -> Iterator[IndexRow]:
    with _explained(path):
        for batch in file.iter_batches(_ROWS_IN_A_GROUP, [group], _READ, use_threads=False):
            for cells in batch.to_pylist():
                text = cells["result"]
                cells["result"] = validated_json(Result, text, path) if text else None
                yield _checked(validated(IndexRow, cells, path))


def _checked(row: IndexRow) -> IndexRow:
    """Return a row, or raise ValueError if it is inconsistent or unsafe.

    An index may come from anywhere, and whoever reads it opens the files that it names.
    """
    if not _FILE.fullmatch(row.file):
        raise ValueError(f"row {row.number} names a file that is not one of its episodes")
    if (row.status == "flown") != (row.result is not None):
        raise ValueError(f"row {row.number}'s status and result disagree")
    result = row.result
    scores = (*result.metrics.values(), *(result.official or {}).values()) if result else ()
    if not all(map(math.isfinite, filter(None, scores))):
        raise ValueError(f"row {row.number} has a score that is not a number")
    return row


def _cells(header: IndexHeader, row: IndexRow) -> dict[str, Any]:
    cells = {name: getattr(row, name) for name in _OWN}
    cells |= {name: getattr(header, name) for name in _OF_HEADER}
    if (result := row.result) is None:
        return cells
    return result_cells(result) | cells | {"result": json.dumps(plain(result) | {"path": row.file})}


def result_cells(result: Result) -> dict[str, Any]:
    """Return a result's names, scores and diagnosis as plain values, by their columns."""
    names = {name: getattr(result, name) for name in _OF_RESULT}
    official = {f"official.{name}": value for name, value in (result.official or {}).items()}
    scores = {k: None if v is None else float(v) for k, v in (result.scores | official).items()}
    diagnosis = {name: getattr(result.diagnosis, name, None) for name in _OF_DIAGNOSIS}
    # A plugin's metric that has the name of another column is only in the result itself.
    return names | scores | names | diagnosis


@contextmanager
def _explained(path: Path) -> Iterator[None]:
    """Turn the errors of a damaged index into one SkyTwinError."""
    import pyarrow as pa

    try:
        yield
    except (pa.ArrowException, OSError, ValueError, LookupError, TypeError) as error:
        raise SkyTwinError(
            f"{path}: the index is damaged ({error!s:.200}). "
            "The same `skytwin eval` writes it anew."
        ) from None
