"""What `compare` prints for one run against the first."""

from collections.abc import Mapping, Sequence

from skytwin.cli.output.console import (
    MOST_ROWS,
    NOT_KNOWN,
    Page,
    Row,
    cause_label,
    commonest,
    number,
    task_label,
)
from skytwin.cli.output.run import INFERRED
from skytwin_core.utils.text import count
from skytwin_replay.analysis.metrics.registry import metric_named, shown_in
from skytwin_replay.runs.comparison.compare import (
    Comparison,
    Difference,
    Loss,
    Unpaired,
)
from skytwin_replay.runs.comparison.run_pairs import RunPair
from skytwin_replay.runs.comparison.task_change import TaskChange, TaskRecord

_MOST_NAMES = 5


def print_matches(matches: Sequence[RunPair]) -> None:
    """Print each comparison. Several end with a summary, as the first will have scrolled away."""
    page = Page()
    for match in matches:
        print_comparison(page, match.before.name, match.after.name, match.comparison)
        if match.remark:
            page.say(match.remark, "yellow")
    if len(matches) > 1:
        page.say("")
        _print_counts(page, matches)


def print_pooled(variants: Sequence[RunPair]) -> None:
    """Print the counts of each variant. When pooled, one's fixes would cancel another's breaks."""
    if not variants:
        return
    page = Page()
    page.say("")
    page.heading("All of the above pools the variants. For each in full, leave --pool out.")
    if any(match.comparison.pairs for match in variants):
        _print_counts(page, variants)


def _print_counts(page: Page, matches: Sequence[RunPair]) -> None:
    header = ["run", "fixed", "broke", "still passing", "still failing"]
    rows = [[match.after.name, *_counts(match.comparison)] for match in matches]
    if any(match.comparison.unknown for match in matches):
        header.append("not known")
        rows = [[*r, f"{len(m.comparison.unknown):,}"] for r, m in zip(rows, matches, strict=True)]
    page.table(header, rows)


def _counts(comparison: Comparison) -> list[str]:
    changed = len(comparison.fixed), len(comparison.broke)
    counts = *changed, comparison.still_passing, comparison.still_failing
    return [f"{n:,}" if comparison.pairs else NOT_KNOWN for n in counts]


def print_comparison(page: Page, before: str, after: str, comparison: Comparison) -> None:
    page.heading(f"{before} → {after}: {count(comparison.pairs, 'task')} in both")
    _print_vehicles(page, before, after, comparison)
    _print_pairing(page, before, after, comparison)
    if not comparison.pairs:
        return
    _print_changes(page, "✓ Fixed", comparison.fixed)
    _print_changes(page, "✕ Broke", comparison.broke)
    _print_changes(page, "Still failing, for another cause", comparison.cause_changed)
    _print_changes(page, "? Not known", comparison.unknown)
    for label, differences in (("Routes", comparison.route), ("Searches", comparison.search)):
        if differences:
            _print_differences(page, f"{label}, metrics", differences.metrics)
            _print_differences(page, f"{label}, official", differences.official)
    if comparison.search:
        page.footnote(INFERRED)
    _print_gaps(page, comparison)
    _print_losses(page, comparison.losses)
    totals = "✓ {} fixed, ✕ {} broke, {} still passing, {} still failing"
    unknown = f", ? {len(comparison.unknown):,} not known" if comparison.unknown else ""
    page.heading(totals.format(*_counts(comparison)) + unknown)
    _print_survival(page, comparison)


def _print_vehicles(page: Page, before: str, after: str, comparison: Comparison) -> None:
    runs = (before, comparison.vehicles_before), (after, comparison.vehicles_after)
    if comparison.vehicles_before == comparison.vehicles_after != ():
        page.say(f"Both flew {' and '.join(comparison.vehicles_after)}.")
    elif flown := [f"{run} flew {' and '.join(kinds)}" for run, kinds in runs if kinds]:
        page.say(f"Vehicles: {'; '.join(flown)}.")


def _print_survival(page: Page, comparison: Comparison) -> None:
    """Print how much of each score is kept on the second vehicle, if the vehicles differ."""
    if not comparison.vehicles_after or comparison.vehicles_after == comparison.vehicles_before:
        return
    for label, differences in (("routes", comparison.route), ("searches", comparison.search)):
        metrics = differences.metrics if differences else {}
        kept = {metric.name: metrics[metric.name].kept for metric in shown_in("summary", metrics)}
        if shares := [
            f"{_percent(share)} of {n}" for n, share in kept.items() if share is not None
        ]:
            vehicle = " and ".join(comparison.vehicles_after)
            page.say(f"On {vehicle}, the {label} keep {', '.join(shares)}.")
    if alike := comparison.still_failing - len(comparison.cause_changed):
        page.say(f"Failed on both vehicles, for the same cause: {count(alike, 'task')}.")


