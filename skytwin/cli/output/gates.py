"""What a command prints of its gates."""

from collections.abc import Sequence

from skytwin.cli.output.console import MARKS, Page
from skytwin.cli.output.names import EpisodeNames
from skytwin_core.utils.text import count
from skytwin_replay.analysis.result import Result
from skytwin_replay.runs.gates.check import GateEntry, GateReport

_MOST_ENTRIES = 3


def print_gates(run: str, checked: GateReport, results: Sequence[Result]) -> None:
    page, names = Page(), EpisodeNames(results)
    page.say("")
    page.heading(f"Gates on {run}")
    for check in checked.checks:
        mark = MARKS[check.passed]
        page.say(f"{mark} {check.gate}  {check.text}", str(mark.style), hang=2)
        _print_entries(page, check.episodes, names)
    if checked.broken:
        page.say(f"! Broken infrastructure: {count(len(checked.broken), 'error')}.", "yellow")
        _print_entries(page, checked.broken, names)
    passed = sum(check.passed for check in checked.checks)
    errors = f", with {count(len(checked.broken), 'error')}" if checked.broken else ""
    total = count(len(checked.checks), "gate")
    page.heading(f"{MARKS[checked.passed]} {passed} of {total} passed{errors}")


def print_overall(runs: Sequence[tuple[str, GateReport]]) -> None:
    """Print one line for all the runs, so that the last run's pass is not taken for them all."""
    failed = [name for name, checked in runs if not checked.passed]
    if failed:
        text = f"The gates failed on {len(failed):,} of {len(runs):,}: {', '.join(failed)}."
    else:
        text = f"The gates passed on all {len(runs):,}."
    page = Page()
    page.say("")
    page.say(f"{MARKS[not failed]} {text}", "bold", hang=2)


def _print_entries(page: Page, entries: Sequence[GateEntry], names: EpisodeNames) -> None:
    for entry in entries[:_MOST_ENTRIES]:
        page.say(f"    {names.alone(entry.name, entry.path)}: {entry.text}", "dim", hang=6)
    if len(entries) > _MOST_ENTRIES:
        page.say(f"    … and {len(entries) - _MOST_ENTRIES:,} more.", "dim")
