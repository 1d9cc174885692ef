"""The options of `fly` for autopilots and real aircraft, some of which `doctor` takes too."""

from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Option

from skytwin_core.utils.errors import SkyTwinError

_PARAMS = "A file of parameters to set on the simulated autopilot, as a ground station exports."
_QGC = "Relay the MAVLink connection to QGroundControl on this computer."
_PLACEMENT = (
    "Where the aircraft is. `site`: at the place that was scanned. `virtual`: somewhere else, so "
    "the scene is laid over the take-off point and says nothing about real obstacles."
)
_FENCE = (
    "The cylinder that the aircraft must stay inside, in metres from the take-off point. A real "
    "flight needs it."
)
_SIMULATOR = (
    "The autopilot flies a simulation, such as SIH or Gazebo, so it needs no pilot's radio."
)
_ARM = "Arm and fly a real aircraft, after you confirm at this terminal."
_DRY_RUN = "Follow a real aircraft in the scene, and send it no commands."

QGROUNDCONTROL = "127.0.0.1:14550"


def _option(name: str, help: str, metavar: str | None = None) -> Any:
    return Option(name, metavar=metavar, help=help, rich_help_panel="Autopilots and real aircraft")


Px4Option = Annotated[
    str | None,
    _option(
        "--px4",
        "The simulated PX4 (SITL) to start: its checkout, build folder, install prefix, binary or "
        "launch command. By default, the variable SKYTWIN_PX4.",
        "PATH",
    ),
]
ArdupilotOption = Annotated[
    str | None,
    _option(
        "--ardupilot",
        "The simulated ArduCopter (SITL) to start: ArduPilot's checkout, its build folder or the "
        "binary. By default, the variable SKYTWIN_ARDUPILOT.",
        "PATH",
    ),
]
ParamsOption = Annotated[Path | None, _option("--params", _PARAMS, "FILE")]
QgcOption = Annotated[bool, _option("--qgc", _QGC)]
ConnectOption = Annotated[
    str | None,
    _option(
        "--connect",
        "The autopilot's address: udp://127.0.0.1:14540, udpout://HOST:PORT, tcp://HOST:PORT or "
        "serial:///dev/ttyACM0:BAUD. For mavros and dji, give the ROS 2 namespace, which is by "
        "default /mavros or /wrapper/psdk_ros2.",
        "URL",
    ),
]
PlacementOption = Annotated[Literal["site", "virtual"] | None, _option("--placement", _PLACEMENT)]
FenceOption = Annotated[str | None, _option("--fence", _FENCE, "RADIUS,FLOOR,CEILING")]
SimulatorOption = Annotated[bool, _option("--simulator", _SIMULATOR)]
ArmOption = Annotated[bool, _option("--arm", _ARM)]
DryRunOption = Annotated[bool, _option("--dry-run", _DRY_RUN)]


def fence_table(text: str | None) -> dict[str, float] | None:
    if text is None:
        return None
    try:
        return dict(
            zip(("radius_m", "floor_m", "ceiling_m"), map(float, text.split(",")), strict=True)
        )
    except ValueError:
        raise SkyTwinError(
            f"--fence takes RADIUS,FLOOR,CEILING in metres, such as 50,2,30, and not `{text}`."
        ) from None
