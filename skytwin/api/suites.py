"""Flying many episodes from Python."""

import logging
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from pydantic_core import to_jsonable_python

from skytwin.api.messages import SUITES, in_python_terms
from skytwin.api.results import Results
from skytwin_core.files.access import expanded
from skytwin_core.utils.errors import SkyTwinError
from skytwin_core.utils.validation import validated
from skytwin_eval.margins.flying import find_margins
from skytwin_eval.margins.plan import MarginPlan, suite_of_one_task
from skytwin_eval.margins.search import USUAL_TRIALS
from skytwin_eval.suites.checks import SuiteChecks
from skytwin_eval.suites.flying import fly_suite
from skytwin_eval.suites.suite import check_flights, read_suite, suite_of
from skytwin_eval.suites.suite_file import SuiteFile
from skytwin_eval.suites.workers.executors import ExecutorOptions
from skytwin_hil.flight.options import Choice
from skytwin_replay.episode.config import Latency
from skytwin_replay.readers.base import LoadOptions
from skytwin_replay.runs.gates.check import GateReport, check_run
from skytwin_replay.runs.margins.margin import Margin
from skytwin_replay.runs.run import load_run

log = logging.getLogger("skytwin")

_NO_FILE = Path("suite")
"""Stands for the file of a suite that is given as a table."""


class SuiteResults(Results):
    """The results of a suite, with how each variant did against the gates."""

    gates: dict[str, GateReport]
    passed: bool
    """Whether `skytwin eval` would exit with 0: the gates held, and no episode was cut short."""


@in_python_terms(SUITES)
def evaluate(
    suite: str | Path | Mapping[str, Any],
    *,
    out: str | Path,
    gates: str | Sequence[str] = (),
    baseline: str | Path | None = None,
    workers: int | None = None,
    ray: str | None = None,
    gpus: float | None = None,
    batch: int | None = None,
    px4: str | None = None,
    ardupilot: str | None = None,
) -> SuiteResults:
    """Fly a suite into the folder `out`, or resume it there, as `skytwin eval` does.

    `suite` is a suite file, "demo", or such a file's table, whose paths start at the working
    folder. Episodes that broke have no result: they are in `skipped`, and `passed` is then False.
    """
    options, folder = ExecutorOptions.of(workers, ray, gpus, batch), expanded(out)
    programs = {"px4": px4, "ardupilot": ardupilot}
    if isinstance(suite, Mapping):
        table = to_jsonable_python(dict(suite), fallback=_refuse_object)
        chosen = suite_of(validated(SuiteFile, table, _NO_FILE), _NO_FILE, programs)
    else:
        chosen = read_suite(expanded(suite), programs)
    earlier = None if baseline is None else expanded(baseline)
    checks = SuiteChecks.of(chosen, folder, _listed(gates), earlier)
    check_flights(chosen)
    tallies = fly_suite(chosen, folder, options)
    if tallies.stopped_by:
        raise tallies.stopped_by
    reading = LoadOptions(rules=chosen.file.rules)
    results = SuiteResults(load_run([folder], reading), SUITES)
    for reason in results.skipped:
        log.warning("Skipped: %s", reason)
    results.gates = {}
    for name in (variant.name for variant in chosen.variants if checks.gates):
        own = load_run([folder / name], reading)
        like = load_run([checks.baselines[name]], reading) if checks.baselines else own.only([], [])
        skipped = [*own.skipped, *like.skipped]
        results.gates[name] = check_run(checks.gates, own.results, skipped, like.results)
    is_whole = checks.is_whole(tallies, results)
    results.passed = is_whole and all(each.passed for each in results.gates.values())
    return results


@in_python_terms(SUITES)
def margins(
    scene: str | Path,
    task: str | Path,
    policy: Choice = "expert",
    *,
    vary: Mapping[str, tuple[float, float]],
    out: str | Path,
    vehicle: Choice = "quadrotor",
    gates: str | Sequence[str] = (),
    seed: int = 0,
    seeds: int = 1,
    target: str | None = None,
    length: str | None = None,
    latency_s: Latency = "measured",
    trials: int = USUAL_TRIALS,
    workers: int | None = None,
    ray: str | None = None,
    px4: str | None = None,
    ardupilot: str | None = None,
) -> list[Margin]:
    """Find how much of each setting in `vary` a policy survives, as `skytwin margins` does.

    `vary` gives each setting's two ends, as in `{"wind.speed_m_s": (0, 20)}`. `policy` and
    `vehicle` are each what their flag takes, or their table in a suite file.
    """
    suite = suite_of_one_task(
        str(scene),
        str(task),
        _entry(policy),
        _entry(vehicle),
        programs={"px4": px4, "ardupilot": ardupilot},
        target=target,
        length=length,
        first_seed=seed,
        seeds=seeds,
        latency_s=latency_s,
    )
    ranges = validated(dict[str, tuple[float, float]], vary, "vary").items()
    plan = MarginPlan.of(suite, ((name, *ends) for name, ends in ranges), _listed(gates))
    if plan.gates:
        raise SkyTwinError(f"'{plan.gates[0]}' only sets an exit status. Check `holds_at` instead.")
    options = ExecutorOptions.of(workers, ray, None, None)
    found = find_margins(plan, expanded(out), options, trials)
    if found.tallies.stopped_by:
        raise found.tallies.stopped_by
    return found.margins


def _listed(gates: str | Sequence[str]) -> Sequence[str]:
    return [gates] if isinstance(gates, str) else gates


def _entry(choice: Choice) -> dict[str, Any]:
    entry = dict(choice) if isinstance(choice, Mapping) else {"use": choice}
    plain: dict[str, Any] = to_jsonable_python(entry, fallback=_refuse_object)
    return plain


def _refuse_object(value: object) -> None:
    raise SkyTwinError(
        f"A suite cannot hold {value!r:.80}, since each worker loads its own policy. Name it, as "
        'in "my.py:Policy".'
    )
