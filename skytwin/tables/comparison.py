"""What `compare` prints for one run against the first."""

from collections.abc import Mapping, Sequence

from rich.console import Console

from skytwin.tables.page import MOST_ROWS, NOT_KNOWN, Page, Row, count, number, task_label
from skytwin.tables.run import INFERRED
from skytwin_replay.comparison import Change, Comparison, Difference, Side, Unpaired

_MOST_NAMES = 5


def print_comparison(
    before: str, after: str, comparison: Comparison, console: Console | None = None
) -> None:
    page = Page(console)
    page.heading(f"{before} → {after}: {count(comparison.pairs, 'task')} in both")
    _print_pairing(page, before, after, comparison)
    if not comparison.pairs:
        return
    _print_changes(page, "✓ Fixed", comparison.fixed)
    _print_changes(page, "✕ Broke", comparison.broke)
    _print_changes(page, "Still failing, for another cause", comparison.cause_changed)
    for label, differences in (("Routes", comparison.route), ("Searches", comparison.search)):
        if differences:
            _print_differences(page, f"{label}, metrics", differences.metrics)
            _print_differences(page, f"{label}, official", differences.official)
    if comparison.search:
        page.say(INFERRED, "dim")
    page.heading(
        f"✓ {len(comparison.fixed):,} fixed, ✕ {len(comparison.broke):,} broke, "
        f"{comparison.still_passing:,} still passing, {comparison.still_failing:,} still failing"
    )


def _print_pairing(page: Page, before: str, after: str, comparison: Comparison) -> None:
    _print_unpaired(page, before, comparison.only_before)
    _print_unpaired(page, after, comparison.only_after)
    if comparison.paired_by == "id":
        page.say("Paired by episode id alone. Pass --tasks to check that the tasks are the same.")
    if comparison.repeated:
        page.say(f"Flown more than once, and averaged first: {count(comparison.repeated, 'task')}.")
    if comparison.unchecked:
        flights = count(comparison.unchecked, "flight")
        page.say(f"Counted as passed, although collisions were not checked: {flights}.")
    if comparison.left_out:
        episodes = count(comparison.left_out, "episode")
        page.say(f"Left out as unfinished, or as a recording of the reference: {episodes}.")


def _print_unpaired(page: Page, run: str, episodes: Sequence[Unpaired]) -> None:
    if episodes:
        names = ", ".join(episode.name for episode in episodes[:_MOST_NAMES])
        more = ", …" * (len(episodes) > _MOST_NAMES)
        page.say(f"Left out, as only {run} has them: {len(episodes):,} ({names}{more}).")


def _print_changes(page: Page, heading: str, changes: Sequence[Change]) -> None:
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


def _outcome(side: Side) -> str:
    failed = side.flights - side.passed
    label, n = (side.cause, failed) if failed else ("passed", side.passed)
    if side.flights == 1:
        return label
    return f"{n}/{side.flights} " + (f"failed: {label}" if failed else label)


def _print_differences(page: Page, heading: str, differences: Mapping[str, Difference]) -> None:
    rows = [_difference_row(name, item) for name, item in differences.items() if item.change.n]
    if not rows:
        return
    page.heading(f"{heading}: paired differences")
    header = ["score", "pairs", "before", "after", "change", "95% interval", ""]
    page.table(header, rows, words=(0, 6))


def _difference_row(score: str, difference: Difference) -> Row:
    change = difference.change
    interval, remark = NOT_KNOWN, "some unknown" if change.mean is None else ""
    if change.interval:
        low, high = change.interval
        interval = f"{number(score, low, '+')} to {number(score, high, '+')}"
        remark = "higher" if low > 0 else "lower" if high < 0 else ""
    return [
        score,
        f"{change.n:,}",
        number(score, difference.before),
        number(score, difference.after),
        number(score, change.mean, "+"),
        interval,
        remark,
    ]
