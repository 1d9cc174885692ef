"""The Parquet index of a run that `eval` flew: a row for each episode, flown or not.

A row's `result` is all that is known of its episode. The other columns repeat parts of it, for
pandas and DuckDB, and for SkyTwin's own summary and list.
"""

import json
import struct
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
from skytwin_core.utils.validation import plain, validated
from skytwin_replay.analysis.metrics.registry import all_scores
from skytwin_replay.analysis.result import Result
from skytwin_replay.episode.scoring_config import ScoringConfig
from skytwin_replay.readers.index import table_cells
from skytwin_replay.readers.index.checkpoint import Checkpoint
from skytwin_replay.readers.index.scenes import IndexedScene
from skytwin_replay.readers.index.trial import MarginTrial

if TYPE_CHECKING:
    from pyarrow import Schema
    from pyarrow.parquet import FileMetaData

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
_ROWS_IN_A_GROUP = 2000
_OWN = {
    "number": "int64",
    "file": "string",
    "seed": "int64",
    "status": "string",
    "wall_s": "double",
    "size_bytes": "int64",
    "reason": "string",
}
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

    def scenes_named(self, name: str | None) -> tuple[IndexedScene, ...]:
        """Return the scenes that an episode's name for its scene may mean. There is usually one."""
        return tuple(scene for scene in self.scenes if scene.name == name)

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
        return failure_of(self.file, self.status, self.reason)


def failure_of(file: str, status: Status, reason: str | None) -> str:
    """Return a sentence that says why an episode has no result."""
    fate = "could not be flown" if status == "refused" else status
    return f"{Path(file).stem} {fate}. {redacted(str(reason))}"


def write_index(path: Path, header: IndexHeader, rows: Iterable[IndexRow]) -> None:
    import pyarrow as pa
    import pyarrow.parquet as pq

    texts = dict.fromkeys((*_OF_HEADER, *_OF_RESULT), "string")
    columns = _OWN | texts | _OF_DIAGNOSIS
    columns |= {name: "double" for name in all_scores(header.rules) if name not in columns}
    columns |= {"result": "string"} | table_cells.TYPES
    metadata = {_KEY.decode(): json.dumps(plain(header))} | table_cells.BLANK_CHECKSUM
    schema = pa.schema(columns.items(), metadata)
    settings = {"compression": "zstd", "use_dictionary": table_cells.REPEATING}
    cells = (_cells(header, row) for row in rows)
    with written_whole(path) as partial:
        with pq.ParquetWriter(partial, schema, **settings) as writer:
            while group := list(islice(cells, _ROWS_IN_A_GROUP)):
                writer.write_table(pa.Table.from_pylist(group, schema))
        table_cells.write_checksum(partial)


def read_header(path: Path) -> tuple[IndexHeader, int] | None:
    """Return an index's header and its count of rows, or None for any other Parquet file."""
    import pyarrow.parquet as pq

    with explained(path):
        metadata = pq.read_metadata(path)
        is_ours = (metadata.metadata or {}).get(_KEY)
        return (header_in(metadata, path), metadata.num_rows) if is_ours else None


def header_in(metadata: "FileMetaData", path: Path) -> IndexHeader:
    content = parse_json(metadata.metadata[_KEY].decode(), path)
    if content["format"] > FORMAT:
        raise SkyTwinError(f"{path}: a newer SkyTwin wrote this index. Upgrade.")
    header = validated(IndexHeader, content, path)
    if metadata.num_rows > header.planned:
        raise ValueError("it has more rows than its run has episodes")
    return header


def score_columns(schema: "Schema") -> set[str]:
    """Return the names of an index's columns that hold scores."""
    return {each.name for each in schema if each.type == "double" and each.name not in _OWN}


def _cells(header: IndexHeader, row: IndexRow) -> dict[str, Any]:
    cells = {name: getattr(row, name) for name in _OWN}
    cells |= {name: getattr(header, name) for name in _OF_HEADER}
    if (result := row.result) is None:
        return cells
    cells |= table_cells.table_cells(result, header.policy, header.variant_of(result.name))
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
def explained(path: Path) -> Iterator[None]:
    """Turn the errors of a damaged index into one SkyTwinError."""
    import pyarrow as pa

    try:
        yield
    except (pa.ArrowException, OSError, ValueError, LookupError, TypeError, struct.error) as error:
        raise SkyTwinError(
            f"{path}: the index is damaged ({error!s:.200}). "
            "The same `skytwin eval` writes it anew."
        ) from None
