"""Diagnosis rules from plugins. A rule adds a finding, or names a cause of its own."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

from skytwin_core.utils.arrays import vec3
from skytwin_core.utils.registry import Registry
from skytwin_replay.analysis.causes import CAUSES, Cause
from skytwin_replay.analysis.metrics.definition import ScoredFlight
from skytwin_replay.analysis.stages import Progress
from skytwin_replay.analysis.verdict import Diagnosis, Finding


@dataclass(frozen=True, eq=False)
class DiagnosisRule:
    """A check that runs after SkyTwin's own diagnosis, on every flight that has ended."""

    check: Callable[[ScoredFlight, Diagnosis], Finding | None]
    """Returns what it found, or None."""
    cause: Cause | None = None
    """A finding whose kind is this cause's name becomes the cause of a failed flight."""

    def __post_init__(self) -> None:
        if self.cause is not None and not isinstance(self.cause, Cause):
            raise ValueError("a rule's `cause` must be a skytwin.plugins.Cause")
        if self.cause is not None and self.cause.name in (*CAUSES, "none"):
            raise ValueError(f"the cause `{self.cause.name}` is SkyTwin's own")


DIAGNOSIS_RULES = Registry("diagnosis_rules", "diagnosis rule", DiagnosisRule, {})


def meaning_of(cause: str) -> str:
    """Return what a cause means, or nothing if it is from a plugin that is gone."""
    if cause in CAUSES:
        return CAUSES[cause].meaning
    declared = (rule.cause for rule in DIAGNOSIS_RULES.available().values() if rule.cause)
    return next((each.meaning for each in declared if each.name == cause), "")


def apply_rule(
    rule: DiagnosisRule, flight: ScoredFlight, diagnosis: Diagnosis, progress: Progress | None
) -> Diagnosis:
    """Return the diagnosis with what the rule found. Raise ValueError if that is not a finding.

    A rule's cause takes the place of SkyTwin's, which is kept as a finding. It never takes the
    place of an event that ended the flight, or of the cause that an earlier rule named.
    """
    if (found := rule.check(flight, diagnosis)) is None:
        return diagnosis
    finding, earlier = _checked(found, flight), CAUSES.get(diagnosis.cause)
    can_replace = flight.success is False and earlier is not None and not earlier.ends_flight
    if not (can_replace and rule.cause and rule.cause.name == finding.kind):
        return replace(diagnosis, findings=(*diagnosis.findings, finding))
    replaced = Finding(diagnosis.cause, diagnosis.summary, diagnosis.step, diagnosis.t_s)
    t_s = finding.t_s
    return replace(
        diagnosis,
        cause=finding.kind,
        summary=finding.text,
        layer=rule.cause.layer,
        step=finding.step,
        t_s=t_s,
        stage=None if t_s is None else _stage_at(progress, t_s),
        position_m=None if t_s is None else vec3(flight.flown.pose_at(t_s).position_m),
        findings=(replaced, *diagnosis.findings),
    )


def _checked(found: object, flight: ScoredFlight) -> Finding:
    """Return a plugin's finding as plain data, with both its step and its time if it gave one."""
    if not isinstance(found, Finding):
        raise ValueError(f"it returned {found!r:.60}, which is not a Finding or None")
    if not all(isinstance(text, str) and text for text in (found.kind, found.text)):
        raise ValueError("its finding's kind and text must be text")
    t_s, step_t_s = found.t_s, flight.episode.step_t_s
    if t_s is None and found.step is not None:
        if step_t_s is None or found.step not in range(len(step_t_s)):
            raise ValueError(f"its finding is at step {found.step!r}, which the flight lacks")
        t_s = step_t_s[found.step]
    if t_s is None:
        return found
    if not math.isfinite(t_s):
        raise ValueError(f"its finding's time is {t_s}")
    return Finding(found.kind, found.text, flight.episode.step_at(t_s), float(t_s))


def _stage_at(progress: Progress | None, t_s: float) -> int | None:
    stages = progress.stages if progress else ()
    return next((s.id for s in stages if s.span_s and s.span_s[0] <= t_s <= s.span_s[1]), None)
