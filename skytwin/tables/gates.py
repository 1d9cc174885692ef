"""What a command prints of its gates."""

from collections.abc import Sequence

from rich.console import Console

from skytwin.tables.page import MARKS, Page
from skytwin_replay.gates_check import Checked, Entry
from skytwin_scene.wording import count

_MOST_ENTRIES = 3


def print_gates(run: str, checked: Checked, console: Console | None = None) -> None:
    page = Page(console)
    page.say("")
    page.heading(f"Gates on {run}")
    for check in checked.checks:
        mark = MARKS[check.passed]
        page.say(f"{mark} {check.gate}  {check.text}", str(mark.style))
        _print_entries(page, check.episodes)
    if checked.broken:
        page.say(f"! Broken infrastructure: {count(len(checked.broken), 'error')}.", "yellow")
        _print_entries(page, checked.broken)
    passed = sum(check.passed for check in checked.checks)
    errors = f", with {count(len(checked.broken), 'error')}" * bool(checked.broken)
    total = count(len(checked.checks), "gate")
    page.heading(f"{MARKS[checked.passed]} {passed} of {total} passed{errors}")


def _print_entries(page: Page, entries: Sequence[Entry]) -> None:
    for entry in entries[:_MOST_ENTRIES]:
        page.say(f"    {entry.name}: {entry.text}", "dim")
    if len(entries) > _MOST_ENTRIES:
        page.say(f"    … and {len(entries) - _MOST_ENTRIES:,} more.", "dim")
