"""Finds the stage in which a policy's failures usually begin."""

from collections import Counter

import numpy as np

from skytwin_replay.analysis.result_table import ResultTable
from skytwin_replay.runs.patterns.chance import binomial_tail
from skytwin_replay.runs.patterns.pattern import Pattern
from skytwin_replay.runs.patterns.trials import Trials

_LEAST_SHARE = 2 / 3


def usual_stage(failed: Trials, significance: float) -> Pattern | None:
    """Return the pattern if a stage has far more of the failures than its size accounts for."""
    shapes = failed.results.traits.map(lambda each: each.stages)
    having: Counter[str] = Counter()
    for stages, tasks in shapes.counts().items():
        for stage in stages:
            having[stage] += tasks
    for name, count in failed.stage.counts().most_common():
        if not name or count < _LEAST_SHARE * (of := having[name]):
            continue
        each = ((stages, failed.results.only(rows)) for stages, rows in shapes.rows().items())
        # Where the chances differ, the binomial of their mean overstates the tail (Hoeffding).
        chance = sum(_chances(name, stages, own) for stages, own in each if name in stages) / of
        if len(having) * binomial_tail(count, of, chance) <= significance:
            which = "" if of == len(failed) else " that have one"
            text = (
                f"Its failures begin in the {name} stage, in {count:,} of {of:,} failed "
                f"tasks{which}."
            )
            return Pattern("stage", text, count, of)
    return None


def _chances(name: str, stages: tuple[str, ...], results: ResultTable) -> float:
    """Return the sum of the chances that a random failure of each task begins in a stage.

    Each is the larger of that for a random stage and that for a random row of the reference.
    """
    rows = np.frombuffer(b"".join(results.stage_rows), "<f8").reshape(len(results), len(stages))
    by_rows = rows[:, stages.index(name)] / np.maximum(rows.sum(axis=1), 1)
    return float(np.maximum(1 / len(stages), by_rows).sum())
