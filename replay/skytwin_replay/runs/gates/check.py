"""Checking a run against its gates, and telling a broken set-up from bad flying."""

import math
import operator
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from skytwin_core.utils.arrays import rounded
from skytwin_core.utils.text import count
from skytwin_replay.analysis.metrics.built_in import HOLDS, LANDED, RUN_OUT
from skytwin_replay.analysis.result import Result
from skytwin_replay.readers.base import Skipped
from skytwin_replay.runs.comparison.compare import paired_difference
from skytwin_replay.runs.gates.definition import Gate
from skytwin_replay.runs.statistics import Range
from skytwin_replay.runs.summary import counted, verdict_of

_SIGNS = {
    ">=": operator.ge,
    "<=": operator.le,
    ">": operator.gt,
    "<": operator.lt,
    "==": operator.eq,
}
_ROUNDING = 1e-9
"""The mean of three flights that each scored 0.7 comes out just under it."""
_NO_MESH = "Pass --scene or --scenes."
"""The reason for a result of an earlier SkyTwin, which knew no other."""
_MOST_REASONS = 2


@dataclass(frozen=True)
class GateEntry:
    """An episode or an input that a gate reports, with a sentence about it."""

    name: str
    path: str
    text: str


@dataclass(frozen=True)
class GateResult:
    """The result of one gate."""

    gate: str
    passed: bool
    text: str
    """What was measured, or why nothing could be."""
    value: float | None = None
    """The mean, the worst episode's value, or the mean change. None if any part is not known."""
    interval: Range | None = None
    """Of the change, for `no-worse`."""
    episodes: tuple[GateEntry, ...] = ()
    """Those that made it fail, worst first."""


@dataclass(frozen=True)
class GateReport:
    """The results of all the gates on one run."""

    passed: bool
    """Every gate passed, and nothing is broken. With no gates, it is true."""
    checks: tuple[GateResult, ...]
    broken: tuple[GateEntry, ...]
    """What says nothing of the policy: skipped inputs, lost links and unfinished flights."""


def check_run(
    gates: Sequence[Gate],
    results: Sequence[Result],
    skipped: Sequence[Skipped] = (),
    baseline: Sequence[Result] = (),
) -> GateReport:
    """Check a run against its gates.

    `baseline` is the earlier run that `no-worse` gates compare with.
    """
    kept, earlier = counted(results), counted(baseline)
    checks = tuple(_check(gate, kept, earlier) for gate in gates)
    broken = [GateEntry(item.path.name, str(item.path), item.reason) for item in skipped]
    broken += [_entry(result, why) for result in results if (why := why_broken(result))]
    broken += [_entry(r, f"In the baseline: {why}") for r in baseline if (why := why_broken(r))]
    passed = not gates or (not broken and all(check.passed for check in checks))
    return GateReport(passed, checks, tuple(broken))


def worst_of(gates: Sequence[Gate], variants: Mapping[str, GateReport]) -> GateReport:
    """Return one report for several variants, with each gate as its worst variant did."""
    checks = []
    for number, gate in enumerate(gates):
        own = {name: checked.checks[number] for name, checked in variants.items()}
        worst = min(own, key=lambda name: _standing(gate, own[name]))
        checks.append(replace(own[worst], text=f"{worst}: {own[worst].text}"))
    broken = dict.fromkeys(entry for checked in variants.values() for entry in checked.broken)
    passed = all(checked.passed for checked in variants.values())
    return GateReport(passed, tuple(checks), tuple(broken))


def why_broken(result: Result) -> str | None:
    """Return what was wrong with the set-up of a flight, or None if nothing was.

    A policy that crashes, stalls or trips a safety limit is no fault of the set-up.
    """
    diagnosis = result.diagnosis
    if diagnosis is None:
        return "The flight has no end: its file is cut off, or still being written."
    is_spoilt_link = result.link_faults and result.ending not in ("interrupted", "server_error")
    if is_spoilt_link and result.started:
        return None
    if result.ending in ("link_lost", "server_error"):
        lost = (finding.text for finding in diagnosis.findings if finding.kind == result.ending)
        return next(lost, diagnosis.summary)
    if not result.started:
        return diagnosis.summary if result.success is False else None
    if result.ending == "interrupted":
        return "The flight was interrupted."
    return (
        diagnosis.summary if (diagnosis.cause, diagnosis.layer) == ("safety_stop", "link") else None
    )


