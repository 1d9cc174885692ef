"""`skytwin refly`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option
from typing_extensions import Unpack

from skytwin.cli.options import aircraft, inputs, outputs

FORMAT = 1

_LOG = "A ULog, a DataFlash log, a tlog or an episode. LOG#NAME picks one of its flights."
_OUT = "The folder to record the flight in."
_VEHICLE = "A simulated vehicle, or a TOML file of its settings."
_FIT = (
    "Estimate thrust to weight, drag, motor lag and the wind from the first part of the flight. "
    "Write an airframe file, and judge it on the rest."
)
_SPAN = "Fly only this part, in seconds on the log's clock. By default its longest stretch aloft."
_OWN = "Do not give the vehicle those of the log's parameters that apply to it."
_SEED = "The random seed of the sensors' noise and of the faults."


@inputs.with_load_flags("stages", "tasks", "reference", "camera_pitch")
def refly(
    log: Annotated[str, Argument(metavar="LOG", help=_LOG)],
    out: Annotated[Path, Option(metavar="DIR", help=_OUT)],
    vehicle: Annotated[str, Option(metavar="V", help=_VEHICLE)] = "quadrotor",
    fit: Annotated[bool, Option("--fit", help=_FIT)] = False,
    span: Annotated[str | None, Option(metavar="FROM:TO", help=_SPAN)] = None,
    no_log_params: Annotated[bool, Option("--no-log-params", help=_OWN)] = False,
    seed: Annotated[int, Option(metavar="N", help=_SEED, min=0)] = 0,
    json: inputs.JsonOption = None,
    force: outputs.ForceOption = False,
    px4: aircraft.Px4Option = None,
    ardupilot: aircraft.ArdupilotOption = None,
    params: aircraft.ParamsOption = None,
    **flags: Unpack[inputs.LoadFlags],
) -> None:
    """Give a simulated vehicle the setpoints of a real flight, and measure the gap between them.

    Example: `skytwin refly flight.ulg --vehicle px4 --fit --out gap`
    """
    from skytwin.api.loading import load_options
    from skytwin.api.reflying import checked_span_s, simulated_vehicle
    from skytwin.cli.output.refly import print_refly
    from skytwin_core.utils.validation import plain
    from skytwin_eval.refly.original import open_original
    from skytwin_eval.refly.study import refly_original

    outputs.check_json(json, force)
    config = simulated_vehicle(
        vehicle, px4=px4, ardupilot=ardupilot, parameters=params and str(params)
    )
    original = open_original(log, load_options(**flags), checked_span_s(span))
    found = refly_original(
        original, config, out, fit=fit, own_parameters=not no_log_params, seed=seed, force=force
    )
    print_refly(found, out)
    if json:
        outputs.write_json(json, {"format": FORMAT, **plain(found)}, force, [original.episode.path])
    raise Exit(int(not found.is_whole))
