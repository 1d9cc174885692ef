"""The `mavlink` vehicle: a PX4 that flies elsewhere, in another simulator or in the real world."""

from collections.abc import Callable
from typing import Annotated

from pydantic import Field

from skytwin_hil.vehicles.base import VehicleContext, VehicleKind
from skytwin_hil.vehicles.mavlink.connection import MavlinkConnection
from skytwin_hil.vehicles.mavlink.transport import open_port
from skytwin_hil.vehicles.offboard.aircraft import Aircraft
from skytwin_hil.vehicles.offboard.rate import WallClock
from skytwin_hil.vehicles.offboard.settings import AircraftSettings
from skytwin_hil.vehicles.px4.autopilot import Px4
from skytwin_hil.vehicles.px4.client import Px4Client

_LISTEN_EVERY_S = 0.01


class Settings(AircraftSettings):
    connect: str
    system_id: Annotated[int, Field(ge=1, le=254)] | None = None
    relay: str | None = None

    def link(self) -> MavlinkConnection:
        return MavlinkConnection(open_port(self.connect), self.connect, self.relay)


def make(settings: Settings, context: VehicleContext) -> Aircraft:
    client = Px4Client(settings.link(), _ReceiveClock(), settings.system_id)
    return Px4(client, settings.connect_s, settings.simulator)


class _ReceiveClock(WallClock):
    def advance(self, duration_s: float, listen: Callable[[], None]) -> None:
        self.beat(duration_s, _LISTEN_EVERY_S, listen)


KIND = VehicleKind(real=True, make=make, settings=Settings)
