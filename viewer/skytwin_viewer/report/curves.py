"""Scores over a series of checkpoints, with a line for each split."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby

from skytwin_replay.analysis.metrics.definition import Metric
from skytwin_replay.analysis.metrics.registry import metric_named
from skytwin_replay.readers.index.checkpoint import Checkpoint
from skytwin_replay.readers.index.file import IndexHeader
from skytwin_replay.runs.run import Run
from skytwin_replay.runs.statistics import Mean
from skytwin_replay.runs.summary import GroupSummary
from skytwin_viewer.report.contents import Group

_SCORES = {"route": ("success", "task_done", "avg_tcr", "collision"), "search": ("success", "spl")}
_MOST_LINES = 4
_MOST_TICKS = 5


@dataclass(frozen=True)
class CurvePoint:
    """A checkpoint's mean. `x` runs from 0 to 1, like the scores."""

    label: str
    x: float
    mean: Mean


@dataclass(frozen=True)
class CurveLine:
    name: str
    points: list[CurvePoint]

    @property
    def stretches(self) -> list[list[CurvePoint]]:
        """The runs of points whose means are known. The line breaks between them."""
        runs = groupby(self.points, key=lambda point: point.mean.mean is not None)
        return [list(points) for is_known, points in runs if is_known]


@dataclass(frozen=True)
class CurveChart:
    title: str
    metric: Metric
    lines: list[CurveLine]


@dataclass(frozen=True)
class Curves:
    """One policy's checkpoints, on one vehicle with one set of faults."""

    title: str
    ticks: list[tuple[float, str]]
    splits: list[str]
    charts: list[CurveChart]
    skipped: int


def curves_of(groups: Sequence[Group]) -> list[Curves]:
    series: dict[tuple[str, ...], dict[Checkpoint, Group]] = defaultdict(dict)
    for group in groups:
        header = _header_of(group.run)
        if header and header.checkpoint and group.run.variant_of:
            whole = str(group.run.variant_of[0])
            key = whole, header.checkpoint.series, header.vehicle, header.faults
            series[key][header.checkpoint] = group
    varies = [len(set(names)) > 1 or at == 1 for at, names in enumerate(zip(*series, strict=True))]
    return [
        _curves(" · ".join(name for name, shown in zip(key, varies, strict=True) if shown), own)
        for key, own in series.items()
        if len(own) > 1
    ]


def thinned(runs: Sequence[Run], most: int) -> Sequence[Run]:
    """Return the runs, with evenly spaced checkpoints in place of all if they are too many."""
    series = [n for n, run in enumerate(runs) if (header := _header_of(run)) and header.checkpoint]
    room = most - (len(runs) - len(series))
    if not 2 <= room < len(series):
        return runs
    kept = {series[round(n * (len(series) - 1) / (room - 1))] for n in range(room)}
    return [run for n, run in enumerate(runs) if n in kept or n not in series]


def _header_of(run: Run) -> IndexHeader | None:
    return next((source.indexed.header for source in run.sources if source.indexed), None)


def _curves(title: str, groups: dict[Checkpoint, Group]) -> Curves:
    in_order = sorted(groups, key=lambda checkpoint: checkpoint.order)
    places = _places(in_order)
    splits = sorted({r.split or "" for group in groups.values() for r in group.judged})
    splits = splits if 1 < len(splits) <= _MOST_LINES and all(splits) else ["all"]
    charts = []
    for kind, scores in _SCORES.items():
        for metric in map(metric_named, scores):
            lines = [
                CurveLine(split, list(_points(places, groups, kind, split, metric.name)))
                for split in splits
            ]
            label = f"{metric.label}{', searches' if kind == 'search' else ''}"
            charts += [CurveChart(label, metric, lines)] if any(n.points for n in lines) else []
    skipped = sum(len(group.run.skipped) for group in groups.values())
    return Curves(title, _ticks(places), splits, charts, skipped)


def _places(checkpoints: list[Checkpoint]) -> dict[Checkpoint, float]:
    """Return each checkpoint's place from 0 to 1: by its step if each has its own, else evenly."""
    steps = [each.step for each in checkpoints if each.step is not None]
    if len(set(steps)) < len(checkpoints):
        steps = list(range(len(checkpoints)))
    shares = ((step - steps[0]) / (steps[-1] - steps[0]) for step in steps)
    return dict(zip(checkpoints, shares, strict=True))


def _ticks(places: dict[Checkpoint, float]) -> list[tuple[float, str]]:
    """Return the places and names of the first and last checkpoints, and of others that fit."""
    ticks: list[tuple[float, str]] = []
    for checkpoint, x in places.items():
        room = min(x - ticks[-1][0], 1 - x) if ticks else 1
        if x == 1 or room >= 1 / _MOST_TICKS:
            step = checkpoint.step
            ticks.append((x, checkpoint.label[-12:] if step is None else f"{step:,}"))
    return ticks


def _points(
    places: dict[Checkpoint, float],
    groups: dict[Checkpoint, Group],
    kind: str,
    split: str,
    score: str,
) -> Iterator[CurvePoint]:
    for checkpoint, x in places.items():
        if means := getattr(groups[checkpoint].summary, kind):
            own: GroupSummary | None = (
                means.overall if split == "all" else means.by_split.get(split)
            )
            if own and score in own.metrics:
                yield CurvePoint(checkpoint.label, x, own.metrics[score])