def _print_gaps(page: Page, comparison: Comparison) -> None:
    known = [(each.after, each.gap) for each in comparison.gaps if each.gap]
    if not comparison.gaps:
        return
    page.heading("Distance between the two flights, at the same time since their start")
    rows = [
        [
            name,
            *(f"{metres:.2f}" for metres in (gap.rms_m, gap.max_m, gap.path_rms_m)),
            NOT_KNOWN if gap.lag_s is None else f"{gap.lag_s:+.2f}",
            "never" if gap.parted_s is None else f"{gap.parted_s:.1f}",
        ]
        for name, gap in sorted(known, key=lambda each: -each[1].rms_m)[:MOST_ROWS]
    ]
    if rows:
        page.table(["episode", "RMS, m", "most, m", "off path, m", "later, s", "parted, s"], rows)
    page.more(len(known))
    if unknown := [each for each in comparison.gaps if each.gap is None]:
        page.say(f"Not known for {count(len(unknown), 'task')}. {unknown[0].why_unknown}")
    if (left := comparison.pairs - len(comparison.gaps)) > 0:
        page.say(f"Not measured: {count(left, 'task')}. --gaps says how many are.", "dim")


def _print_losses(page: Page, losses: Sequence[Loss]) -> None:
    if not losses:
        return
    page.heading("Losses, by the layer at fault")
    has_routes = losses[0].avg_tcr is not None
    rows = [
        [
            loss.layer or "none",
            f"{loss.tasks:,}",
            f"{loss.broke:,}",
            *([number("avg_tcr", loss.avg_tcr)] if has_routes else []),
            commonest({"passed" if c == "none" else c: n for c, n in loss.causes.items()}),
        ]
        for loss in losses
    ]
    header = ["layer", "worse", "broke", *(["avg_tcr lost"] if has_routes else []), "causes"]
    page.table(header, rows, words=(0, len(header) - 1), folds=len(header) - 1)


def _print_pairing(page: Page, before: str, after: str, comparison: Comparison) -> None:
    _print_unpaired(page, before, comparison.only_before)
    _print_unpaired(page, after, comparison.only_after)
    if comparison.paired_by == "id":
        page.say("Paired by episode id alone. Pass --tasks to check that the tasks are the same.")
    if comparison.repeated:
        page.say(f"Flown more than once, and averaged first: {count(comparison.repeated, 'task')}.")
    if comparison.unchecked:
        flights = count(comparison.unchecked, "flight")
        page.say(f"No fault found, but collisions were not checked: {flights}.")
        for reason in comparison.unchecked_reasons[:_MOST_NAMES]:
            page.say(f"  {reason}", "yellow", hang=2)
    if comparison.left_out:
        episodes = count(comparison.left_out, "episode")
        kinds = "unfinished, cut short by its server, a dry run, or a recording of the reference"
        page.say(f"Left out as {kinds}: {episodes}.")


def _print_unpaired(page: Page, run: str, episodes: Sequence[Unpaired]) -> None:
    if episodes:
        names = ", ".join(episode.name for episode in episodes[:_MOST_NAMES])
        more = ", …" if len(episodes) > _MOST_NAMES else ""
        page.say(f"Left out, as only {run} has them: {len(episodes):,} ({names}{more}).")


def _print_changes(page: Page, heading: str, changes: Sequence[TaskChange]) -> None:
    if not changes:
        return
    page.heading(f"{heading}: {len(changes):,}")
    rows = [
        [
            task_label(change.task, change.split),
            change.after.name,
            _outcome(change.before),
            _outcome(change.after),
        ]
        for change in changes[:MOST_ROWS]
    ]
    page.table(["task", "episode", "before", "after"], rows, words=range(4), folds=1)
    page.more(len(changes))


def _outcome(side: TaskRecord) -> str:
    failed = side.failed
    if failed:
        label, n = cause_label(side.cause, side.layer), failed
    else:
        label, n = ("unchecked", side.unchecked) if side.unchecked else ("passed", side.passed)
    if side.flights == 1:
        return label
    return f"{n}/{side.flights} " + (f"failed: {label}" if failed else label)


def _print_differences(page: Page, heading: str, differences: Mapping[str, Difference]) -> None:
    rows = [_difference_row(name, item) for name, item in differences.items() if item.change.n]
    if not rows:
        return
    page.heading(f"{heading}: paired differences")
    header = ["score", "pairs", "before", "after", "kept", "change", "95% interval", ""]
    if all(item.change.n <= 1 for item in differences.values()):  # One task gives no interval.
        page.table([header[0], *header[2:6]], [[row[0], *row[2:6]] for row in rows])
    else:
        page.table(header, rows, words=(0, 7))


def _difference_row(score: str, difference: Difference) -> Row:
    change = difference.change
    interval, remark = NOT_KNOWN, "some unknown" if change.mean is None else ""
    if change.interval:
        low, high = change.interval
        interval = f"{number(score, low, '+')} to {number(score, high, '+')}"
        metric = metric_named(score)
        if metric.better and (low > 0 or high < 0):
            remark = "worse" if metric.is_worse(low) else "better"
    return [
        score,
        f"{change.n:,}",
        number(score, difference.before),
        number(score, difference.after),
        _percent(difference.kept),
        number(score, change.mean, "+"),
        interval,
        remark,
    ]


def _percent(share: float | None) -> str:
    """Return a share that was kept. A gain has no figure: it is huge on a first score near 0."""
    if share is None:
        return NOT_KNOWN
    return "over 100%" if round(share, 3) > 1 else f"{share:.1%}"
