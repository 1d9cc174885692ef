"""What `score` prints: the episodes, the means, and last the failures."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence

from rich.console import Console

from skytwin.tables.means import print_means, print_paper_average
from skytwin.tables.names import Names
from skytwin.tables.page import (
    MARKS,
    MOST_ROWS,
    Page,
    Row,
    cause_label,
    commonest,
    number,
    task_label,
)
from skytwin_replay.diagnosis.events import SURVIVED
from skytwin_replay.intervals import Mean
from skytwin_replay.result import Result
from skytwin_replay.rivals import variants_apart
from skytwin_replay.run import Run
from skytwin_replay.summary import (
    UNKNOWN,
    Group,
    Summary,
    counted,
    official_misleads,
    summarise,
    verdict_of,
    worst_first,
)
from skytwin_replay.verdict import Diagnosis
from skytwin_scene.wording import count

INFERRED = (
    "AerialDojo's code computes no averages. The formulas for dts_m and spl are inferred from "
    "UAV-ON, and the collision rate is taken to be per episode. Its paper does not confirm that a "
    "collision erases oracle success, as it does here and in its evaluator."
)

_WIDE = 110
"""A page this wide has room for more scores."""
_MEANINGS = {
    "avg_tcr": "route covered",
    "ndtw": "likeness to the route",
    "ntp": "stages passed",
    "dts_m": "final distance to the goal",
    "spl": "success, weighted by path length",
    "step": "where it first went wrong",
}
_MOST_SENTENCES = 3
_FIGURES = re.compile(r"^Official (.+?) is \d.*, because")
"""One episode's own numbers in a finding, between the score's name and the reason."""


def print_run(run: Run, summary: Summary, console: Console | None = None) -> None:
    page = Page(console)
    kept = counted(run.results)
    order = ", worst first" * (summary.episodes > 1)
    page.heading(f"{run.name}: {count(summary.episodes, 'episode')}{order}")
    tasked = list(filter(_has_task, kept))
    routes, searches = ([r for r in tasked if r.is_search is search] for search in (False, True))
    wide = page.width >= _WIDE
    _print_episodes(page, routes, ["avg_tcr", "ndtw", "ntp"] if wide else ["avg_tcr", "ntp"])
    if routes and searches:
        page.say("")
    _print_episodes(page, searches, ["dts_m", "spl"] if wide else ["dts_m"])
    _print_without_task(page, [r for r in kept if not _has_task(r)], after_others=bool(tasked))
    _print_left_out(page, summary)
    _print_worst(page, tasked)
    _print_survived(page, kept)
    if routes:
        _print_route_means(page, summary)
    _print_search_means(page, summary, run.rules.goal_radius_m)
    print_misleading(page, kept)
    _print_failures(page, summary, kept)
    _print_variants(page, run)


def _print_episodes(page: Page, results: Sequence[Result], scores: list[str]) -> None:
    if not results:
        return
    names, worst = Names(results), sorted(results, key=worst_first)[:MOST_ROWS]
    rows = [_episode_row(result, names.beside_its_task(result), scores) for result in worst]
    page.table(
        ["", "task", "episode", *scores, "cause", "step"],
        rows,
        words=(0, 1, 2, 3 + len(scores)),
        folds=2,
    )
    page.more(len(results))
    page.say(" ".join(f"{name}: {_MEANINGS[name]}." for name in [*scores, "step"]), "dim")


def _has_task(result: Result) -> bool:
    return result.is_search or result.task is not None or "avg_tcr" in result.metrics


def _print_without_task(page: Page, results: Sequence[Result], after_others: bool) -> None:
    """Such as flight logs. They have no scores, so the verdict takes their place."""
    if not results:
        return
    if after_others:
        page.say("")
    names = Names(results)
    rows: list[Row] = [
        [MARKS[result.success], names.alone(result.name, result.path), verdict_of(result)]
        for result in sorted(results, key=worst_first)[:MOST_ROWS]
    ]
    page.table(["", "episode", "verdict"], rows, words=(0, 1, 2), folds=2)
    page.more(len(results))
    page.say("With no task there are no scores. --reference gives one.", "dim")


def _episode_row(result: Result, name: str, scores: list[str]) -> Row:
    diagnosis = result.diagnosis
    return [
        MARKS[result.success],
        task_label(result.task, result.split),
        name,
        *(number(score, result.metrics.get(score)) for score in scores),
        cause_label(diagnosis.cause, diagnosis.layer)
        if diagnosis and diagnosis.cause != "none"
        else "",
        _when(diagnosis) if diagnosis else "",
    ]


def _when(diagnosis: Diagnosis) -> str:
    """A flight log has no steps."""
    if diagnosis.step is not None:
        return str(diagnosis.step)
    return "" if diagnosis.t_s is None else f"{diagnosis.t_s:.1f} s"


def _print_worst(page: Page, results: Sequence[Result]) -> None:
    failed = sorted((result for result in results if result.success is False), key=worst_first)
    if failed:
        page.heading("What went wrong" + " in the worst" * (len(failed) > _MOST_SENTENCES))
    names = Names(results)
    for result in failed[:_MOST_SENTENCES]:
        page.say(f"{names.alone(result.name, result.path)}: {verdict_of(result)}", hang=2)


def _print_survived(page: Page, results: Sequence[Result]) -> None:
    findings = (finding for r in results if r.diagnosis for finding in r.diagnosis.findings)
    kinds = Counter(finding.kind for finding in findings if finding.kind in SURVIVED)
    if kinds:
        listed = ", ".join(f"{kind} in {count(n, 'episode')}" for kind, n in kinds.most_common())
        page.say(f"Along the way: {listed}. --json says when.", "yellow")
    found = (result.diagnosis.findings for result in results if result.diagnosis)
    if through := sum(any(f.kind == "through_splats" for f in each) for each in found):
        said = f"{count(through, 'episode')} flew through splats that have no mesh"
        page.say(f"{said}, so a collision may have been missed. --json says where.", "yellow")


def _print_left_out(page: Page, summary: Summary) -> None:
    if summary.unfinished:
        page.say(f"Left out: {count(summary.unfinished, 'episode')} that did not finish.")
    if summary.references:
        page.say(f"Left out: {count(summary.references, 'recording')} of a reference route.")


def _print_route_means(page: Page, summary: Summary) -> None:
    def metrics(group: Group) -> Mapping[str, Mean]:
        """A narrow page leaves out the variants, so that the rest fit in one table."""
        variants = () if page.width >= _WIDE else ("tcr@", "progress@10")
        return {name: mean for name, mean in group.metrics.items() if not name.startswith(variants)}

    if summary.route:
        print_means(page, "Routes, metrics: as in the papers", summary.route, metrics)
        heading = "Routes, official: as HUGE-Bench's released scorer computes them"
        print_means(page, heading, summary.route, lambda group: group.official)


def print_misleading(page: Page, results: Sequence[Result]) -> None:
    """Each way in which they do, once, with how many episodes it touches."""
    misled = list(filter(official_misleads, results))
    if not misled:
        return
    findings = (finding for r in misled if r.diagnosis for finding in r.diagnosis.findings)
    ways = Counter(
        _FIGURES.sub(r"\1:", finding.text)
        for finding in findings
        if finding.kind == "official_misleads"
    )
    of = f"{len(misled):,} of {count(len(results), 'episode')}"
    page.say(f"Official scores mislead for {of}. Publish them, but judge by metrics.", "yellow")
    for way, n in ways.most_common():
        page.say(f"{n:>6,}  {way}", hang=8)


def _print_search_means(page: Page, summary: Summary, radius_m: float) -> None:
    if summary.search is None:
        return
    heading = f"Searches, metrics: at {radius_m:g} m, pooled over episodes"
    print_means(page, heading, summary.search, lambda group: group.metrics)
    for task, average in summary.paper_average.items():
        if len(average.by_map) > 1:
            heading = f"Searches, metrics: {task}, by map and then by family, as in the paper"
            print_paper_average(page, heading, average)
    page.footnote(INFERRED)
    heading = "Searches, official: as the evaluator reported them, at its own radius"
    print_means(page, heading, summary.search, lambda group: group.official)


def _print_failures(page: Page, summary: Summary, results: Sequence[Result]) -> None:
    failures = summary.failures
    unknown = f", ? {summary.unknown:,} not known" * bool(summary.unknown)
    page.heading(f"✓ {summary.passed:,} passed, ✕ {summary.failed:,} failed{unknown}")
    if not summary.failed or summary.episodes == 1:
        return
    shares = [
        [cause, f"{n:,}", f"{n / summary.failed:.0%}"] for cause, n in failures.by_cause.items()
    ]
    page.table(["cause", "failed", "share"], shares)
    groupings = {"task": failures.by_task, "stage": failures.by_stage, "split": failures.by_split}
    if failures.by_layer.keys() - {"policy", UNKNOWN}:
        groupings["layer"] = failures.by_layer
    # A run of one task, or of one split, would only repeat the table above.
    kinds = {"task": len({r.task for r in results}), "split": len({r.split for r in results})}
    for label, groups in groupings.items():
        if groups and kinds.get(label) != 1:
            page.say("")
            rows = [_failure_row(name, causes) for name, causes in groups.items()]
            page.table([label, "failed", "commonest causes"], rows, words=(0, 2), folds=2)


def _print_variants(page: Page, run: Run) -> None:
    """A mean over a suite's policies, vehicles and faults is the score of none of them."""
    variants = variants_apart(run) if any(source.indexed for source in run.sources) else {}
    if len(variants) < 2:
        return
    rows = []
    for name, variant in variants.items():
        own = summarise(variant.results)
        rows.append([name, f"{own.passed:,} of {own.episodes:,}", commonest(own.failures.by_cause)])
    page.heading(f"All of the above pools {len(rows):,} variants. For one alone, give its folder.")
    page.table(["variant", "passed", "commonest causes"], rows, words=(0, 2), folds=2)


def _failure_row(group: str, causes: Mapping[str, int]) -> Row:
    return [group, f"{sum(causes.values()):,}", commonest(causes)]
