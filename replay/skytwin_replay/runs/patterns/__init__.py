"""Finds what the failures of a run share, where chance is an unlikely reason for it."""

import os
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import get_args

from skytwin_core.utils.text import count
from skytwin_replay.analysis.result import Result
from skytwin_replay.runs.patterns.chance import SIGNIFICANCE
from skytwin_replay.runs.patterns.destinations import destinations
from skytwin_replay.runs.patterns.groups import failing_groups
from skytwin_replay.runs.patterns.pattern import Kind, Pattern
from skytwin_replay.runs.patterns.stages import usual_stage
from skytwin_replay.runs.patterns.steps import step_length
from skytwin_replay.runs.patterns.trials import Trial, trials_of
from skytwin_replay.runs.policy_labels import policy_labels

__all__ = ["Pattern", "patterns_of"]

_EPISODES = f"{os.sep}episodes{os.sep}"
"""Each variant of a suite keeps its flights in a folder of this name."""


def patterns_of(results: Sequence[Result]) -> tuple[Pattern, ...]:
    """Return the patterns of some finished episodes, most telling first.

    A suite's variants are different policies, vehicles or faults, so each is searched alone.
    """
    variants = _by_variant(results)
    found = [
        replace(pattern, variant=name, text=f"{name}: {pattern.text}") if name else pattern
        for name, own in variants.items()
        for pattern in _of_one_policy(own, SIGNIFICANCE / len(variants))
    ]
    return tuple(sorted(found, key=lambda pattern: get_args(Kind).index(pattern.kind)))


def _of_one_policy(results: Sequence[Result], significance: float) -> list[Pattern]:
    trials = trials_of(results)
    failed = [trial for trial in trials if trial.failed]
    if not failed:
        return []
    found = [
        step_length(failed, significance),
        *destinations(trials, significance),
        *failing_groups(trials, significance),
        usual_stage(failed, significance),
    ]
    remark = _how_counted(results, trials)
    return [replace(pattern, text=pattern.text + remark) for pattern in found if pattern]


def _how_counted(results: Sequence[Result], trials: Sequence[Trial]) -> str:
    """Return what a reader must know where the tasks counted are not simply the episodes."""
    flights, remarks = sum(trial.flights for trial in trials), []
    if flights > len(trials):
        remarks.append("a repeated task counts once, by most of its flights")
    if left_out := len(results) - flights:
        remarks.append(f"without {count(left_out, 'flight')} that did not test the policy")
    return f" ({'; '.join(remarks).capitalize()}.)" if remarks else ""


def _by_variant(results: Sequence[Result]) -> dict[str, Sequence[Result]]:
    """Return the results of each variant, by its folder's name. A lone variant has no name."""
    by_folder, loose, outside = defaultdict(list), defaultdict(list), []
    for result in results:
        if result.path.endswith(".mcap") and (folder := result.path.rpartition(_EPISODES)[0]):
            by_folder[folder].append(result)
        else:
            outside.append(result)
    labels = policy_labels(outside)
    for result in outside:
        loose[result.variant or labels.get(result.policy, "other episodes")].append(result)
    if len(by_folder) + len(loose) < 2:
        return {"": results}
    paths = {folder: os.path.realpath(folder) for folder in by_folder}
    tops = [os.path.dirname(path) for path in paths.values()]  # noqa: PTH120
    top = os.path.commonpath(tops) if tops else ""
    named = {os.path.relpath(paths[folder], top): own for folder, own in by_folder.items()}
    return {name: [*named.get(name, ()), *loose.get(name, ())] for name in named | loose}
