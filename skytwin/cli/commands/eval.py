"""`skytwin eval`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from skytwin.cli.options import aircraft, gates, outputs
from skytwin.cli.options.workers import BatchOption, GpusOption, RayOption, WorkersOption

_SUITE = (
    "A suite file, or `demo` for all ten tasks in the demo town. `skytwin examples` copies out "
    "files to start from, in configs/suites."
)
_OUT = "The folder to record the run in. If it holds an unfinished run, that is resumed."
_CHECK = "Check the suite and print its plan, without flying it."


def evaluate(
    suite: Annotated[Path, Argument(metavar="SUITE.toml", help=_SUITE)],
    out: Annotated[Path, Option(metavar="DIR", help=_OUT)],
    workers: WorkersOption = None,
    ray: RayOption = None,
    gpus: GpusOption = None,
    batch: BatchOption = None,
    check: Annotated[bool, Option("--check", help=_CHECK)] = False,
    gate: gates.GateOption = None,
    baseline: gates.BaselineOption = None,
    junit: gates.JunitOption = None,
    force: outputs.ForceOption = False,
    px4: aircraft.Px4Option = None,
    ardupilot: aircraft.ArdupilotOption = None,
) -> None:
    """Fly, score and diagnose a suite of tasks, policies, vehicles, seeds and faults.

    Example: `skytwin eval demo --out runs/ten-tasks`
    """
    from skytwin.cli.eval import SuiteGates, print_plan
    from skytwin_eval.suites.flying import fly_suite
    from skytwin_eval.suites.suite import check_flights, read_suite
    from skytwin_eval.suites.workers.executors import ExecutorOptions
    from skytwin_replay.episode.scoring_config import ScoringConfig

    options = ExecutorOptions.of(workers, ray, gpus, batch)
    with gates.Gating.of(None, junit, ScoringConfig(), force=force).reporting_errors():
        chosen = read_suite(suite, {"px4": px4, "ardupilot": ardupilot})
        suite_gates = SuiteGates.of(chosen, out, gate or [], baseline, junit, force)
        check_flights(chosen)
        if check:
            return print_plan(chosen)
        tallies = fly_suite(chosen, out, options)
        raise Exit(suite_gates.conclude(chosen, out, tallies))
