"""A probe's result on the terminal."""

from collections.abc import Sequence
from pathlib import Path

from skytwin.cli.output.console import MARKS, MOST_ROWS, NOT_KNOWN, Page
from skytwin_core.utils.arrays import rounded
from skytwin_core.utils.text import count
from skytwin_replay.runs.probes.result import Agreement, GroupAgreement, Probe, ProbedStep

_INPUTS = {
    "image": "Another picture",
    "first_image": "Another first picture",
    "prompt": "Another target",
    "paraphrase": "The same in other words",
    "state": "A shifted position",
}
_MEMORY = {True: " It has a memory.", False: " It showed no memory.", None: ""}


def print_probe(probe: Probe, kept: Path, is_whole: bool) -> None:
    """Print the measurements, and then the findings, so that those stay on the screen."""
    page = Page(whole_lines=True)
    page.heading(f"Probe of {probe.policy}")
    page.say(
        f"{probe.queries:,} of {probe.budget:,} queries, from "
        f"{count(len(probe.episodes), 'episode')}.{_MEMORY[probe.has_memory]}"
    )
    if is_whole:
        _print_reference(page, probe)
        _print_inputs(page, probe)
        _print_stages(page, probe)
    for step in probe.steps[:1]:
        _print_step(page, step)
    if is_whole:
        page.heading("Findings")
        for finding in probe.findings:
            page.say(f"{finding.kind}: {finding.text}", hang=2)
            page.say(f"Try: {finding.advice}", "dim", indent=2)
        if not probe.findings:
            page.say("None, in what could be tested." if probe.notes else "None.")
    for note in probe.notes:
        page.say(f"Note: {note}", "yellow", hang=2)
    page.verbatim(f"Kept in {kept}", "dim")


def _print_reference(page: Page, probe: Probe) -> None:
    along = probe.along_reference
    if not along.n:
        return
    page.heading("Along the expert's route (medians)")

    def rows(groups: Sequence[GroupAgreement]) -> list[list[str]]:
        return [_agreement(group.name, group) for group in groups[:MOST_ROWS] if len(groups) > 1]

    worst = sorted(along.by_target, key=lambda group: -(group.error_m or 0))
    header = ["", "Answers", "Error", "Gain", "Direction", "Turn gain"]
    groups = rows(along.by_stage), rows(worst), rows(along.by_split)
    page.table(header, [_agreement("All", along)], *groups)
    if max(len(along.by_stage), len(worst)) > MOST_ROWS:
        page.say("--json lists the other stages and targets.", "dim")


def _agreement(name: str, own: Agreement) -> list[str]:
    figures = (
        _number(own.error_m, " m"),
        _number(own.gain),
        _number(own.direction_error_deg, "°", 0),
    )
    return [name, str(own.n), *figures, _number(own.turn_gain)]


def _print_inputs(page: Page, probe: Probe) -> None:
    if not probe.effects:
        return
    page.heading("One input changed (means)")
    has_choices = any(effect.changed_choices for effect in probe.effects)
    rows = [["Asked again", "", _number(probe.noise_m, " m"), "", *[""] * has_choices]]
    for effect in probe.effects:
        moved, share = effect.moved_m, effect.changed_choices
        row = [_INPUTS[effect.input], str(moved.n), _number(moved.value, " m")]
        row.append(_number(effect.turned_deg.value, "°", 0))
        rows.append(row + [_number(100 * share.value if share else None, " %", 0)] * has_choices)
    page.table(["", "Answers", "Moved", "Turned", *["Other choice"] * has_choices], rows)


def _print_stages(page: Page, probe: Probe) -> None:
    if not probe.stages:
        return
    page.heading("Each stage from its start")
    order = [group.name for group in probe.along_reference.by_stage]
    names = dict.fromkeys(f"{trial.task or 'route'}: {trial.stage}" for trial in probe.stages)
    rows = []
    for name in sorted(names, key=lambda name: order.index(name) if name in order else len(order)):
        own = [t for t in probe.stages if f"{t.task or 'route'}: {t.stage}" == name]
        flown = [MARKS[trial.passed] for trial in own if trial.next_stage is None]
        left = [trial.passed for trial in own if trial.next_stage]
        moved_on = f"{sum(left)} of {len(left)}" if left else NOT_KNOWN
        rows.append([name, flown[0] if flown else NOT_KNOWN, moved_on])
    page.table(["", "Flies it", "Moves on"], rows)


def _print_step(page: Page, step: ProbedStep) -> None:
    page.heading(f"Step {step.step} of {step.episode}")
    rows = [
        [a.label, _number(a.moved_m, " m"), a.choice or _number(a.turn_deg, "°", 0)]
        for a in step.answers
    ]
    page.table(["", "Moved", "Choice" if step.answers[0].choice else "Turn"], rows)
    if heat := step.heat_map:
        page.say(
            f"Covering each part of the {heat.camera} camera's picture moves it by, in metres:"
        )
        for row in heat.change_m:
            page.verbatim("".join(f"{change_m:7.2f}" for change_m in row))


def _number(value: float | None, unit: str = "", digits: int = 2) -> str:
    return NOT_KNOWN if value is None else f"{rounded(value, digits):.{digits}f}{unit}"
