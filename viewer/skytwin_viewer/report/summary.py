"""The top of a report: its scores, its causes of failure, and what moved between runs."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from skytwin_core.utils.text import count
from skytwin_replay.analysis.diagnosis.plugin_rules import meaning_of
from skytwin_replay.analysis.metrics.definition import Metric
from skytwin_replay.analysis.result import Result
from skytwin_replay.runs.comparison.compare import Comparison, Difference
from skytwin_replay.runs.statistics import Mean
from skytwin_replay.runs.summary import UNKNOWN, cause_of, counted
from skytwin_viewer.model.entries import Entry
from skytwin_viewer.model.labels import SCORE_SETS, ScoreSet, mean_text
from skytwin_viewer.report.contents import FACETS, Contents, Group, has_fault

_MOST_PARTS = 24


@dataclass(frozen=True)
class Figure:
    """One mean as text, with a remark such as its interval."""

    text: str
    remark: str
    known: bool


@dataclass(frozen=True)
class Panel:
    """The means of one set of scores, for every run."""

    scores: ScoreSet
    metrics: list[Metric]
    figures: dict[str, list[Figure]]
    """By run, one for each metric."""


@dataclass(frozen=True)
class CauseCount:
    name: str
    meaning: str
    counts: list[int]
    """One for each run."""
    example: Entry | None


@dataclass(frozen=True)
class Part:
    """The episodes of one task, split or scene in one run."""

    label: str
    run: str
    episodes: int
    passed: int
    failed: int
    unknown: int
    causes: list[tuple[str, int]]
    """The commonest."""


@dataclass(frozen=True)
class Shift:
    """How one metric changed between two runs."""

    metric: Metric
    difference: Difference
    verdict: str
    """`better` or `worse` only where the whole 95 % interval says so."""


def panels(groups: Sequence[Group]) -> list[Panel]:
    found = []
    for scores in SCORE_SETS:
        means = {
            group.name: getattr(of_kind.overall, scores.which)
            for group in groups
            if (of_kind := getattr(group.summary, scores.kind))
        }
        metrics = scores.metrics(name for own in means.values() for name in own)
        figures = {
            run: [_figure(m, own.get(m.name)) for m in metrics] for run, own in means.items()
        }
        found += [Panel(scores, metrics, figures)] if metrics else []
    return found


def _figure(metric: Metric, mean: Mean | None) -> Figure:
    if mean is None or mean.n == 0:
        checked = "not checked" if metric.is_rate and metric.needs_mesh else ""
        return Figure("unknown", checked, known=False)
    if mean.bounds:
        text = "–".join(mean_text(metric, end) for end in mean.bounds).replace("%–", "–")
        return Figure(text, f"{mean.unknown:,} unknown", known=False)
    remarks = []
    if mean.interval and mean.n > 1:
        remarks.append(" to ".join(mean_text(metric, end) for end in mean.interval))
    if mean.tasks < mean.n:
        remarks.append(count(mean.tasks, "task"))
    if mean.unknown:
        remarks.append(f"{mean.unknown:,} unknown")
    return Figure(mean_text(metric, mean.mean), ", ".join(remarks), known=True)


def causes(contents: Contents) -> list[CauseCount]:
    """Return the causes of failure, commonest first, each with its worst episode."""
    totals = sum((group.faults for group in contents.groups), Counter[str]())
    worst = {cause_of(e.result): e for e in reversed(contents.listed) if has_fault(e.result)}
    return [
        CauseCount(
            name, meaning_of(name), [g.faults[name] for g in contents.groups], worst.get(name)
        )
        for name, _ in totals.most_common()
    ]


def breakdowns(groups: Sequence[Group]) -> dict[str, list[Part]]:
    """Return the results by task, split and scene, where that says more than the table does."""
    flown = [(group.name, result) for group in groups for result in counted(group.judged)]
    found = {}
    for facet in FACETS:
        parts = defaultdict(list)
        for run, result in flown:
            parts[getattr(result, facet) or UNKNOWN, run].append(result)
        labels = {label for label, _ in parts}
        if 1 < len(labels) <= _MOST_PARTS and len(flown) >= 2 * len(parts):
            in_order = sorted(parts, key=lambda key: key[0])
            found[facet] = [_part(*key, parts[key]) for key in in_order]
    return found


def _part(label: str, run: str, results: Sequence[Result]) -> Part:
    verdicts = Counter(result.success for result in results)
    causes = Counter(cause_of(result) for result in results if result.success is False)
    counts = len(results), verdicts[True], verdicts[False], verdicts[None]
    return Part(label, run, *counts, causes.most_common(2))


def shifts(comparison: Comparison) -> list[tuple[ScoreSet, list[Shift]]]:
    found = []
    for scores in SCORE_SETS:
        of_kind = getattr(comparison, scores.kind)
        known = getattr(of_kind, scores.which) if of_kind else {}
        rows = [_shift(m, known[m.name]) for m in scores.metrics(known)]
        found += [(scores, rows)] if rows else []
    return found


def _shift(metric: Metric, difference: Difference) -> Shift:
    change = difference.change
    if change.mean is None:
        return Shift(metric, difference, "unknown")
    if change.interval == (0, 0):
        return Shift(metric, difference, "same")
    if change.interval is None or change.interval[0] <= 0 <= change.interval[1]:
        return Shift(metric, difference, "unclear")
    if metric.better is None:
        return Shift(metric, difference, "changed")
    return Shift(metric, difference, "worse" if metric.is_worse(change.mean) else "better")
