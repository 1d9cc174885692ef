"""A simulated autopilot as a `Vehicle`, which the offboard supervisor flies."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from skytwin_core.geometry.transforms import Pose
from skytwin_core.utils.errors import SkyTwinError
from skytwin_hil.vehicles.base import Vehicle
from skytwin_hil.vehicles.errors import LinkLostError
from skytwin_hil.vehicles.offboard.supervisor import OffboardSupervisor
from skytwin_hil.vehicles.sitl.simulation import Sitl
from skytwin_hil.vehicles.types import ENDINGS, Setpoint, VehicleState
from skytwin_replay.episode.episode import Event

_IMPACT_S = 0.5


class SitlVehicle(Vehicle):
    def __init__(self, sitl: Sitl) -> None:
        if sitl.settings.sensors:
            raise SkyTwinError(
                "The vehicle's `sensors` are for `skytwin sim`. A policy's cameras are in its "
                "interface, so leave `sensors` out here."
            )
        self._sitl = sitl
        self._samples: list[VehicleState] = []
        self._supervisor: OffboardSupervisor | None = None
        self.facts = {"deterministic": False}
        self.failsafe_pause_s = sitl.failsafe_pause_s

    def start(self, pose: Pose, t_s: float) -> Sequence[VehicleState]:
        sitl, world = self._sitl, self._sitl.world
        try:
            sitl.launch()
            sitl.wait_until_ready()
            self.facts["aircraft"] = sitl.facts
            self._supervisor = OffboardSupervisor(
                sitl.aircraft, sitl.scene_from_local(), sitl.settings, sitl.limits(), self._report
            )
            self._supervisor.take_off(world.way_m, pose.yaw_rad)
        except LinkLostError as error:
            lost = Event(world.now_s, "link_lost", str(error), "link")
            self._report(VehicleState(world.now_s, world.pose, events=(lost,)))
        sitl.faults.begin(lambda: world.now_s)
        if t_s:
            self._go_on_from(t_s)
        return self._reported()

    def follow(self, setpoint: Setpoint) -> Sequence[VehicleState]:
        assert self._supervisor
        self._supervisor.follow(setpoint)
        return self._reported()

    def come_to_rest(self) -> Sequence[VehicleState]:
        assert self._supervisor
        self._supervisor.come_to_rest()
        return self._reported()

    def idle(self, target: Pose) -> Sequence[VehicleState]:
        supervisor = self._supervisor
        if supervisor and supervisor.link_is_dead and self._sitl.fall_if_terminated():
            supervisor.link_is_dead = False
        if supervisor and not supervisor.link_is_dead:
            supervisor.idle()
        return self._reported()

    def wind_down(self, ending: Event) -> Sequence[VehicleState]:
        if self._supervisor is None or self._supervisor.link_is_dead:
            return ()
        if ending.kind == "contact":
            self._log_the_impact()
        else:
            self._supervisor.wind_down(ending.kind, self._sitl.settings.land)
        return self._reported()

    def close(self, episode: Path | None = None) -> None:
        self._sitl.close(episode, bool(self._supervisor and not self._supervisor.link_is_dead))

    def _log_the_impact(self) -> None:
        """Run on briefly, so that the autopilot's log includes the impact."""
        with suppress(LinkLostError):
            self._sitl.aircraft.client.clock.advance(_IMPACT_S, lambda: None)

    def _go_on_from(self, t_s: float) -> None:
        """Continue a parent's clock in a branch, and drop the branch's own take-off."""
        events = [event for sample in self._reported() for event in sample.events]
        if ending := next((event for event in events if event.kind in ENDINGS), None):
            raise SkyTwinError(f"It did not reach the step to branch from. {ending.text}")
        assert self._supervisor
        self._supervisor.offset_s = t_s - self._sitl.world.now_s
        self._supervisor.idle()

    def _report(self, sample: VehicleState) -> None:
        events = self._sitl.faults.events(sample.t_s)
        for event in sample.events:
            died = event.kind == "link_lost" and self._sitl.exit_description()
            events.append(Event(event.t_s, event.kind, died, event.layer) if died else event)
        throttle = self._sitl.world.take_throttle()
        self._samples.append(replace(sample, events=tuple(events), throttle=throttle))

    def _reported(self) -> list[VehicleState]:
        samples, self._samples = self._samples, []
        return samples
