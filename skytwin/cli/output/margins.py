"""What `margins` prints."""

import shlex
from pathlib import Path

from skytwin.cli.output.console import MARKS, Page
from skytwin.cli.output.gates import print_gates
from skytwin_eval.margins.flying import FoundMargins
from skytwin_replay.runs.gates.check import GateReport
from skytwin_replay.runs.margins.margin import Margin


def print_margins(out: Path, found: FoundMargins, checked: GateReport) -> None:
    page = Page(whole_lines=True)
    page.heading(f"A value holds if {' and '.join(found.margins[0].varied.gates)}")
    for margin in found.margins:
        _print_margin(page, margin)
    page.say("")
    page.say(f"{found.tallies.flown:,} flown, {found.tallies.reused:,} reused.", "bold")
    if found.tallies.stopped_by or found.tallies.overall.broken:
        page.say("The same command flies what is missing.", "yellow")
    report = ["skytwin", "export", str(out), "--to", f"{out.resolve().name}.html"]
    page.verbatim(f"Draw the envelope: {shlex.join(report)}", "dim")
    if checked.checks:
        print_gates(found.run.name, checked, found.run.results)


def _print_margin(page: Page, margin: Margin) -> None:
    page.say("")
    if margin.why_unknown:
        page.say(f"{MARKS[None]} {margin.headline}", "yellow", hang=2)
    else:
        page.say(margin.headline)
    for caveat in margin.caveats:
        page.say(f"! {caveat}", "yellow", hang=2)
    if episodes := [side.episode for side in margin.sides if side.episode]:
        purpose = "Watch both sides" if len(episodes) > 1 else "Watch it"
        page.verbatim(f"{purpose}: {shlex.join(['skytwin', 'view', *episodes])}", "dim")
