"""`skytwin margins`."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Exit, Option

from skytwin.cli.commands.sim import SpeedOption, StartOption, start_point_m
from skytwin.cli.options import aircraft, gates, inputs, option, outputs
from skytwin.cli.options.workers import BatchOption, GpusOption, RayOption, WorkersOption
from skytwin_core.utils.errors import SkyTwinError

FORMAT = 1

_OUT = "The folder to record the flights in. If it holds an earlier search, that is resumed."
_VARY = (
    "What to vary, and between which ends: `latency_s`, or a number of the vehicle's file, such as "
    "`wind.speed_m_s=0:20`. Repeat it for several. Each is varied alone."
)
_TASK = "The kind of task to generate, such as orbit-h, or the PATH of episodes to fly again."
_POLICY = "The policy to fly, as for `fly`. By default the expert."
_RUN = "A program to fly in the place of a policy, as for `sim`. --task is then its reference."
_MISSION = "A mission to fly in the place of a policy and a task, as for `sim`."
_VEHICLE = (
    "A simulated vehicle, or a TOML file of its settings. By default quadrotor, but px4 for --run "
    "and --mission."
)
_INTERFACE = "The form of the policy's observations and actions, as for `fly`."
_SEED = "The random seed of the generated task and of the faults. By default 0."
_SEEDS = "Fly this many seeds at each value, and check the gates on them together. By default 1."
_TARGET = "The landmark, outline or object that a generated task is about."
_LENGTH = "How far away a search's goal is."
_LATENCY = "The policy's latency while something else is varied. By default it is measured once."
_LABEL = "Your name for the model behind a server. Without one, its search cannot be resumed."
_SUITE = "Take the tasks, the policy, the vehicle and the gates from a suite file of one variant."
_GATE = (
    "A condition that a value must meet to hold, by default `'every:success>=1'`. Or a margin that "
    "must be reached for an exit status of 0, such as `'margin:wind.speed_m_s>=8'`. Repeat it for "
    "several."
)
_TRIALS = (
    "How many trials to spend on each setting. Those that bisection does not need look for "
    "failures elsewhere in the range."
)
_JUNIT = "Write a JUnit report for CI, with a test for each `margin:` gate, or else each margin."


def margins(
    out: Annotated[Path, option("DIR", _OUT)],
    vary: Annotated[list[str], option("NAME=LOW:HIGH", _VARY)],
    scene: inputs.SceneOption = None,
    task: Annotated[str | None, option("T", _TASK)] = None,
    policy: Annotated[str | None, option("P", _POLICY)] = None,
    run: Annotated[str | None, option("COMMAND", _RUN)] = None,
    mission: Annotated[str | None, option("FILE", _MISSION)] = None,
    start: StartOption = None,
    speed: SpeedOption = None,
    vehicle: Annotated[str | None, option("V", _VEHICLE)] = None,
    interface: Annotated[str | None, option("I", _INTERFACE)] = None,
    seed: Annotated[int | None, option("N", _SEED, min=0)] = None,
    seeds: Annotated[int | None, option("N", _SEEDS, min=1)] = None,
    target: Annotated[str | None, option("NAME", _TARGET)] = None,
    length: Annotated[Literal["base", "standard", "long"] | None, Option(help=_LENGTH)] = None,
    latency: Annotated[str | None, option("S|measured", _LATENCY)] = None,
    label: Annotated[str | None, option("TEXT", _LABEL)] = None,
    suite: Annotated[Path | None, option("FILE", _SUITE)] = None,
    gate: Annotated[list[str] | None, Option("--gate", metavar="GATE", help=_GATE)] = None,
    trials: Annotated[int, option("N", _TRIALS, min=1, max=100)] = 8,
    json: inputs.JsonOption = None,
    junit: Annotated[Path | None, option("FILE", _JUNIT)] = None,
    force: outputs.ForceOption = False,
    workers: WorkersOption = None,
    ray: RayOption = None,
    gpus: GpusOption = None,
    batch: BatchOption = None,
    px4: aircraft.Px4Option = None,
    ardupilot: aircraft.ArdupilotOption = None,
) -> None:
    """Find how much wind, latency or any other fault a policy survives.

    Example: `skytwin margins --scene demo --task traversal --vary motor.loss=0:1 --out motor`
    """
    from skytwin.cli.eval.judging import check_not_the_runs
    from skytwin.cli.output.margins import print_margins
    from skytwin_core.utils.validation import plain
    from skytwin_eval.margins.flying import find_margins
    from skytwin_eval.margins.plan import MarginPlan, suite_of_one_task
    from skytwin_eval.margins.settings import parse_range
    from skytwin_eval.suites.suite import read_suite
    from skytwin_eval.suites.workers.executors import ExecutorOptions
    from skytwin_replay.episode.config import latency_from
    from skytwin_replay.episode.scoring_config import ScoringConfig
    from skytwin_replay.runs.gates.junit import suite_of_margins, write_junit
    from skytwin_replay.runs.margins.gates import check_margins

    flight = {"scene": scene, "task": task, "policy": policy, "vehicle": vehicle, "label": label}
    flight |= {"interface": interface, "target": target, "length": length, "latency": latency}
    own = {"run": run, "mission": mission, "start": start_point_m(start), "speed": speed}
    own = {name: value for name, value in own.items() if value is not None}
    seeding = {"seed": seed, "seeds": seeds}
    check_not_the_runs(out, {"--json": json, "--junit": junit})
    with gates.Gating.of(None, junit, ScoringConfig(), json, force).reporting_errors():
        options = ExecutorOptions.of(workers, ray, gpus, batch)
        given = [name for name, value in {**flight, **own, **seeding}.items() if value is not None]
        if suite and given:
            raise SkyTwinError(f"--{given[0]} does not go with --suite. Set it in {suite}.")
        if own and (policy or interface or not (run or mission)):
            raise SkyTwinError(
                "Give either --policy and --interface, or --run or --mission with --start and "
                "--speed."
            )
        if not (suite or task or own):
            raise SkyTwinError("Say what to fly: --task, as in --task orbit-h, or --suite.")
        programs = {"px4": px4, "ardupilot": ardupilot}
        chosen = (
            read_suite(suite, programs)
            if suite
            else suite_of_one_task(
                scene,
                task or "",
                (own or {"use": policy or "expert", "interface": interface}) | {"label": label},
                vehicle or ("px4" if own else "quadrotor"),
                programs=programs,
                target=target,
                length=length,
                first_seed=seed or 0,
                seeds=seeds or 1,
                latency_s="measured" if latency is None else latency_from(latency),
            )
        )
        plan = MarginPlan.of(chosen, map(parse_range, vary), gate or [])
        found = find_margins(plan, out, options, trials)
    checked = check_margins(plan.gates, found.margins)
    print_margins(out, found, checked)
    if json:
        content = {"format": FORMAT, "margins": [margin.as_json() for margin in found.margins]}
        content |= {"gates": plain(checked)} if plan.gates else {}
        outputs.write_json(json, content, force, outputs.files_of([found.run]))
    if junit:
        tests = suite_of_margins(found.run.name, checked, found.margins)
        write_junit(junit, [tests], force, outputs.files_of([found.run]))
    raise Exit(int(bool(found.tallies.stopped_by) or not checked.passed))
