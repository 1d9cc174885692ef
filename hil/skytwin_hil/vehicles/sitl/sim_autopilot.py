"""A `Sitl` under `skytwin sim`, whichever autopilot it is."""

from pathlib import Path
from typing import Any

from skytwin_core.geometry.local_frame import SceneFromLocal
from skytwin_hil.vehicles.errors import LinkLostError
from skytwin_hil.vehicles.mavlink.sim.autopilot import SimAutopilot
from skytwin_hil.vehicles.offboard.aircraft import Telemetry
from skytwin_hil.vehicles.sim.dynamics import State
from skytwin_hil.vehicles.sitl.simulation import Sitl
from skytwin_replay.episode.episode import Event


class SitlSim(SimAutopilot):
    """A subclass sets `port`, serves the user's programs, and flies missions."""

    def __init__(self, sitl: Sitl) -> None:
        super().__init__(sitl.faults)
        sitl.link_has_faults = False
        self._sitl, self.parameters = sitl, sitl.own_parameters
        self.failsafe_pause_s = sitl.failsafe_pause_s
        self._is_running = False
        self._origin: tuple[int, ...] | None = None
        self._scene_from_local = SceneFromLocal.at(
            sitl.world.pose.position_m, sitl.world.georeference
        )

    def launch(self) -> None:
        self._sitl.own_parameters = self.parameters
        self._sitl.launch()
        self.client = self._sitl.aircraft.client
        self.clock.lockstep, self.client.clock = self.client.clock, self.clock

    def wait_until_ready(self) -> dict[str, Any]:
        self._sitl.wait_until_ready()
        self._is_running = True
        return self._sitl.facts

    @property
    def state(self) -> State:
        return self._sitl.world.state

    @property
    def telemetry(self) -> Telemetry:
        return self._sitl.aircraft.telemetry

    def scene_from_local(self) -> SceneFromLocal:
        """Return where its frame lies. Without GPS, its origin is where the aircraft started."""
        if self._reported_origin() != self._origin and self._uses_gps():
            self._scene_from_local = self._sitl.scene_from_local()
            self._origin = self._reported_origin()
        return self._scene_from_local

    def run(self, duration_s: float) -> list[Event]:
        try:
            return self._sitl.aircraft.run(duration_s)
        except LinkLostError as error:
            self._is_running = False
            raise LinkLostError(self._sitl.exit_description() or str(error)) from None

    def keep_log(self, episode: Path) -> None:
        self._sitl.keep_newest_log(episode)

    def close(self, episode: Path | None) -> None:
        self._sitl.close(episode, self._is_running)

    def _uses_gps(self) -> bool:
        return True

    def _reported_origin(self) -> tuple[int, ...] | None:
        said = self.client.latest.get("GPS_GLOBAL_ORIGIN")
        return (said.latitude, said.longitude, said.altitude) if said else None
