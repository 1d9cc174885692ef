"""Many results as columns, from which a summary, its patterns and the viewer's list are made.

An index stores these columns, so that a large run opens without a `Result` being made.
"""

import math
import os
import struct
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import replace
from operator import attrgetter
from typing import Any, Literal, NamedTuple

import numpy as np

from skytwin_core.utils.arrays import Bools, Floats, Ints
from skytwin_core.utils.columns import Column, Labels, Objects, Table, has_repeats, hashes, objects
from skytwin_replay.analysis.metrics import Scores
from skytwin_replay.analysis.metrics.built_in import AVG_TCR
from skytwin_replay.analysis.result import Result
from skytwin_replay.episode.episode import Ending, Layer
from skytwin_replay.episode.task_kinds import TaskKind

ScoreKind = Literal["metrics", "official"]
SCORE_KINDS: tuple[ScoreKind, ...] = ("metrics", "official")
_NOWHERE = (math.nan,) * 3


class Traits(NamedTuple):
    """The parts of a result that many others share. Each is as in a `Result` or its diagnosis."""

    task: TaskKind | None
    success: bool | None
    cause: str | None
    """None if its flight has not ended."""
    layer: Layer | None
    stage: str | None
    """The name of the stage in which the cause began."""
    findings: tuple[str, ...]
    """Their kinds."""
    stages: tuple[str, ...]
    metrics: tuple[str, ...]
    official: tuple[str, ...]
    """These three hold only names."""
    is_search: bool
    is_reference: bool
    started: bool
    ending: Ending | None
    notes: tuple[str, ...]
    why_unchecked: str | None
    policy: str | None
    variant: str | None

    @staticmethod
    def of(result: Result) -> "Traits":
        diagnosis = result.diagnosis
        at = diagnosis.stage if diagnosis else None
        return Traits(
            result.task,
            result.success,
            diagnosis.cause if diagnosis else None,
            diagnosis.layer if diagnosis else None,
            None if at is None else next((s.name for s in result.stages if s.id == at), None),
            tuple([finding.kind for finding in diagnosis.findings]) if diagnosis else (),
            tuple([stage.name for stage in result.stages]),
            tuple(result.metrics),
            tuple(result.official or ()),
            result.is_search,
            result.is_reference,
            result.started,
            result.ending,
            result.notes,
            result.why_unchecked,
            result.policy,
            result.variant,
        )

    @property
    def is_scored(self) -> bool:
        """Whether it was scored against a route or a goal."""
        return self.is_search or AVG_TCR.name in self.metrics

    @property
    def has_task(self) -> bool:
        return self.is_scored or self.task is not None

    @property
    def has_failed(self) -> bool:
        return self.success is False

    @property
    def is_undecided(self) -> bool:
        """Whether it is a log with no task, which lacks what would show if it had a fault."""
        has_no_score = self.success is None and not self.is_scored
        return has_no_score and self.cause in ("ended_in_air", "unknown", None)

    @property
    def official_misleads(self) -> bool:
        """Whether its official scores give a wrong idea of the flight."""
        return "official_misleads" in self.findings


TEXTS: dict[str, Callable[[Result], Hashable]] = {
    **{name: attrgetter(name) for name in ("scene", "split", "instruction", "target")},
    "place": lambda result: result.diagnosis and result.diagnosis.place,
}
"""How a result gives its cell of each column of texts."""


def packed_numbers(result: Result) -> bytes:
    """Return a result's step ratio, place and position as seven doubles."""
    diagnosis, ratio = result.diagnosis, result.step_ratio
    place_m = (diagnosis and diagnosis.place_m) or _NOWHERE
    position_m = (diagnosis and diagnosis.position_m) or _NOWHERE
    return struct.pack("<7d", math.nan if ratio is None else ratio, *place_m, *position_m)


def unpacked_numbers(cells: Iterable[bytes]) -> Floats:
    return np.frombuffer(b"".join(cells), "<f8").reshape(-1, 7)


def folders_of(paths: Iterable[str]) -> Labels[str]:
    return Labels.of([path.rpartition(os.sep)[0] for path in paths])


def packed_stage_rows(result: Result) -> bytes:
    """Return a double for each stage: its count of the reference's rows, or 0 if not known."""
    stages = len(result.stages)
    return struct.pack(f"<{stages}d", *(result.stage_rows + (0,) * stages)[:stages])


