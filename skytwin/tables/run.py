"""What `score` prints: the episodes, the means, and last the failures."""

from collections.abc import Mapping, Sequence

from rich.console import Console

from skytwin.tables.means import print_means, print_paper_average
from skytwin.tables.page import MARKS, MOST_ROWS, NOT_KNOWN, Page, Row, count, number
from skytwin_replay.result import Result
from skytwin_replay.run import Run
from skytwin_replay.summary import Summary, counted, worst_first

INFERRED = (
    "AerialDojo's code computes no averages. The formulas for dts_m and spl are inferred from "
    "UAV-ON, and the collision rate is taken to be per episode. Its paper does not confirm that a "
    "collision erases oracle success, as it does here and in its evaluator."
)

_WIDE = 110
"""A page this wide has room for more scores."""


def print_run(run: Run, summary: Summary, console: Console | None = None) -> None:
    page = Page(console)
    kept = counted(run.results)
    page.heading(f"{run.name}: {count(summary.episodes, 'episode')}, worst first")
    routes, searches = ([r for r in kept if r.is_search is search] for search in (False, True))
    wide = page.width >= _WIDE
    _print_episodes(page, routes, ["avg_tcr", "ndtw", "ntp"] if wide else ["avg_tcr", "ntp"])
    if routes and searches:
        page.say("")
    _print_episodes(page, searches, ["dts_m", "spl"] if wide else ["dts_m"])
    _print_left_out(page, summary)
    _print_route_means(page, summary)
    _print_search_means(page, summary, run.rules.goal_radius_m)
    _print_misleading(page, summary)
    _print_failures(page, summary)


def _print_episodes(page: Page, results: Sequence[Result], scores: list[str]) -> None:
    if not results:
        return
    rows = [_episode_row(result, scores) for result in sorted(results, key=worst_first)[:MOST_ROWS]]
    page.table(
        ["", "task", "episode", *scores, "cause", "step"],
        rows,
        words=(0, 1, 2, 3 + len(scores)),
        folds=2,
    )
    if len(results) > len(rows):
        page.say(f"… and {len(results) - len(rows):,} more, which --json lists.", "dim")


def _episode_row(result: Result, scores: list[str]) -> Row:
    diagnosis = result.diagnosis
    return [
        MARKS[result.success],
        result.task or NOT_KNOWN,
        result.name,
        *(number(name, result.metrics.get(name)) for name in scores),
        diagnosis.cause if diagnosis and diagnosis.cause != "none" else "",
        str(diagnosis.step) if diagnosis and diagnosis.step is not None else "",
    ]


def _print_left_out(page: Page, summary: Summary) -> None:
    if summary.unfinished:
        page.say(f"Left out: {count(summary.unfinished, 'episode')} that did not finish.")
    if summary.references:
        page.say(f"Left out: {count(summary.references, 'recording')} of a reference route.")


def _print_route_means(page: Page, summary: Summary) -> None:
    if summary.route:
        print_means(page, "Routes, metrics: as in the papers", summary.route, lambda g: g.metrics)
        heading = "Routes, official: as HUGE-Bench's released scorer computes them"
        print_means(page, heading, summary.route, lambda group: group.official)


def _print_misleading(page: Page, summary: Summary) -> None:
    if summary.official_misleads:
        page.say(
            f"The official scores mislead for {summary.official_misleads:,} of "
            f"{count(summary.episodes, 'episode')}; --json says how.",
            "yellow",
        )


def _print_search_means(page: Page, summary: Summary, radius_m: float) -> None:
    if summary.search is None:
        return
    heading = f"Searches, metrics: at {radius_m:g} m, pooled over episodes"
    print_means(page, heading, summary.search, lambda group: group.metrics)
    for task, average in summary.paper_average.items():
        if len(average.by_map) > 1:
            heading = f"Searches, metrics: {task}, by map and then by family, as in the paper"
            print_paper_average(page, heading, average)
    page.say(INFERRED, "dim")
    heading = "Searches, official: as the evaluator reported them, at its own radius"
    print_means(page, heading, summary.search, lambda group: group.official)


def _print_failures(page: Page, summary: Summary) -> None:
    failures = summary.failures
    unknown = f", ? {summary.unknown:,} not known" * bool(summary.unknown)
    page.heading(f"✓ {summary.passed:,} passed, ✕ {summary.failed:,} failed{unknown}")
    if not summary.failed:
        return
    shares = [
        [cause, f"{n:,}", f"{n / summary.failed:.0%}"] for cause, n in failures.by_cause.items()
    ]
    page.table(["cause", "failed", "share"], shares)
    groupings = {"task": failures.by_task, "stage": failures.by_stage, "split": failures.by_split}
    for label, groups in groupings.items():
        if set(groups) - {"unknown"}:
            page.say("")
            rows = [_failure_row(name, causes) for name, causes in groups.items()]
            page.table([label, "failed", "causes"], rows[:MOST_ROWS], words=(0, 2), folds=2)


def _failure_row(group: str, causes: Mapping[str, int]) -> Row:
    listed = ", ".join(f"{cause}×{n:,}" for cause, n in causes.items())
    return [group, f"{sum(causes.values()):,}", listed]
