"""The `mavlink` vehicle: an autopilot that flies in another simulator, or in the real world."""

from collections.abc import Callable
from contextlib import ExitStack

from skytwin_hil.vehicles.ardupilot.autopilot import ArduCopter
from skytwin_hil.vehicles.base import VehicleContext, VehicleKind
from skytwin_hil.vehicles.mavlink.autopilot import MavlinkAutopilot
from skytwin_hil.vehicles.mavlink.client import ClientClock, MavlinkClient
from skytwin_hil.vehicles.mavlink.connection import MavlinkConnection
from skytwin_hil.vehicles.mavlink.settings import MavlinkSettings
from skytwin_hil.vehicles.offboard.rate import WallClock
from skytwin_hil.vehicles.px4.autopilot import Px4

_AUTOPILOTS: tuple[type[MavlinkAutopilot], ...] = (Px4, ArduCopter)
_LISTEN_EVERY_S = 0.01


def make(settings: MavlinkSettings, context: VehicleContext) -> MavlinkAutopilot:
    with ExitStack() as on_failure:
        link = settings.link()
        on_failure.callback(link.close)
        aircraft = autopilot_on(link, _ReceiveClock(), settings)
        on_failure.pop_all()
    return aircraft


def autopilot_on(
    link: MavlinkConnection, clock: ClientClock, settings: MavlinkSettings
) -> MavlinkAutopilot:
    """Wait for a heartbeat, and return the kind of autopilot that sent it."""
    kinds = {kind.dialect: kind for kind in _AUTOPILOTS}
    client = MavlinkClient(link, clock, list(kinds), settings.system_id)
    client.find(settings.connect_s)
    return kinds[client.dialect](client, settings.connect_s, settings.simulator)


class _ReceiveClock(WallClock):
    def advance(self, duration_s: float, listen: Callable[[], None]) -> None:
        self.beat(duration_s, _LISTEN_EVERY_S, listen)


KIND = VehicleKind(real=True, make=make, settings=MavlinkSettings)
