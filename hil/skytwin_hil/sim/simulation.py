"""A running simulation: an autopilot in the twin's physics, as a vehicle that only reports."""

import math
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

import numpy as np

from skytwin_core.geometry.ned import swap_world
from skytwin_core.geometry.transforms import Pose, yaw_from_bearing
from skytwin_core.utils.validation import plain
from skytwin_hil.flight.episode_setup import vehicle_context
from skytwin_hil.sim.crashes import CrashDetector
from skytwin_hil.sim.resolve import ResolvedSim
from skytwin_hil.sim.sensor import Sensor
from skytwin_hil.sim.sensors.factory import make_sensors, sensors_of
from skytwin_hil.vehicles import VEHICLES, settings_of
from skytwin_hil.vehicles.base import Vehicle
from skytwin_hil.vehicles.errors import LinkLostError
from skytwin_hil.vehicles.mavlink.sim.autopilot import SimAutopilot, SimLaunch
from skytwin_hil.vehicles.mavlink.transport import LOOPBACK
from skytwin_hil.vehicles.offboard.telemetry_monitor import TelemetryMonitor
from skytwin_hil.vehicles.setpoint_generator import TICK_S
from skytwin_hil.vehicles.types import Setpoint, VehicleState
from skytwin_replay.episode.episode import Event
from skytwin_replay.episode.metadata import LogInfo

_OUR_SYSTEM = 243
"""No common program's: MAVSDK takes 245, and ground stations 255. It would get our answers."""
_STALE_S = 1.0
_STILL_M = 0.5
"""An aircraft is still while it stays within this distance of one point."""


