"""Prints what `score` says of a run: first what a person reads first, and in full the rest."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
from rich.console import Console

from skytwin.cli.output.console import NOT_KNOWN, Page, Row, cause_label, commonest
from skytwin.cli.output.episodes import print_alone, print_lists, print_without_task, print_worst
from skytwin.cli.output.means import print_means, print_paper_average, print_variant_means
from skytwin_core.utils.text import count
from skytwin_replay.analysis.collisions.reasons import as_note
from skytwin_replay.analysis.diagnosis.events import SURVIVED
from skytwin_replay.analysis.result_table import ResultTable, Traits
from skytwin_replay.runs.comparison.variants import split_by_variant
from skytwin_replay.runs.patterns import Pattern
from skytwin_replay.runs.run import Run
from skytwin_replay.runs.statistics import Mean
from skytwin_replay.runs.summary import (
    UNKNOWN,
    GroupSummary,
    Means,
    Summary,
    commonest_first,
    counted,
    summarise_variant,
)

INFERRED = (
    "AerialDojo's code computes no averages. The formulas for dts_m and spl are inferred from "
    "UAV-ON, and the collision rate is taken to be per episode. Its paper does not confirm that a "
    "collision erases oracle success, as it does here and in its evaluator."
)

_MOST_PATTERNS = 6
_FIGURES = re.compile(r"^Official (.+?) is \d.*, because")
"""One episode's own numbers in a finding, between the score's name and the reason."""


def print_run(
    run: Run,
    summary: Summary,
    console: Console | None = None,
    *,
    full: bool = False,
    pool: bool = False,
) -> None:
    """Print the patterns, the counts, the worst episodes and the means. `full` adds the rest."""
    page, kept = Page(console), counted(run.table)
    tasked = kept.having(lambda each: each.has_task)
    page.heading(f"{run.name}: {count(summary.episodes, 'episode')}")
    _print_left_out(page, summary)
    _print_patterns(page, summary.patterns, full)
    if len(tasked) == len(kept) == 1:
        print_alone(page, kept[0])
    else:
        _print_counts(page, summary, kept)
        print_worst(page, tasked)
    print_without_task(page, kept.having(lambda each: not each.has_task))
    if full:
        print_lists(page, tasked)
    variants = split_by_variant(run)
    if pool or len(variants) < 2:
        _print_all_means(page, run, summary, full)
    else:
        _print_means_by_variant(page, variants, summary, full)
    _print_unchecked(page, kept)
    _print_survived(page, kept)
    print_misleading(page, kept, with_reasons=full)
    if full:
        _print_breakdowns(page, summary, kept)
    _print_variants(page, variants)
    if tasked and not full:
        page.say("")
        page.say(
            "`skytwin score --full` adds the list of episodes, and every score by task.", "dim"
        )


def _is_route(traits: Traits) -> bool:
    return traits.has_task and not traits.is_search


def _print_left_out(page: Page, summary: Summary) -> None:
    if summary.unfinished:
        page.say(f"Left out: {count(summary.unfinished, 'episode')} that did not finish.")
    if summary.references:
        page.say(f"Left out: {count(summary.references, 'recording')} of a reference route.")


def _print_unchecked(page: Page, results: ResultTable) -> None:
    """Print each reason that collisions were not checked, commonest first."""
    unchecked = results.having(lambda each: each.why_unchecked and each.started)
    reasons = unchecked.traits.map(lambda each: str(each.why_unchecked)).counts()
    if reasons and len(results) == 1:
        page.say("")
        page.say(as_note(*reasons))
        return
    if reasons:
        page.heading(f"Collisions were not checked in {count(reasons.total(), 'episode')}")
    for reason, n in reasons.most_common():
        page.say(f"- {reason} ({n:,})" if len(reasons) > 1 else f"- {reason}", hang=2)


def _print_patterns(page: Page, patterns: Sequence[Pattern], full: bool) -> None:
    if not patterns:
        return
    page.heading("What the failures share")
    shown = patterns if full else patterns[:_MOST_PATTERNS]
    for pattern in shown:
        page.say(f"- {pattern.text}", hang=2)
    if more := len(patterns) - len(shown):
        page.say(f"… and {more:,} more, which --full lists.", "dim")


def _print_counts(page: Page, summary: Summary, results: ResultTable) -> None:
    """Print how many passed, failed and did their task, and then the causes."""
    counts = [f"✓ {summary.passed:,} passed", f"✕ {summary.failed:,} failed"]
    if summary.unknown:
        counts.append(f"? {summary.unknown:,} not known")
    done = _tasks_done(results)
    page.heading(", ".join(counts) + (f". Task done: {done}" if done else ""))
    if not summary.failed or summary.episodes == 1:
        return
    rows = [[cause, f"{n:,}", f"{n / summary.failed:.0%}"] for cause, n in _causes(results).items()]
    page.table(["cause", "failed", "share"], rows)


def _tasks_done(results: ResultTable) -> str:
    """Return how many of the routes had their task done, or nothing if that is never known."""
    done = results.having(_is_route).score("task_done")
    if (unknown := int(np.isnan(done).sum())) == len(done):
        return ""
    of = count(len(done), "route") if len(done) < len(results) else f"{len(done):,}"
    return f"{np.sum(done == 1):,} of {of}" + (f" ({unknown:,} not known)" if unknown else "")


def _causes(results: ResultTable) -> dict[str, int]:
    """Count the failures by cause, commonest first, naming any layer but the policy."""
    failed = results.having(lambda each: each.has_failed).traits
    return commonest_first(failed.map(lambda t: cause_label(t.cause or UNKNOWN, t.layer)).counts())


def _print_survived(page: Page, results: ResultTable) -> None:
    kinds: Counter[str] = Counter()
    for findings, episodes in results.traits.map(lambda each: each.findings).counts().items():
        for kind in filter(SURVIVED.__contains__, findings):
            kinds[kind] += episodes
    if kinds:
        listed = ", ".join(f"{kind} in {count(n, 'episode')}" for kind, n in kinds.most_common())
        page.say(f"Along the way: {listed}. --json says when.", "yellow")
    if through := len(results.having(lambda each: "through_splats" in each.findings)):
        said = f"{count(through, 'episode')} flew through splats that have no mesh"
        page.say(f"{said}, so a collision may have been missed. --json says where.", "yellow")


def _print_all_means(page: Page, run: Run, summary: Summary, full: bool) -> None:
    if summary.route and run.table.having(_is_route):
        _print_route_means(page, summary.route, full)
    _print_search_means(page, summary, run.rules.goal_radius_m, full)


def _print_means_by_variant(
    page: Page, variants: Mapping[str, Run], whole: Summary, full: bool
) -> None:
    """Print a row for each variant, or in full all the tables of each."""
    summaries = {name: summarise_variant(name, own.table, whole) for name, own in variants.items()}
    if full:
        for name, summary in summaries.items():
            page.heading(f"The variant {name}: {count(summary.episodes, 'episode')}")
            _print_all_means(page, variants[name], summary, full)
        return
    routes = {name: own.route.overall for name, own in summaries.items() if own.route}
    print_variant_means(page, "Routes, metrics: as in the papers", routes)
    if searches := {name: own.search.overall for name, own in summaries.items() if own.search}:
        print_variant_means(page, "Searches, metrics", searches)
        page.footnote(INFERRED)


def _print_route_means(page: Page, means: Means, full: bool) -> None:
    def metrics(group: GroupSummary) -> Mapping[str, Mean]:
        """Return the scores to show. A narrow page leaves out most variants of TCR and progress."""
        if page.is_wide:
            return group.metrics
        return {n: mean for n, mean in group.metrics.items() if "@" not in n or n == "progress@5"}

    heading = "Routes, metrics: as in the papers"
    print_means(
        page, heading, means if full else _overall(means), metrics, "full" if full else "summary"
    )
    if full:
        heading = "Routes, official: as HUGE-Bench's released scorer computes them"
        print_means(page, heading, means, lambda group: group.official)


def _print_search_means(page: Page, summary: Summary, radius_m: float, full: bool) -> None:
    if (means := summary.search) is None:
        return
    heading = f"Searches, metrics: at {radius_m:g} m, pooled over episodes"
    shown = means if full else _overall(means)
    print_means(page, heading, shown, lambda group: group.metrics, "full" if full else "summary")
    for task, average in summary.paper_average.items():
        if full and len(average.by_map) > 1:
            heading = f"Searches, metrics: {task}, by map and then by family, as in the paper"
            print_paper_average(page, heading, average)
    page.footnote(INFERRED)
    if full:
        heading = "Searches, official: as the evaluator reported them, at its own radius"
        print_means(page, heading, means, lambda group: group.official)


def _overall(means: Means) -> Means:
    return replace(means, by_task={}, by_split={})


def print_misleading(page: Page, results: ResultTable, with_reasons: bool = True) -> None:
    """Say how many episodes the official scores mislead for, and how many for each reason."""
    misled = results.having(lambda each: each.official_misleads)
    if not misled:
        return
    told = misled if with_reasons else ()
    findings = (finding for r in told if r.diagnosis for finding in r.diagnosis.findings)
    ways = Counter(
        _FIGURES.sub(r"\1:", finding.text)
        for finding in findings
        if finding.kind == "official_misleads"
    )
    of = f"{len(misled):,} of {count(len(results), 'episode')}"
    advice = "They are a benchmark's own, for publishing. Judge by the metrics."
    page.say(f"Official scores mislead for {of}. {advice}", "yellow")
    for way, n in ways.most_common():
        page.say(f"{n:>6,}  {way}", hang=8)


def _print_breakdowns(page: Page, summary: Summary, results: ResultTable) -> None:
    """Print the failures by task, stage, split and layer."""
    failures = summary.failures
    if summary.episodes == 1:
        return
    groupings = {"task": failures.by_task, "stage": failures.by_stage, "split": failures.by_split}
    if failures.by_layer.keys() - {"policy", UNKNOWN}:
        groupings["layer"] = failures.by_layer
    # A run of one task, or of one split, would only repeat the table above.
    tasks = results.traits.map(lambda each: each.task)
    kinds = {"task": len(tasks.counts()), "split": len(results.split.counts())}
    for label, groups in groupings.items():
        if groups and kinds.get(label) != 1:
            page.say("")
            rows = [_failure_row(name, causes) for name, causes in groups.items()]
            page.table([label, "failed", "commonest causes"], rows, words=(0, 2), folds=2)


def _print_variants(page: Page, variants: Mapping[str, Run]) -> None:
    """Count each variant alone, since a mean over them all is the score of none of them."""
    if len(variants) < 2:
        return
    rows = []
    for name, variant in variants.items():
        own = counted(variant.table)
        passed = f"{len(own.having(lambda each: each.success)):,} of {len(own):,}"
        rows.append([name, passed, _tasks_done(own) or NOT_KNOWN, commonest(_causes(own))])
    page.heading(f"This run has {len(rows):,} variants. For one alone, give its episodes.")
    page.table(["variant", "passed", "task done", "commonest causes"], rows, words=(0, 3), folds=3)


def _failure_row(group: str, causes: Mapping[str, int]) -> Row:
    return [group, f"{sum(causes.values()):,}", commonest(causes)]
