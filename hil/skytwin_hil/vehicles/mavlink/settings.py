"""The settings of a real aircraft on a MAVLink link."""

from typing import Annotated

from pydantic import Field

from skytwin_hil.vehicles.mavlink.connection import MavlinkConnection
from skytwin_hil.vehicles.mavlink.transport import open_port
from skytwin_hil.vehicles.offboard.settings import AircraftSettings


class MavlinkSettings(AircraftSettings):
    connect: str
    system_id: Annotated[int, Field(ge=1, le=254)] | None = None
    relay: str | None = None

    def link(self) -> MavlinkConnection:
        return MavlinkConnection(open_port(self.connect), self.connect, self.relay)
