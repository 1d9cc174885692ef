"""`skytwin sim`."""

import signal
from pathlib import Path
from typing import Annotated

from typer import Exit

from skytwin.cli.commands.view import NoBrowserOption, PortOption, ViewOption
from skytwin.cli.options import aircraft, inputs, option, outputs
from skytwin.cli.options import gates as gating
from skytwin_core.utils.errors import SkyTwinError

_OUT = "The folder to record episodes in. Nothing there is overwritten."
_SCENE = "The scene to fly in: its folder or file, or `demo`."
_VEHICLE = "The simulated autopilot, px4 or ardupilot; or a TOML file with its settings and faults."
_START = (
    "Where the aircraft stands, in the scene's metres. With a Z, it stands on the surface below "
    "that. By default at the mission's home, below the reference's start, or near the origin."
)
_RUN = (
    "A shell command to start once the autopilot is ready. Its output and exit status are "
    "recorded. `{port}` and `{address}` in it stand for where it should listen."
)
_MISSION = "A `.plan` or a `QGC WPL` file to upload and fly. It is scored leg by leg."
_REFERENCE = (
    "What a program's flight is scored against: a mission, a CSV of waypoints, a task file, or an "
    "earlier episode or log."
)
_SPEED = "The multiple of real time to run a program or a mission at. By default 1."
_TIMEOUT = (
    "Fail a flight that has not ended after this many simulated seconds. By default 3600 for a "
    "mission, and no limit otherwise."
)
_SEED = "The random seed of the sensors' noise and of the faults."


StartOption = Annotated[str | None, option("X,Y[,Z]", _START)]
SpeedOption = Annotated[float | None, option("N", _SPEED, min=0.01, max=100)]


def sim(
    out: Annotated[Path, option("DIR", _OUT)],
    scene: Annotated[str, option("S", _SCENE)],
    vehicle: Annotated[str, option("V", _VEHICLE)] = "px4",
    start: StartOption = None,
    run: Annotated[str | None, option("COMMAND", _RUN)] = None,
    mission: Annotated[Path | None, option("FILE", _MISSION)] = None,
    reference: Annotated[str | None, option("PATH", _REFERENCE)] = None,
    speed: SpeedOption = None,
    timeout: Annotated[float | None, option("S", _TIMEOUT)] = None,
    seed: Annotated[int, option("N", _SEED, min=0)] = 0,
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
) -> None:
    """Be the world for your own flight software, or for a mission, and judge each flight.

    With neither --run nor --mission it runs until Ctrl-C, and each arming is an episode.

    Example: `skytwin sim --scene demo --run "python fly.py" --out flights`
    """
    from skytwin.cli.flight_report import FlightReport
    from skytwin_hil.sim.flight import sim_series
    from skytwin_hil.sim.resolve import requested_sim
    from skytwin_hil.sim.settings import sim_config
    from skytwin_replay.episode.scoring_config import OwnRules, ScoringConfig

    gates, report = gating.Gating.of(gate, junit, ScoringConfig(), force=force), FlightReport()
    with gates.reporting_errors():
        program = sim_config(
            "The simulation",
            run=run,
            mission=mission and str(mission.absolute()),
            start_m=start_point_m(start),
            speed=speed,
            timeout_s=timeout,
        )
        flags = {"px4": px4, "ardupilot": ardupilot, "parameters": params and str(params)}
        resolved = requested_sim(scene, vehicle, program, reference, seed, **flags)
        earlier = inputs.open_runs(gates.baseline_paths(baseline), OwnRules(), scene=scene)
        gating.require_one_variant(earlier)

    def work() -> None:
        with gates.reporting_errors():
            report.follow(sim_series(resolved, out), aside=not (run or mission))
        report.gate(gates, out.resolve().name, *earlier)

    # A script that starts it in the background can end it only by a signal.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.default_int_handler)
    if view:
        from skytwin.cli.view_server import view_while

        view_while(out, work, scene=resolved.scene, port=port, browser=not no_browser)
    else:
        work()
    raise Exit(report.exit_status)


def start_point_m(text: str | None) -> list[float] | None:
    if text is None:
        return None
    try:
        if len(numbers := [float(part) for part in text.split(",")]) in (2, 3):
            return numbers
    except ValueError:
        pass
    raise SkyTwinError(f"--start takes X,Y or X,Y,Z in metres, such as 10,-20, and not `{text}`.")
