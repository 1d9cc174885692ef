"""A run in numbers: the `summary` of the JSON that `score` writes."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from skytwin_core.utils.arrays import Floats, Ints
from skytwin_replay.analysis.metrics import Scores
from skytwin_replay.analysis.metrics.registry import metric_named
from skytwin_replay.analysis.result import Result
from skytwin_replay.episode.conventions.aerialdojo import family_of
from skytwin_replay.episode.episode import Layer
from skytwin_replay.runs.patterns import Pattern, patterns_of
from skytwin_replay.runs.statistics import Mean, mean_of, weighted_mean_of

UNKNOWN = "unknown"
"""The group of the episodes whose task, split or scene is not known."""

Columns = dict[str, Floats]


@dataclass(frozen=True)
class GroupSummary:
    """The counts and mean scores of some episodes, such as those of one task."""

    episodes: int
    passed: int
    failed: int
    unknown: int
    metrics: dict[str, Mean]
    """With `success` first."""
    official: dict[str, Mean]


@dataclass(frozen=True)
class PaperAverage:
    """AerialDojo's way: maps count equally in their family, and families equally overall."""

    overall: dict[str, Mean]
    by_family: dict[str, dict[str, Mean]]
    by_map: dict[str, dict[str, Mean]]


@dataclass(frozen=True)
class Means:
    """The means over all episodes, and over those of each task, split and scene."""

    overall: GroupSummary
    by_task: dict[str, GroupSummary]
    by_split: dict[str, GroupSummary]
    by_scene: dict[str, GroupSummary]


@dataclass(frozen=True)
class Failures:
    """Failed episodes, commonest first. All but `by_cause` count the causes within each group."""

    by_cause: dict[str, int]
    by_task: dict[str, dict[str, int]]
    by_stage: dict[str, dict[str, int]]
    by_split: dict[str, dict[str, int]]
    by_layer: dict[str, dict[str, int]]


@dataclass(frozen=True)
class Summary:
    """The counts, means and failures of a whole run."""

    episodes: int
    passed: int
    failed: int
    unknown: int
    unfinished: int
    """Left out of everything else, `episodes` included: they have no verdict yet."""
    references: int
    """Left out likewise: recordings of a benchmark's own routes, found beside flown episodes."""
    official_misleads: int
    route: Means | None
    search: Means | None
    paper_average: dict[str, PaperAverage]
    """By task, over the searches on AerialDojo's maps."""
    failures: Failures
    patterns: tuple[Pattern, ...]
    """What the failures share, most telling first."""


def summarise(results: Sequence[Result], patterns: Iterable[Pattern] | None = None) -> Summary:
    """Return the summary of some results. Give `patterns` if they have been found already."""
    kept = counted(results)
    searches = [result for result in kept if result.is_search]
    verdicts = Counter(result.success for result in kept)
    unfinished = sum(result.diagnosis is None for result in results)
    on_maps = [result for result in searches if family_of(result.scene)]
    return Summary(
        episodes=len(kept),
        passed=verdicts[True],
        failed=verdicts[False],
        unknown=verdicts[None],
        unfinished=unfinished,
        references=len(results) - len(kept) - unfinished,
        official_misleads=sum(map(official_misleads, kept)),
        route=_means([result for result in kept if not result.is_search]),
        search=_means(searches),
        paper_average={
            task: _paper_average([on_maps[row] for row in rows])
            for task, rows in _rows_by(result.task for result in on_maps).items()
        },
        failures=_failures([result for result in kept if result.success is False]),
        patterns=patterns_of(kept) if patterns is None else tuple(patterns),
    )


def summarise_variant(name: str, results: Sequence[Result], whole: Summary) -> Summary:
    """Return one variant's summary, with the patterns that its whole run has for it."""
    return summarise(results, (pattern for pattern in whole.patterns if pattern.variant == name))


def counted(results: Sequence[Result]) -> list[Result]:
    """Return the results that count: those of flights that have ended.

    Recordings of a reference count only where there is nothing else.
    """
    all_references = all(result.is_reference for result in results)
    return [r for r in results if r.diagnosis and (all_references or not r.is_reference)]


def worst_first(result: Result) -> tuple[int, bool, float]:
    """Return a sort key: failures first, led by collisions, then the least done or farthest."""
    metrics = result.metrics
    done = -(metrics.get("dts_m") or 0.0) if result.is_search else metrics.get("avg_tcr") or 0.0
    return (False, None, True).index(result.success), not metrics.get("collision"), done


def official_misleads(result: Result) -> bool:
    """Return whether a result's official scores give a wrong idea of the flight."""
    findings = result.diagnosis.findings if result.diagnosis else ()
    return any(finding.kind == "official_misleads" for finding in findings)


def cause_of(result: Result) -> str:
    return result.diagnosis.cause if result.diagnosis else UNKNOWN


def is_undecided(result: Result) -> bool:
    """Return whether a log with no task lacks what would show if it had a fault."""
    has_no_score = result.success is None and not result.is_scored
    return has_no_score and cause_of(result) in ("ended_in_air", "unknown")