def _check(gate: Gate, results: Sequence[Result], baseline: Sequence[Result]) -> GateResult:
    results = [result for result in results if gate.applies_to(result)]
    if not results:
        return GateResult(str(gate), False, "There is no finished episode that has this score.")
    if gate.kind == "no-worse":
        return _no_worse(gate, results, [result for result in baseline if gate.applies_to(result)])
    known = [(float(v), result) for result in results if (v := gate.value_of(result)) is not None]
    if len(known) < len(results):
        return _unknown(gate, results)
    known.sort(key=lambda pair: pair[0], reverse=_is_a_ceiling(gate))
    short = tuple(
        _entry(result, f"{gate.score} is {_figure(value, gate.limit)}. {verdict_of(result)}")
        for value, result in known
        if not _meets(gate, value)
    )
    episodes = count(len(known), "episode")
    if gate.kind == "every":
        worst = known[0][0]
        text = f"Met by {len(known) - len(short):,} of {episodes}"
        text += "." if gate.metric.is_rate else f"; the worst has {_figure(worst, gate.limit)}."
        return GateResult(str(gate), not short, text, worst, episodes=short)
    mean = math.fsum(value for value, _ in known) / len(known)
    passed = _meets(gate, mean)
    text = f"The mean of {episodes} is {_figure(mean, gate.limit)}."
    return GateResult(str(gate), passed, text, mean, episodes=() if passed else short)


def _no_worse(gate: Gate, results: Sequence[Result], baseline: Sequence[Result]) -> GateResult:
    """Compare a score with the baseline's, task by task.

    It passes only if even the bad end of the paired interval is within the margin.
    """
    change, not_flown = paired_difference(baseline, results, gate.metric.name, gate.value_of)
    if change.unknown:
        return _unknown(gate, [*results, *baseline])
    if change.mean is None:
        return GateResult(str(gate), False, "No task with this score is also in the baseline.")
    text = f"It changed by {rounded(change.mean, 3):+.3f} over {count(change.n, 'task')}"
    left_out = f" Left out: {count(not_flown, 'task')} of the baseline's." if not_flown else ""
    if change.interval is None:
        text += f", which gives no interval. Fly at least two.{left_out}"
        return GateResult(str(gate), False, text, change.mean)
    low, high = change.interval
    loss, most = (change.mean, high) if gate.metric.better == "lower" else (-change.mean, -low)
    passed = most <= gate.limit + _ROUNDING
    text += f" (95 % interval {rounded(low, 3):+.3f} to {rounded(high, 3):+.3f})."
    if not passed and loss <= gate.limit:
        text += " That cannot rule out a loss beyond the margin: fly more tasks, or widen it."
    return GateResult(str(gate), passed, text + left_out, change.mean, change.interval)


def _unknown(gate: Gate, results: Sequence[Result]) -> GateResult:
    """Return a failed check for a score that some episodes lack.

    Leaving such episodes out could only flatter the run.
    """
    unknown = [result for result in results if gate.value_of(result) is None]
    text = f"Not known for {len(unknown):,} of {count(len(results), 'episode')}."
    needs_check = gate.metric.needs_mesh or gate.metric.is_outcome
    whys = [_why_unchecked(r) if needs_check else "" for r in unknown]
    if reasons := list(dict.fromkeys(filter(None, whys))):
        text += f" Collisions were not checked. {' '.join(reasons[:_MOST_REASONS])}"
    elif gate.score == "ntp" and any(r.started and not r.stages for r in unknown):
        text += " It needs the route's stages: pass --stages."
    elif gate.metric in (HOLDS, LANDED, RUN_OUT):
        text += " It needs a flight with physics, recorded until it came to rest after its ending."
    episodes = (
        _entry(result, f"{gate.score} is not known. {why or verdict_of(result)}")
        for result, why in zip(unknown, whys, strict=True)
    )
    return GateResult(str(gate), False, text, episodes=tuple(episodes))


def _why_unchecked(result: Result) -> str:
    """Return why a flight's collisions were not checked, or nothing if they were."""
    is_unchecked = result.started and result.metrics.get("collision") is None
    return result.why_unchecked or (_NO_MESH if is_unchecked and not why_broken(result) else "")


def _meets(gate: Gate, value: float) -> bool:
    level = abs(value - gate.limit) <= _ROUNDING
    return bool(_SIGNS[gate.sign](gate.limit if level else value, gate.limit))


def _is_a_ceiling(gate: Gate) -> bool:
    return gate.metric.better == "lower" if gate.sign in ("", "==") else gate.sign.startswith("<")


def _standing(gate: Gate, check: GateResult) -> tuple[bool, float]:
    """Return a sort key that puts the worst check first."""
    if check.value is None:
        return check.passed, -math.inf
    return check.passed, -check.value if _is_a_ceiling(gate) else check.value


def _figure(value: float, limit: float) -> str:
    """Return a value as text, with more digits near the limit so that a near miss shows."""
    return f"{value:.9g}" if _ROUNDING < abs(value - limit) < 1e-3 else f"{round(value, 3):g}"


def _entry(result: Result, text: str) -> GateEntry:
    return GateEntry(result.name, result.path, text)