class Simulation(Vehicle):
    """An autopilot, its physics and its sensors. It outlives a flight, and `stop` ends it."""

    def __init__(self, resolved: ResolvedSim) -> None:
        spec, scene, setup = resolved.spec, resolved.scene, resolved.setup
        make, settings = VEHICLES[spec.vehicle.kind].sim, resolved.settings
        assert make is not None, "see `check_vehicle`"
        context = vehicle_context(spec, scene, setup.task, setup.start, ())
        sensors = sensors_of(resolved)
        # Two simulations would mix their video or their topics, so such ones take turns.
        is_alone = settings.needs_usual_port or bool(sensors.video_ports or sensors.topics)
        launch = SimLaunch(settings.speed, is_alone)
        self.autopilot: SimAutopilot = make(settings_of(spec.vehicle), context, launch)
        self.sensors: Sequence[Sensor] = make_sensors(sensors, resolved, self.autopilot)
        self.mounts = tuple(camera.mount() for camera in sensors.cameras)
        self.facts = {"deterministic": False, "run_out": False}
        self.mode, self.is_armed, self.was_armed = "", False, False
        self.target: Pose | None = None
        """The autopilot's own setpoint, if the last tick brought a new one with a position."""
        self._crashes = CrashDetector(scene.mesh, spec.body_radius_m)
        self._monitor: TelemetryMonitor | None = None
        self._tie: object = None
        self._told: object = None
        self._still_at_m, self._still_since_s = setup.start.position_m, 0.0
        self._touched_s = -math.inf
        self._closing = ExitStack()
        self._log_beside: Path | None = None
        self.latest: VehicleState

    @property
    def address(self) -> str:
        """The address at which a program listens, as MAVSDK takes it."""
        return f"udpin://{LOOPBACK}:{self.autopilot.port}"

    @property
    def still_s(self) -> float:
        """For how long the aircraft has been still."""
        return self.latest.t_s - self._still_since_s

    @property
    def is_on_ground(self) -> bool:
        return self.latest.t_s - self._touched_s < 4 * TICK_S

    def boot(self) -> None:
        """Start the autopilot and the sensors, and run until the aircraft could be armed."""
        autopilot = self.autopilot
        self._closing.callback(lambda: autopilot.close(self._log_beside))
        self._closing.callback(autopilot.clock.keep_pace, None)
        autopilot.launch()
        autopilot.client.link.mav.srcSystem = _OUR_SYSTEM
        self._closing.callback(autopilot.clock.listeners.clear)
        for sensor in self.sensors:
            self._closing.callback(sensor.close)
            sensor.start()
            autopilot.clock.listeners.append(sensor.tick)
        self.facts["aircraft"] = autopilot.wait_until_ready()
        self.facts["log"] = plain(LogInfo(f"{autopilot.name}, simulated", in_scene_frame=True))
        # What it said while it booted, such as that it had no position yet, no longer holds.
        self.tick()
        self.latest = self.latest.with_events(e for e in self.latest.events if e.kind == "mode")

    def tick(self) -> VehicleState:
        """Let one tick pass, and return the aircraft's state after it."""
        autopilot = self.autopilot
        try:
            events = autopilot.run(TICK_S)
        except LinkLostError as error:
            events = [Event(autopilot.clock.now_s, "link_lost", str(error), "link")]
        now_s, telemetry = autopilot.clock.now_s, autopilot.telemetry
        if self._monitor is None or self._tie is not autopilot.scene_from_local():
            self._tie = tie = autopilot.scene_from_local()
            self._monitor = TelemetryMonitor(tie, _STALE_S, telemetry)
        sample = self._monitor.sample(now_s, telemetry, None)
        self._watch_motion(sample, telemetry.touching)
        for sensor in self.sensors:
            sensor.observe(sample)
        events = [later for event in events for later in self._with_sequels(event, sample)]
        events += [*autopilot.faults.events(now_s), *sample.events]
        speed_m_s = math.hypot(*autopilot.state.velocity_m_s)
        self.latest = self._crashes.checked(
            sample.with_events(events), speed_m_s, telemetry.touching
        )
        self.target = self._new_target(sample)
        return self.latest

    def keep_log(self) -> None:
        """Keep the autopilot's log beside the episode that has just ended, and go on running."""
        episode, self._log_beside = self._log_beside, None
        if episode:
            self.autopilot.keep_log(episode)

    def stop(self) -> None:
        """Stop the sensors and the autopilot, whose log is kept beside the last episode."""
        self._closing.close()

    def start(self, pose: Pose, t_s: float) -> Sequence[VehicleState]:
        for sensor in self.sensors:
            sensor.begin_episode()
        others = [event for event in self.latest.events if event.kind != "mode"]
        return [self.latest.with_events([Event(self.latest.t_s, "mode", self.mode), *others])]

    def follow(self, setpoint: Setpoint) -> Sequence[VehicleState]:
        raise NotImplementedError("Only the user's program commands a simulation.")

    def idle(self, target: Pose) -> Sequence[VehicleState]:
        return ()

    def meanwhile(self) -> Sequence[VehicleState]:
        return [self.tick()]

    def close(self, episode: Path | None = None) -> None:
        self._log_beside = episode

    def _watch_motion(self, sample: VehicleState, touching: bool) -> None:
        here_m = sample.actual.position_m
        if math.dist(here_m, self._still_at_m) > _STILL_M:
            self._still_at_m, self._still_since_s = here_m, sample.t_s
        if touching:
            self._touched_s = sample.t_s

    def _with_sequels(self, event: Event, sample: VehicleState) -> list[Event]:
        """Take note of an autopilot's event, and return it with any that follow from it."""
        if event.kind == "mode":
            self.mode = event.text
        elif event.kind == "armed":
            if not self.was_armed:
                self.autopilot.faults.begin(lambda: self.autopilot.clock.now_s)
            self.is_armed = self.was_armed = True
            self._still_since_s = sample.t_s
        elif event.kind == "disarmed":
            self.is_armed = False
            if sample.t_s - self._touched_s > 0.5:
                return [event, replace(event, kind="disarmed_in_air")]
        return [event]

    def _new_target(self, sample: VehicleState) -> Pose | None:
        told = self.autopilot.client.latest.get("POSITION_TARGET_LOCAL_NED")
        is_new, self._told = told is not self._told, told
        if not (told and is_new and self.is_armed) or not math.isfinite(told.x + told.y + told.z):
            return None
        local_m = swap_world(np.array([told.x, told.y, told.z]))
        tie = self.autopilot.scene_from_local()
        yaw_rad = yaw_from_bearing(told.yaw) + tie.turn_rad
        return Pose.level(
            tie.position_m(local_m), yaw_rad if math.isfinite(yaw_rad) else sample.observed.yaw_rad
        )
