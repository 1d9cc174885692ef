"""Finds the stage in which a policy's failures usually begin."""

from collections import Counter
from collections.abc import Sequence

from skytwin_replay.analysis.result import Result
from skytwin_replay.runs.patterns.chance import binomial_tail
from skytwin_replay.runs.patterns.pattern import Pattern
from skytwin_replay.runs.patterns.trials import Trial

_LEAST_SHARE = 2 / 3


def usual_stage(failed: Sequence[Trial], significance: float) -> Pattern | None:
    """Return the pattern if a stage has far more of the failures than its size accounts for."""
    blamed = Counter(trial.stage for trial in failed if trial.stage)
    results = [trial.result for trial in failed]
    having = Counter(stage.name for result in results for stage in result.stages)
    for name, count in blamed.most_common():
        if count < _LEAST_SHARE * (of := having[name]):
            continue
        # Where the chances differ, the binomial of their mean overstates the tail (Hoeffding).
        chance = sum(_chance_of(name, result) for result in results) / of
        if len(having) * binomial_tail(count, of, chance) <= significance:
            which = "" if of == len(failed) else " that have one"
            text = (
                f"Its failures begin in the {name} stage, in {count:,} of {of:,} failed "
                f"tasks{which}."
            )
            return Pattern("stage", text, count, of)
    return None


def _chance_of(name: str, result: Result) -> float:
    """Return the chance that a random failure begins in a stage, or 0 if the task lacks it.

    It is the larger of that for a random stage and that for a random row of the reference.
    """
    for index, stage in enumerate(result.stages):
        if stage.name == name:
            rows = result.stage_rows
            by_rows = sum(rows[index : index + 1]) / max(sum(rows), 1)
            return max(1 / len(result.stages), by_rows)
    return 0.0
