"""What a simulation needs of a sensor beside the IMU, the compass, the barometer and GPS."""

from collections.abc import Sequence

from skytwin_hil.flight.cameras.twin import Capture
from skytwin_hil.vehicles.types import VehicleState
from skytwin_replay.episode.episode import Event


class Sensor:
    """A sensor of a simulation. A subclass overrides the methods that it needs."""

    def start(self) -> None:
        """Get ready. The autopilot has been launched, but has not booted yet."""

    def tick(self) -> None:
        """Send what is due. It is called every 10 ms of simulated time, and must never wait."""

    def observe(self, sample: VehicleState) -> None:
        """Take note of the aircraft's report, which has the autopilot's estimate."""

    def begin_episode(self) -> None:
        """Forget what was gathered so far."""

    def take_records(self, is_last: bool) -> Sequence[Capture | Event]:
        """Return what the episode is to keep since the last call. `is_last` is for any tally."""
        return ()

    def close(self) -> None:
        """Release everything, even if `start` failed."""
