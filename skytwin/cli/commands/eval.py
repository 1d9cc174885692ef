"""`skytwin eval`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from skytwin.cli.options import aircraft, gates, outputs
from skytwin_core.files.bundled import bundled
from skytwin_core.utils.errors import SkyTwinError

_SUITE = (
    "A suite file, or `demo` for all ten tasks in the demo town. `skytwin examples` copies out "
    "files to start from, in configs/suites."
)
_OUT = "The folder to record the run in. If it holds an unfinished run, that is resumed."
_WORKERS = (
    "How many worker processes to use on this machine. By default one for each core, or a single "
    "one if a GPU renders."
)
_RAY = "Fly on a Ray cluster. Give its HOST:PORT, `auto` to find it, or `local` to start one."
_GPUS = "The share of a GPU that each Ray task asks for, such as 1 or 0.5."
_BATCH = (
    "How many flights each worker runs at once, to render their cameras together. Each loads its "
    "own copy of the policy. By default 8 on a GPU."
)
_CHECK = "Check the suite and print its plan, without flying it."


def evaluate(
    suite: Annotated[Path, Argument(metavar="SUITE.toml", help=_SUITE)],
    out: Annotated[Path, Option(metavar="DIR", help=_OUT)],
    workers: Annotated[int | None, Option(metavar="N", help=_WORKERS, min=1, max=1024)] = None,
    ray: Annotated[str | None, Option(metavar="ADDRESS", help=_RAY)] = None,
    gpus: Annotated[float | None, Option(metavar="G", help=_GPUS, min=0, max=1)] = None,
    batch: Annotated[int | None, Option(metavar="N", help=_BATCH, min=1, max=256)] = None,
    check: Annotated[bool, Option("--check", help=_CHECK)] = False,
    gate: gates.GateOption = None,
    baseline: gates.BaselineOption = None,
    junit: gates.JunitOption = None,
    force: outputs.ForceOption = False,
    px4: aircraft.Px4Option = None,
) -> None:
    """Fly, score and diagnose a suite of tasks, policies, vehicles, seeds and faults.

    Example: `skytwin eval demo --out runs/demo`
    """
    if suite == Path("demo") and not suite.is_file():
        suite = bundled("configs/suites/demo.toml")
    if workers and ray:
        raise SkyTwinError("Give --workers or --ray, not both.")
    if gpus is not None and not ray:
        raise SkyTwinError("--gpus is for --ray. On this machine, a GPU is used if it can be.")
    from skytwin.cli.eval import SuiteGates, fly_suite, print_plan
    from skytwin_eval.suites.suite import check_flights, read_suite
    from skytwin_eval.suites.workers.executors import ExecutorOptions
    from skytwin_replay.episode.scoring_config import ScoringConfig

    with gates.Gating.of(None, junit, ScoringConfig(), force=force).reporting_errors():
        chosen = read_suite(suite, px4)
        suite_gates = SuiteGates.of(chosen, out, gate or [], baseline, junit, force)
        check_flights(chosen)
        if check:
            return print_plan(chosen)
        tallies = fly_suite(chosen, out, ExecutorOptions(workers, ray, gpus or 0.0, batch))
        raise Exit(suite_gates.conclude(chosen, out, tallies))
