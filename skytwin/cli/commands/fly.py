"""`skytwin fly`."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Exit, Option

from skytwin.cli.commands.scene.group import LodOption
from skytwin.cli.commands.view import NoBrowserOption, PortOption, ViewOption
from skytwin.cli.options import aircraft, inputs, option, outputs
from skytwin.cli.options import gates as gating
from skytwin_core.utils.errors import SkyTwinError

_TASK = (
    "The kind of task to generate: landing, orbit-h, orbit-r, spiral-down, inspection-b, "
    "inspection-r, mapping, traversal, semantic-goal or image-goal. Or give a mission, a CSV of "
    "waypoints, a task file, or the PATH of episodes to fly their tasks again; PATH#NAME picks "
    "some of them."
)
_POLICY = (
    "The policy to fly: `expert` (which follows the reference route), your own FILE.py:NAME or "
    "MODULE:NAME, an openpi server at ws://HOST:PORT, `ros2`, a torch file or a TOML file."
)
_VEHICLE = (
    "The vehicle: kinematic (no physics), quadrotor (simulated physics), px4 (PX4 SITL), "
    "ardupilot (ArduCopter SITL), hitl, mavlink, mavros, dji, or a TOML file of settings."
)
_INTERFACE = (
    "The form of the policy's observations and actions: native, huge-bench, aerialdojo, or a TOML "
    "file. By default, the one that the policy was written for."
)
_TIMEOUT = "How many seconds the policy may take for each answer. By default 120."
_WARM_UP = (
    "How many seconds the policy may take to reset, and a model for its first answer. By default "
    "--timeout if you give it, else 900."
)
_FRAMES = "Which camera images to record: all, only those that the policy read, or none."
_OUT = "The folder to record episodes in. Nothing there is overwritten."
_SEED = "The random seed of the generated task and of the wind's gusts."
_TARGET = (
    "The landmark, outline or object that a generated task is about. `skytwin scene info` lists "
    "them. By default the seed picks one."
)
_LENGTH = (
    "How far away a search's goal is: base is 5 to 30 m, standard 30 to 60 m, and long 60 to 100 "
    "m. By default the seed picks."
)
_PACING = (
    "How the vehicle follows the policy's steps: `settle` waits until it has reached each, and "
    "`stream` flies on without stopping. By default `stream`, but `settle` for aerialdojo."
)
_LATENCY = (
    "How many seconds after its observation an answer takes effect, on a vehicle with physics. By "
    "default `measured`: as long as the policy really takes, without rendering."
)
_LIMIT = "When --task is a path, fly only its first N tasks."
_FROM = "Fly on from a step of this earlier episode. It needs --step."


def fly(
    out: Annotated[Path, option("DIR", _OUT)],
    scene: inputs.SceneOption = None,
    task: Annotated[str | None, option("T", _TASK)] = None,
    policy: Annotated[str, option("P", _POLICY)] = "expert",
    vehicle: Annotated[str, option("V", _VEHICLE)] = "kinematic",
    interface: Annotated[str | None, option("I", _INTERFACE)] = None,
    seed: Annotated[int, option("N", _SEED, min=0)] = 0,
    target: Annotated[str | None, option("NAME", _TARGET)] = None,
    length: Annotated[Literal["base", "standard", "long"] | None, Option(help=_LENGTH)] = None,
    pacing: Annotated[Literal["settle", "stream"] | None, Option(help=_PACING)] = None,
    latency: Annotated[str | None, option("S|measured", _LATENCY)] = None,
    timeout: Annotated[float | None, option("S", _TIMEOUT)] = None,
    warm_up: Annotated[float | None, option("S", _WARM_UP)] = None,
    frames: Annotated[Literal["all", "read", "none"], Option(help=_FRAMES)] = "all",
    lod: LodOption = None,
    limit: Annotated[int | None, option("N", _LIMIT, min=1)] = None,
    parent: Annotated[str | None, option("EPISODE", _FROM, "--from")] = None,
    step: Annotated[
        int | None, option("N", "The step of that episode to fly on from.", min=0)
    ] = None,
    scenes: inputs.ScenesOption = None,
    stages: inputs.StagesOption = None,
    tasks: inputs.TasksOption = None,
    view: ViewOption = False,
    port: PortOption = None,
    no_browser: NoBrowserOption = False,
    gate: gating.GateOption = None,
    baseline: gating.BaselineOption = None,
    junit: gating.JunitOption = None,
    force: outputs.ForceOption = False,
    px4: aircraft.Px4Option = None,
    ardupilot: aircraft.ArdupilotOption = None,
    params: aircraft.ParamsOption = None,
    qgc: aircraft.QgcOption = False,
    connect: aircraft.ConnectOption = None,
    placement: aircraft.PlacementOption = None,
    fence: aircraft.FenceOption = None,
    simulator: aircraft.SimulatorOption = False,
    arm: aircraft.ArmOption = False,
    dry_run: aircraft.DryRunOption = False,
) -> None:
    """Fly a policy in a scene, record the episode, and say how it went.

    Example: `skytwin fly --scene demo --task orbit-h --vehicle quadrotor --out flights`
    """
    if (parent is None) != (step is None):
        raise SkyTwinError("--from and --step go together: the episode, and where to leave it.")
    if not task and not parent:
        raise SkyTwinError("Say what to fly: --task, as in --task orbit-h, or --from and --step.")
    from skytwin.cli.flight_report import FlightReport
    from skytwin_core.utils.validation import validated
    from skytwin_hil.flight.options import interface_config, vehicle_config
    from skytwin_hil.flight.resolve import FlightRequest
    from skytwin_hil.flight.runner import fly_series
    from skytwin_hil.policies import policy_config
    from skytwin_hil.vehicles import operator_for
    from skytwin_replay.episode.config import FlightOptions, deadlines, latency_from
    from skytwin_replay.episode.scene_resolver import SceneResolver
    from skytwin_replay.episode.scoring_config import OwnRules, ScoringConfig
    from skytwin_replay.episode.task_kinds import TASKS

    rules = OwnRules() if parent or task not in TASKS.names() else ScoringConfig()
    gates, report = gating.Gating.of(gate, junit, rules, force=force), FlightReport()
    with gates.reporting_errors():
        flags = {
            "pacing": pacing,
            "px4": px4,
            "ardupilot": ardupilot,
            "parameters": params and str(params),
            "relay": aircraft.QGROUNDCONTROL if qgc else None,
            "connect": connect,
            "placement": placement,
            "fence": aircraft.fence_table(fence),
            "simulator": simulator or None,
        }
        given = {
            "seed": seed,
            "target": target,
            "length": length,
            "policy": policy_config(policy),
            "vehicle": vehicle_config(vehicle, **flags),
            **deadlines(timeout, warm_up),
            "latency_s": latency_from(latency),
            "frames": frames,
            "lod_px": lod,
            "parent": {"path": parent, "step": step} if parent else None,
            "stages": stages and stages.absolute(),
            "tasks": tasks and tasks.absolute(),
        }
        options = validated(FlightOptions, given, "The flight")
        operator = operator_for(options.vehicle.kind, arm, dry_run)
        paths = gates.baseline_paths(baseline)
        earlier = inputs.open_runs(
            paths, OwnRules(), scene=scene, scenes=scenes, stages=stages, tasks=tasks
        )
        gating.require_one_variant(earlier)
        chosen = None if interface is None else interface_config(interface)
        request = FlightRequest(task or "", SceneResolver(scene, scenes), options, chosen, operator)
        series = request.resolve_all(limit)

    def work() -> None:
        with gates.reporting_errors():
            report.follow(fly_series(series, out))
        report.gate(gates, out.resolve().name, *earlier)

    if view:
        from skytwin.cli.view_server import view_while

        view_while(out, work, scene=scene, port=port, browser=not no_browser)
    else:
        work()
    raise Exit(report.exit_status)