def verdict_of(result: Result) -> str:
    """Return the sentence that sums up a result, or nothing if its flight has not ended."""
    return result.diagnosis.summary if result.diagnosis else ""


def layer_of(result: Result) -> Layer | None:
    return result.diagnosis.layer if result.diagnosis else None


def stage_of(result: Result) -> str | None:
    """Return the name of the stage in which the cause began."""
    at = result.diagnosis.stage if result.diagnosis else None
    return next((stage.name for stage in result.stages if stage.id == at), None)


def columns_of(rows: Sequence[Scores]) -> Columns:
    """Return an array for each score, with NaN where it is unknown."""
    names = dict.fromkeys(name for shape in dict.fromkeys(map(tuple, rows)) for name in shape)
    return {name: np.array([row.get(name) for row in rows], dtype=np.float64) for name in names}


def _metric_columns(results: Sequence[Result]) -> Columns:
    success = np.array([result.success for result in results], dtype=np.float64)
    return {"success": success} | columns_of([result.metrics for result in results])


def task_numbers(results: Sequence[Result]) -> Ints:
    """Return a number for each result, which is the same for flights of one task."""
    first_rows: dict[str, int] = {}
    return np.array([first_rows.setdefault(r.key, row) for row, r in enumerate(results)])


def _rows_by(labels: Iterable[str | None]) -> dict[str, Ints]:
    rows = defaultdict(list)
    for row, label in enumerate(labels):
        rows[label or UNKNOWN].append(row)
    return {label: np.array(rows[label]) for label in sorted(rows)}


def _means(results: Sequence[Result]) -> Means | None:
    if not results:
        return None
    metrics, tasks = _metric_columns(results), task_numbers(results)
    official = columns_of([result.official or {} for result in results])

    def group(rows: Ints) -> GroupSummary:
        success, own = metrics["success"][rows], tasks[rows]
        passed, failed = int(np.sum(success == 1)), int(np.sum(success == 0))
        return GroupSummary(
            episodes=len(rows),
            passed=passed,
            failed=failed,
            unknown=len(rows) - passed - failed,
            metrics={
                name: _metric_mean(name, [v[rows]], [1], [own]) for name, v in metrics.items()
            },
            official={name: mean_of(name, values[rows], own) for name, values in official.items()},
        )

    def groups(labels: Iterable[str | None]) -> dict[str, GroupSummary]:
        return {label: group(rows) for label, rows in _rows_by(labels).items()}

    return Means(
        overall=group(np.arange(len(results))),
        by_task=groups(result.task for result in results),
        by_split=groups(result.split for result in results),
        by_scene=groups(result.scene for result in results),
    )


def _metric_mean(
    name: str, strata: Sequence[Floats], weights: Sequence[float], tasks: Sequence[Ints]
) -> Mean:
    if len(strata) == 1:
        mean = mean_of(name, strata[0], tasks[0])
    else:
        mean = weighted_mean_of(name, strata, weights, tasks)
    if not metric_named(name).is_outcome or mean.unknown == 0:
        return mean
    least, most = (
        float(np.dot(weights, [np.nan_to_num(values, nan=filled).mean() for values in strata]))
        for filled in (0.0, 1.0)
    )
    return replace(mean, mean=None, interval=None, bounds=(least, most))


def _paper_average(results: Sequence[Result]) -> PaperAverage:
    columns, rows_of_map = _metric_columns(results), _rows_by(r.scene for r in results)
    tasks, families = task_numbers(results), defaultdict(list)
    for name in rows_of_map:
        families[family_of(name) or UNKNOWN].append(name)

    def average(*groups: list[str]) -> dict[str, Mean]:
        rows = [rows_of_map[name] for maps in groups for name in maps]
        weights = [1 / len(maps) / len(groups) for maps in groups for _ in maps]
        own = [tasks[of_map] for of_map in rows]
        return {
            score: _metric_mean(score, [values[of_map] for of_map in rows], weights, own)
            for score, values in columns.items()
        }

    return PaperAverage(
        overall=average(*families.values()),
        by_family={family: average(maps) for family, maps in families.items()},
        by_map={name: average([name]) for name in rows_of_map},
    )


def _failures(failed: Sequence[Result]) -> Failures:
    def causes_by(label: Callable[[Result], str | None]) -> dict[str, dict[str, int]]:
        causes: dict[str, Counter[str]] = defaultdict(Counter)
        for result in failed:
            if group := label(result):
                causes[group][cause_of(result)] += 1
        ranked = sorted(causes, key=lambda group: (-causes[group].total(), group))
        return {group: _commonest_first(causes[group]) for group in ranked}

    return Failures(
        by_cause=_commonest_first(Counter(map(cause_of, failed))),
        by_task=causes_by(lambda result: result.task or UNKNOWN),
        by_stage=causes_by(stage_of),
        by_split=causes_by(lambda result: result.split or UNKNOWN),
        by_layer=causes_by(lambda result: layer_of(result) or UNKNOWN),
    )


def _commonest_first(counts: Counter[str]) -> dict[str, int]:
    return dict(sorted(counts.items(), key=lambda item: (-item[1], item[0])))
