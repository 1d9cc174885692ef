"""Finds what the failures of a run share, where chance is an unlikely reason for it."""

import os
from collections.abc import Sequence
from dataclasses import replace
from typing import get_args

import numpy as np

from skytwin_core.utils.columns import Labels
from skytwin_core.utils.text import count
from skytwin_replay.analysis.result import Result
from skytwin_replay.analysis.result_table import ResultTable
from skytwin_replay.runs.patterns.chance import SIGNIFICANCE
from skytwin_replay.runs.patterns.destinations import destinations
from skytwin_replay.runs.patterns.groups import failing_groups
from skytwin_replay.runs.patterns.pattern import Kind, Pattern
from skytwin_replay.runs.patterns.stages import usual_stage
from skytwin_replay.runs.patterns.steps import step_length
from skytwin_replay.runs.patterns.trials import Trials, trials_of
from skytwin_replay.runs.policy_labels import policy_labels

__all__ = ["Pattern", "patterns_of"]

_EPISODES = f"{os.sep}episodes{os.sep}"
"""Each variant of a suite keeps its flights in a folder of this name."""


def patterns_of(results: Sequence[Result]) -> tuple[Pattern, ...]:
    """Return the patterns of some finished episodes, most telling first.

    A suite's variants are different policies, vehicles or faults, so each is searched alone.
    """
    variants = _by_variant(ResultTable.of(results))
    found = [
        replace(pattern, variant=name, text=f"{name}: {pattern.text}") if name else pattern
        for name, own in variants.items()
        for pattern in _of_one_policy(own, SIGNIFICANCE / len(variants))
    ]
    return tuple(sorted(found, key=lambda pattern: get_args(Kind).index(pattern.kind)))


def _of_one_policy(results: ResultTable, significance: float) -> list[Pattern]:
    trials = trials_of(results)
    failed = trials.only(trials.failed)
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


def _how_counted(results: ResultTable, trials: Trials) -> str:
    """Return what a reader must know where the tasks counted are not simply the episodes."""
    flights, remarks = int(trials.flights.sum()), []
    if flights > len(trials):
        remarks.append("a repeated task counts once, by most of its flights")
    if left_out := len(results) - flights:
        remarks.append(f"without {count(left_out, 'flight')} that did not test the policy")
    return f" ({'; '.join(remarks).capitalize()}.)" if remarks else ""


def _by_variant(results: ResultTable) -> dict[str, ResultTable]:
    """Return the results of each variant, by its folder's name. A lone variant has no name."""
    places = results.folder.paired(Labels([False, True], results.is_mcap.astype(np.int32)))
    by_folder = places.map(
        lambda p: f"{p[0]}{os.sep}".rpartition(_EPISODES)[0] if p[1] else ""
    ).rows()
    outside = by_folder.pop("", none := np.zeros(0, np.int64))
    traits = results.traits[outside]
    labels = policy_labels(traits.counts())
    names = traits.map(lambda each: each.variant or labels.get(each.policy, "other episodes"))
    loose = {name: outside[rows] for name, rows in names.rows().items()}
    if len(by_folder) + len(loose) < 2:
        return {"": results}
    paths = {folder: os.path.realpath(folder) for folder in by_folder}
    tops = [os.path.dirname(path) for path in paths.values()]  # noqa: PTH120
    top = os.path.commonpath(tops) if tops else ""
    named = {os.path.relpath(paths[folder], top): own for folder, own in by_folder.items()}
    return {
        name: results.only(np.append(named.get(name, none), loose.get(name, none)))
        for name in named | loose
    }
