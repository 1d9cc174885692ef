"""Matches each variant of a run with its like in an earlier run, under one set of rules."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from skytwin_core.utils.errors import SkyTwinError
from skytwin_replay.episode.scoring_config import differences
from skytwin_replay.runs.run import Run

Parts = tuple[str, str, str] | None
"""The names of a variant's policy, vehicle and faults. Without an index, only the policy's."""


@dataclass(frozen=True)
class ComparableRuns:
    """Two runs under the same rules, so that a change of rules is not taken for a result."""

    before: Run
    after: Run
    remark: str | None
    """What a reader must know, if either was flown under other rules."""


def parts_of(variants: Mapping[str, Run], unnamed: str = "") -> dict[str, Parts]:
    """Return the parts of each variant. A run of one piece goes by the name `unnamed`."""
    return {name or unnamed: _parts(run) for name, run in variants.items()}


def _parts(run: Run) -> Parts:
    policy, *others = {traits.policy for traits in run.table.traits.counts()} or {None}
    unindexed = (policy, "", "") if policy and not others else None
    return next((s.indexed.header.parts for s in run.sources if s.indexed), unindexed)


def counterpart(
    variant: str, later: Mapping[str, Parts], earlier: Mapping[str, Parts], baseline: Path
) -> str:
    """Return the name of the earlier variant that one of the later ones is compared with.

    That is its namesake, or else the one with the same policy, vehicle and faults, since a
    variant's name grows with its suite. A run of one piece has one, unnamed, which suits any.
    """
    free = (name for name, parts in earlier.items() if name not in later and parts)
    for name in (variant, "", *(name for name in free if earlier[name] == later[variant])):
        if name in earlier:
            return name
    raise SkyTwinError(
        f"{baseline}: it has no variant `{variant or 'like this one'}`. Give one of its own "
        f"as the baseline: {', '.join(earlier)}."
    )


def under_same_rules(before: Run, after: Run) -> ComparableRuns:
    """Judge both by the later run's rules, or by the earlier's if only that is a suite's."""
    if not (before.sources and after.sources):
        return ComparableRuns(before, after, None)
    is_of_suite = any(source.own_rules for source in after.sources)
    ruling, other = (after, before) if is_of_suite else (before, after)
    remark = None
    if changed := differences(ruling.rules, other.rules):
        whose = "later" if is_of_suite else "earlier"
        remark = f"Their rules differ, so both are judged here by the {whose} run's: {changed}."
    return ComparableRuns(before.judged_by(ruling.rules), after.judged_by(ruling.rules), remark)
