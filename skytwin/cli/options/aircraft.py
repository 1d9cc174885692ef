"""The options of `fly` for PX4 and real aircraft, some of which `doctor` takes too."""

from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Option

from skytwin_core.utils.errors import SkyTwinError

QGROUNDCONTROL = "127.0.0.1:14550"


def _option(name: str, help: str, metavar: str | None = None) -> Any:
    return Option(name, metavar=metavar, help=help, rich_help_panel="PX4 and real aircraft")


Px4Option = Annotated[
    str | None,
    _option(
        "--px4",
        "PX4's checkout, build folder, prefix, binary or launch command. By default SKYTWIN_PX4.",
        "PATH",
    ),
]
ParamsOption = Annotated[Path | None, _option("--params", "Parameters for PX4 SITL.", "FILE")]
QgcOption = Annotated[bool, _option("--qgc", "Relay the link to QGroundControl on this computer.")]
ConnectOption = Annotated[
    str | None,
    _option(
        "--connect",
        "udp://127.0.0.1:14540, udpout://HOST:PORT, tcp://HOST:PORT or serial:///dev/ttyACM0:BAUD. "
        "For mavros and dji, the ROS 2 namespace: by default /mavros and /wrapper/psdk_ros2.",
        "URL",
    ),
]
PlacementOption = Annotated[
    Literal["site", "virtual"] | None,
    _option("--placement", "It is at the scanned place, or the twin is laid over where it is."),
]
FenceOption = Annotated[
    str | None,
    _option("--fence", "The geofence, in metres from the take-off point.", "RADIUS,FLOOR,CEILING"),
]
ArmOption = Annotated[bool, _option("--arm", "Fly it, after a confirmation at this terminal.")]
DryRunOption = Annotated[bool, _option("--dry-run", "Command nothing, and let the twin follow it.")]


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
