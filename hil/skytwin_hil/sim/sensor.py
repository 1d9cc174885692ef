"""What a simulation needs of a sensor beside the IMU, the compass, the barometer and GPS."""

from collections.abc import Sequence
from typing import Protocol

from skytwin_core.geometry.camera import Mount
from skytwin_hil.flight.cameras.twin import Capture
from skytwin_hil.sim.resolve import ResolvedSim
from skytwin_hil.vehicles.mavlink.sim.autopilot import SimAutopilot
from skytwin_replay.episode.episode import Event


class Sensor(Protocol):
    """A sensor. Inherit from it to get the methods that most sensors leave empty.

    It reads `autopilot.state` and `autopilot.clock.now_s`, and sends on `autopilot.client.link`.
    """

    mounts: tuple[Mount, ...] = ()
    """Its cameras."""

    def start(self) -> None:
        """Begin. The autopilot has been launched, but has not booted yet."""
        return

    def tick(self) -> None:
        """Send what is due. It is called every 10 ms of simulated time, and must never wait."""

    def take_records(self, is_last: bool) -> Sequence[Capture | Event]:
        """Return what the episode is to keep since the last call. `is_last` is for any tally."""
        return ()

    def close(self) -> None:
        return


def make_sensors(resolved: ResolvedSim, autopilot: SimAutopilot) -> Sequence[Sensor]:
    """Return the sensors that the vehicle's settings ask for."""
    return ()
