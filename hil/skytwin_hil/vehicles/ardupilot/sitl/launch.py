"""Finding the user's ArduCopter SITL, and starting it so that only this computer can reach it."""

import shutil
import socket
import sys
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from types import MappingProxyType

from skytwin_core.files.access import expanded
from skytwin_core.utils.arrays import Vec3
from skytwin_core.utils.errors import SkyTwinError
from skytwin_hil.vehicles.mavlink.transport import LOOPBACK
from skytwin_hil.vehicles.sitl.process import AutopilotProcess

SERIAL_PORTS = (0, 1, 2, 5, 6, 7, 8)
"""Those which would listen on every interface. The other two hold its GPS receivers."""

_BUILDS = (".", "bin", "sitl/bin", "build/sitl/bin")
_OTHER_VEHICLES = (
    "arduplane",
    "ardurover",
    "ardusub",
    "arducopter-heli",
    "antennatracker",
    "blimp",
)
_DEFAULTS = "twin.parm"


def binary_for(ardupilot: str) -> Path:
    """Return ArduCopter's binary, given that, its build folder or ArduPilot's checkout."""
    path = expanded(ardupilot)
    if not path.exists() and (found := shutil.which(ardupilot)):
        path = Path(found)
    if path.name in _OTHER_VEHICLES:
        raise SkyTwinError(f"{ardupilot}: that is {path.name}. SkyTwin flies only `arducopter`.")
    binaries = [path] if path.is_file() else [path / build / "arducopter" for build in _BUILDS]
    if binary := next((binary for binary in binaries if binary.is_file()), None):
        return binary.resolve()
    remedy = "Give ArduPilot's checkout, its build folder or the `arducopter` binary"
    if (path / "ArduCopter").is_dir():
        remedy = "Build Copter for the `sitl` board first, as ArduPilot's manual says"
    raise SkyTwinError(f"{ardupilot}: there is no ArduCopter SITL here. {remedy}.")


def local_socket(stack: ExitStack) -> socket.socket:
    """Return a UDP socket on a free port of the loopback interface."""
    bound = stack.enter_context(socket.socket(type=socket.SOCK_DGRAM))
    bound.bind((LOOPBACK, 0))
    return bound


class CopterProcess(AutopilotProcess):
    """A running ArduCopter. It calls our UDP ports, and serves none of its own.

    `link_ports` take its MAVLink links, in the order of `SERIAL_PORTS`. It would take a radio's
    pulses from any computer, so it is given a port for those that is already taken.
    """

    name = "ArduCopter"
    log_pattern = "*.BIN"
    no_log_remedy = "It logs only once it is armed, unless LOG_DISARMED is 1."
    if sys.version_info >= (3, 11):
        # Linux schedules by session. Across two, each step on a busy machine waits for a turn.
        detachment = MappingProxyType({"process_group": 0})

    def __init__(
        self,
        binary: Path,
        home: Vec3,
        parameters: Mapping[str, float],
        physics_port: int,
        link_ports: Sequence[int],
    ) -> None:
        super().__init__()
        lines = (f"{name} {value:.10g}\n" for name, value in parameters.items())
        (self.folder / _DEFAULTS).write_text("".join(lines))
        links = dict.fromkeys(SERIAL_PORTS, "none") | {
            serial: f"udpclient:{LOOPBACK}:{port}"
            for serial, port in zip(SERIAL_PORTS, link_ports, strict=False)
        }
        options = {
            "model": f"JSON:{LOOPBACK}",
            "home": "{:.8f},{:.8f},{:.3f},0".format(*home),
            "defaults": _DEFAULTS,
            "sim-port-out": physics_port,
            "rc-in-port": physics_port,
            **{f"serial{serial}": link for serial, link in links.items()},
        }
        words = [f"--{name}={value}" for name, value in options.items()]
        self._launch([str(binary), *words], cwd=self.folder)