class ResultTable(Table[Result]):
    """Results, with columns that are named like their fields. An unknown number is NaN."""

    traits = Column[Labels[Traits]]()
    path = Column[Objects]()
    name = Column[Objects]()
    folder = Column[Labels[str]]()
    is_mcap = Column[Bools]()
    """These two tell of the path, for which a large run would need much memory."""
    key = Column[Ints]()
    """The `hash` of each."""
    scene = Column[Labels[str | None]]()
    split = Column[Labels[str | None]]()
    instruction = Column[Labels[str]]()
    target = Column[Labels[str | None]]()
    place = Column[Labels[str | None]]()
    numbers = Column[Floats]()
    stage_rows = Column[Objects]()
    """These two are as `packed_numbers` and `packed_stage_rows` give them."""

    @staticmethod
    def of(results: Sequence[Result]) -> "ResultTable":
        """Return the table of some results. If they are one already, that costs nothing."""
        if isinstance(results, ResultTable):
            return results
        columns: dict[str, Any] = {
            "traits": Labels.of(map(Traits.of, results)),
            **{name: objects(map(attrgetter(name), results)) for name in ("path", "name")},
            **{name: Labels.of(map(cell_of, results)) for name, cell_of in TEXTS.items()},
            "folder": folders_of(result.path for result in results),
            "is_mcap": np.array([result.path.endswith(".mcap") for result in results], bool),
            "key": hashes(result.key for result in results),
            "numbers": unpacked_numbers(map(packed_numbers, results)),
            "stage_rows": objects(map(packed_stage_rows, results)),
        }
        for kind in SCORE_KINDS:
            scores = columns_of([getattr(result, kind) or {} for result in results])
            columns |= {f"{kind}.{name}": values for name, values in scores.items()}
        return ResultTable.holding(results, columns)

    def having(self, holds: Callable[[Traits], object]) -> "ResultTable":
        """Return the results for whose traits something holds."""
        return self.only(self.traits.where(holds))

    @property
    def success(self) -> Floats:
        return self.traits.numbers(lambda traits: traits.success)

    @property
    def step_ratio(self) -> Floats:
        return self.numbers[:, 0]

    @property
    def place_m(self) -> Floats:
        return self.numbers[:, 1:4]

    @property
    def position_m(self) -> Floats:
        return self.numbers[:, 4:]

    def tasks(self) -> Ints | None:
        """Return a number for each result's task, in their order. None if no task is repeated."""
        if not has_repeats(self.key):
            return None
        _, firsts, numbers = np.unique(self.key, return_index=True, return_inverse=True)
        return firsts.argsort().argsort()[numbers]

    def score(self, name: str, kind: ScoreKind = "metrics") -> Floats:
        values: Floats = self.column(f"{kind}.{name}")
        return values

    def score_names(self, kind: ScoreKind = "metrics") -> list[str]:
        """Return the name of each score that any of the results has, even as an unknown."""
        shapes = self.traits.map(attrgetter(kind)).counts()
        return list(dict.fromkeys(name for shape in shapes for name in shape))

    def severity(self) -> list[Floats]:
        """Return the keys that sort the results as `worst_first` does, the weightiest last."""
        is_search = self.traits.where(lambda traits: traits.is_search)
        done = np.nan_to_num(np.where(is_search, -self.score("dts_m"), self.score("avg_tcr")))
        is_clear = np.nan_to_num(self.score("collision")) == 0
        return [done, is_clear.astype(np.float64), np.nan_to_num(self.success, nan=0.5)]

    def worst(self, most: int) -> "ResultTable":
        """Return the worst few results, the worst first."""
        rows: Ints = np.lexsort(self.severity())[:most]
        return self.only(rows)

    def with_note(self, note: str) -> "ResultTable":
        """Return the results, each with one more note."""
        traits = self.traits.map(lambda each: each._replace(notes=(*each.notes, note)))

        def noted(row: int) -> Result:
            return replace(result := self[row], notes=(*result.notes, note))

        return ResultTable.lazy(len(self), noted, self.columns() | {"traits": traits})


def columns_of(rows: Sequence[Scores]) -> dict[str, Floats]:
    """Return an array for each score, with NaN where it is unknown."""
    shapes = Labels.of(map(tuple, rows)).rows()
    columns = {name: np.full(len(rows), np.nan) for shape in shapes for name in shape}
    for shape, own in shapes.items():
        values = np.array([tuple(rows[row].values()) for row in own.tolist()], np.float64)
        for name, column in zip(shape, values.T, strict=True):
            columns[name][own] = column
    return columns
