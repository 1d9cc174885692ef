"""A run in numbers: the `summary` of the JSON that `score` writes."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from skytwin_core.utils.arrays import Floats, Ints
from skytwin_core.utils.columns import Labels
from skytwin_replay.analysis.metrics.registry import metric_named
from skytwin_replay.analysis.result import Result
from skytwin_replay.analysis.result_table import ResultTable, Traits
from skytwin_replay.episode.conventions.aerialdojo import family_of
from skytwin_replay.episode.episode import Layer
from skytwin_replay.runs.patterns import Pattern, patterns_of
from skytwin_replay.runs.statistics import Mean, mean_of, weighted_mean_of

UNKNOWN = "unknown"
"""The group of the episodes whose task, split or scene is not known."""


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
    table = ResultTable.of(results)
    kept = counted(table)
    searches = kept.having(lambda each: each.is_search)
    verdicts = kept.traits.map(lambda each: each.success).counts()
    unfinished = len(table.having(lambda each: each.cause is None))
    on_maps = searches.only(searches.scene.where(family_of))
    return Summary(
        episodes=len(kept),
        passed=verdicts[True],
        failed=verdicts[False],
        unknown=verdicts[None],
        unfinished=unfinished,
        references=len(table) - len(kept) - unfinished,
        official_misleads=len(kept.having(lambda each: each.official_misleads)),
        route=_means(kept.having(lambda each: not each.is_search)),
        search=_means(searches),
        paper_average={
            task: _paper_average(own) for task, own in _by(on_maps, _tasks(on_maps)).items()
        },
        failures=_failures(kept.having(lambda each: each.has_failed)),
        patterns=patterns_of(kept) if patterns is None else tuple(patterns),
    )


def summarise_variant(name: str, results: Sequence[Result], whole: Summary) -> Summary:
    """Return one variant's summary, with the patterns that its whole run has for it."""
    return summarise(results, (pattern for pattern in whole.patterns if pattern.variant == name))


def counted(results: Sequence[Result]) -> ResultTable:
    """Return the results that count: those of flights that have ended.

    Recordings of a reference count only where there is nothing else.
    """
    table = ResultTable.of(results)
    all_references = table.traits.where(lambda each: each.is_reference).all()
    return table.having(lambda each: each.cause and (all_references or not each.is_reference))


def worst_first(result: Result) -> tuple[int, bool, float]:
    """Return a sort key: failures first, led by collisions, then the least done or farthest."""
    metrics = result.metrics
    done = -(metrics.get("dts_m") or 0.0) if result.is_search else metrics.get("avg_tcr") or 0.0
    return (False, None, True).index(result.success), not metrics.get("collision"), done


def official_misleads(result: Result) -> bool:
    """Return whether a result's official scores give a wrong idea of the flight."""
    return Traits.of(result).official_misleads


def cause_of(result: Result) -> str:
    return result.diagnosis.cause if result.diagnosis else UNKNOWN


def is_undecided(result: Result) -> bool:
    """Return whether a log with no task lacks what would show if it had a fault."""
    return Traits.of(result).is_undecided


def verdict_of(result: Result) -> str:
    """Return the sentence that sums up a result, or nothing if its flight has not ended."""
    return result.diagnosis.summary if result.diagnosis else ""


def layer_of(result: Result) -> Layer | None:
    return result.diagnosis.layer if result.diagnosis else None


def _tasks(results: ResultTable) -> Labels[str | None]:
    return results.traits.map(lambda each: each.task)


def _by(results: ResultTable, labels: Labels[str | None]) -> dict[str, ResultTable]:
    rows = labels.map(lambda label: label or UNKNOWN).rows()
    return {label: results.only(rows[label]) for label in sorted(rows)}


def _values(results: ResultTable, name: str) -> Floats:
    return results.success if name == "success" else results.score(name)


def _means(results: ResultTable) -> Means | None:
    if not results:
        return None
    metrics, official = ["success", *results.score_names()], results.score_names("official")

    def group(own: ResultTable) -> GroupSummary:
        verdicts, tasks = own.traits.map(lambda each: each.success).counts(), own.tasks()
        return GroupSummary(
            episodes=len(own),
            passed=verdicts[True],
            failed=verdicts[False],
            unknown=verdicts[None],
            metrics={n: _metric_mean(n, [_values(own, n)], [1], [tasks]) for n in metrics},
            official={n: mean_of(n, own.score(n, "official"), tasks) for n in official},
        )

    overall = group(results)

    def groups(labels: Labels[str | None]) -> dict[str, GroupSummary]:
        found = _by(results, labels)
        return {name: group(own) if len(found) > 1 else overall for name, own in found.items()}

    return Means(overall, groups(_tasks(results)), groups(results.split), groups(results.scene))


def _metric_mean(
    name: str, strata: Sequence[Floats], weights: Sequence[float], tasks: Sequence[Ints | None]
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


def _paper_average(results: ResultTable) -> PaperAverage:
    scores, by_map = ["success", *results.score_names()], _by(results, results.scene)
    tasks, families = (
        {name: own.tasks() for name, own in by_map.items()},
        defaultdict(list),
    )
    for name in by_map:
        families[family_of(name) or UNKNOWN].append(name)

    def average(*groups: list[str]) -> dict[str, Mean]:
        names = [name for maps in groups for name in maps]
        weights = [1 / len(maps) / len(groups) for maps in groups for _ in maps]
        own = [tasks[name] for name in names]
        return {
            score: _metric_mean(score, [_values(by_map[n], score) for n in names], weights, own)
            for score in scores
        }

    return PaperAverage(
        overall=average(*families.values()),
        by_family={family: average(maps) for family, maps in families.items()},
        by_map={name: average([name]) for name in by_map},
    )


def _failures(failed: ResultTable) -> Failures:
    traits, cause = failed.traits, failed.traits.map(lambda each: each.cause or UNKNOWN)

    def causes_by(labels: Labels[str | None]) -> dict[str, dict[str, int]]:
        causes = {group: cause[rows].counts() for group, rows in labels.rows().items() if group}
        ranked = sorted(causes, key=lambda group: (-causes[group].total(), group))
        return {group: commonest_first(causes[group]) for group in ranked}

    return Failures(
        by_cause=commonest_first(cause.counts()),
        by_task=causes_by(traits.map(lambda each: each.task or UNKNOWN)),
        by_stage=causes_by(traits.map(lambda each: each.stage)),
        by_split=causes_by(failed.split.map(lambda split: split or UNKNOWN)),
        by_layer=causes_by(traits.map(lambda each: each.layer or UNKNOWN)),
    )


def commonest_first(counts: Counter[str]) -> dict[str, int]:
    return dict(sorted(counts.items(), key=lambda item: (-item[1], item[0])))
