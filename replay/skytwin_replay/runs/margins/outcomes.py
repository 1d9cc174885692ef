"""What the flights at one value of a varied setting show."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

from skytwin_replay.analysis.result import Result
from skytwin_replay.episode.faults import unmet_note
from skytwin_replay.readers.index.trial import VariedRange
from skytwin_replay.runs.gates.check import GateResult, check_run
from skytwin_replay.runs.gates.definition import parse_gate
from skytwin_replay.runs.run import Run
from skytwin_replay.runs.summary import cause_of, verdict_of, worst_first

Outcome = Literal["holds", "fails", "mixed", "unknown"]

_POLICY_BROKE = ("policy_error", "policy_stall")


@dataclass(frozen=True)
class TriedValue:
    """One value of a setting, with the outcome of every attempt at it."""

    value: float
    outcome: Outcome
    """`mixed` if the gates held in one attempt and failed in another."""
    text: str
    """What its episode did, or why the outcome is not known."""
    episode: str | None = None
    """The flight that shows the outcome best: the worst of them."""
    gate: str | None = None
    """The first gate that failed."""
    cause: str | None = None
    """The diagnosis of the episode that failed it, if that names a cause."""
    attempts: int = 1
    held: int = 0
    """How many of the attempts held."""
    flights: int = 0
    identical: bool = True
    """Whether every attempt gave the very same scores."""

    @property
    def has_failed(self) -> bool:
        return self.outcome in ("fails", "mixed")


def tried_value(value: float, attempts: Sequence[Run], varied: VariedRange) -> TriedValue:
    """Return the outcome at a value. One attempt that failed outweighs all the others."""
    each = [_attempt(value, run, varied) for run in attempts]
    worst = min(each, key=lambda tried: ("fails", "unknown", "holds").index(tried.outcome))
    held = sum(tried.outcome == "holds" for tried in each)
    scores = [[result.scores for result in run.results] for run in attempts]
    return replace(
        worst,
        outcome="mixed" if held and worst.has_failed else worst.outcome,
        attempts=len(each),
        held=held,
        flights=sum(len(run.results) for run in attempts),
        identical=all(own == scores[0] for own in scores),
    )


def _attempt(value: float, run: Run, varied: VariedRange) -> TriedValue:
    where = f"{run.name}: its gate"
    gates = [parse_gate(text, run.rules, where) for text in varied.gates if run.results]
    checked = check_run(gates, run.results, run.skipped)
    if checked.broken or not run.results:
        why = checked.broken[0].text if checked.broken else "It has not been flown."
        return TriedValue(value, "unknown", why)
    unmet = [check for check in checked.checks if not check.passed]
    if failed := next((check for check in unmet if check.value is not None), None):
        return _failure(value, failed, run.results)
    worst = min(run.results, key=worst_first)
    if unmet:
        return TriedValue(value, "unknown", f"{unmet[0].gate}: {unmet[0].text}", worst.path)
    if cut := next((result for result in run.results if result.ending in _POLICY_BROKE), None):
        why = f"The gates held only on a flight that was cut short. {verdict_of(cut)}"
        return TriedValue(value, "unknown", why, cut.path)
    fault, _, number = varied.name.rpartition(".")
    spared = next((result for result in run.results if unmet_note(fault) in result.notes), None)
    if spared and number != "from_s":
        return TriedValue(value, "unknown", unmet_note(fault), spared.path)
    return TriedValue(value, "holds", verdict_of(worst), worst.path)


def _failure(value: float, check: GateResult, results: Sequence[Result]) -> TriedValue:
    """Return a failure, told by its diagnosis alone where that is why the gate failed."""
    if not check.episodes:
        return TriedValue(value, "fails", f"{check.gate}: {check.text}", gate=check.gate)
    entry = check.episodes[0]
    result = next(result for result in results if result.path == entry.path)
    cause = None if cause_of(result) == "none" else cause_of(result)
    is_told = cause and entry.text.startswith(("success ", f"{cause} "))
    text = verdict_of(result) if is_told else entry.text
    return TriedValue(value, "fails", text, result.path, check.gate, cause)
