"""Flying a search for margins: a suite that grows by one trial of each setting at a time."""

import logging
from dataclasses import dataclass, replace
from pathlib import Path

from skytwin_core.files.access import read_json
from skytwin_core.utils.validation import validated
from skytwin_eval.margins.plan import MarginPlan
from skytwin_eval.margins.search import USUAL_TRIALS, next_value
from skytwin_eval.margins.settings import variant_for
from skytwin_eval.suites.flying import fly_suite
from skytwin_eval.suites.progress import Tallies
from skytwin_eval.suites.resume.ledger import RunFile
from skytwin_eval.suites.variants import Variant
from skytwin_eval.suites.workers.executors import ExecutorOptions
from skytwin_replay.readers.base import LoadOptions
from skytwin_replay.readers.index.file import SETTINGS
from skytwin_replay.readers.index.trial import MarginTrial
from skytwin_replay.runs.margins.margin import Margin
from skytwin_replay.runs.margins.reading import margins_of
from skytwin_replay.runs.run import Run, load_run

log = logging.getLogger("skytwin")


@dataclass(frozen=True)
class FoundMargins:
    """The margins of a plan, in its order, with the run that shows them."""

    margins: list[Margin]
    run: Run
    tallies: Tallies


def find_margins(
    plan: MarginPlan, out: Path, options: ExecutorOptions, trials: int = USUAL_TRIALS
) -> FoundMargins:
    """Search for each margin. What the folder already holds of this search is not flown again."""
    base = plan.suite.variants[0]
    first = [*_earlier_trials(plan, out), *(MarginTrial(each, each.mild) for each in plan.ranges)]
    variants = {trial.name: variant_for(base, trial) for trial in first}
    latest: dict[str, float] = {}

    def more() -> list[Variant]:
        added = []
        for varied, margin in zip(plan.ranges, _read(plan, out)[0], strict=True):
            flown = {each.value: each for each in margin.tried}
            if last := flown.get(latest.pop(varied.name, float("nan"))):
                log.info("%s: %s", varied.words.phrase(last.value), last.outcome)
            limits = [gate.limit for gate in plan.gates if gate.name == varied.name]
            if (value := next_value(margin, limits, trials)) is not None:
                trial = MarginTrial(varied, value)
                while trial.name in variants:
                    trial = replace(trial, attempt=trial.attempt + 1)
                variants[trial.name], latest[varied.name] = variant_for(base, trial), value
                added.append(variants[trial.name])
        return added

    if len(first) == len(plan.ranges):
        latest |= {each.name: each.mild for each in plan.ranges}
    tallies = fly_suite(replace(plan.suite, variants=tuple(variants.values())), out, options, more)
    return FoundMargins(*_read(plan, out), tallies)


def _read(plan: MarginPlan, out: Path) -> tuple[list[Margin], Run]:
    run = load_run([out], LoadOptions(rules=plan.suite.file.rules), quiet=True)
    found = {margin.name: margin for margin in margins_of(run)}
    return [found[each.name] for each in plan.ranges], run


def _earlier_trials(plan: MarginPlan, out: Path) -> list[MarginTrial]:
    """Return the trials that an earlier command flew, under the present ranges and gates."""
    if not ((path := out / SETTINGS).is_file() and any(out.rglob("*.mcap"))):
        return []
    stored = validated(RunFile, read_json(path, "run's settings"), path).variants
    trials = [validated(MarginTrial, each["trial"], path) for each in stored if each.get("trial")]
    ranges = {each.name: each for each in plan.ranges}
    return [replace(trial, varied=ranges.get(trial.varied.name, trial.varied)) for trial in trials]
