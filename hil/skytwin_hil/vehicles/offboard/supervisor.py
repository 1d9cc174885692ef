"""Flying an `Aircraft`, tick by tick: take-off, steps, hold and landing."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from skytwin_core.geometry.local_frame import SceneFromLocal
from skytwin_core.geometry.transforms import Pose, wrap
from skytwin_core.utils.arrays import Floats, vec3
from skytwin_core.utils.errors import SkyTwinError
from skytwin_hil.vehicles.airframe import Limits
from skytwin_hil.vehicles.errors import LinkLostError
from skytwin_hil.vehicles.offboard.aircraft import Aircraft, ramp_s, reached_within
from skytwin_hil.vehicles.offboard.approach import slowed
from skytwin_hil.vehicles.offboard.safety import Phase, SafetyMonitor, SafetyStop, link_timeout
from skytwin_hil.vehicles.offboard.settings import Safety
from skytwin_hil.vehicles.offboard.telemetry_monitor import TelemetryMonitor
from skytwin_hil.vehicles.setpoint_generator import (
    LEAD_TICKS,
    TICK_S,
    PacingSettings,
    SetpointGenerator,
    TrajectorySetpoint,
)
from skytwin_hil.vehicles.types import Setpoint, VehicleState
from skytwin_replay.episode.episode import ORDINARY_ENDINGS, TOUCHED, Event

_TRANSIT = PacingSettings(pacing="stream", longest_step_s=3600, settle_m=0.5, settle_deg=180)
_THERE_M, _LIFTED_M, _AT_START_M = 0.05, 1.0, 2.0
_LANDING_S = 900.0
_SLOWED = "A step was slowed, so that it would stop inside the fence if SkyTwin died."
_BRAKING_S, _BRAKED_M_S = 5.0, 0.5
_LOST = ("takeover", "link_lost", "safety_stop")


class _StaleError(Exception):
    """Telemetry went stale. The leg is broken off, and continued once telemetry is back."""


class OffboardSupervisor:
    """Flies an aircraft, and reports each tick as a sample. A `monitor` adds the safety checks."""

    def __init__(
        self,
        aircraft: Aircraft,
        scene_from_local: SceneFromLocal,
        settings: PacingSettings,
        limits: Limits,
        report: Callable[[VehicleState], None],
        monitor: SafetyMonitor | None = None,
        safety: Safety | None = None,
    ) -> None:
        self._aircraft, self._to_local, self._report = aircraft, scene_from_local.inverse, report
        self._settings, self._limits, self._monitor = settings, limits, monitor
        self._safety = safety or Safety()
        self._telemetry = TelemetryMonitor(
            scene_from_local, self._safety.stale_s, aircraft.telemetry
        )
        self._now = self._telemetry.sample(aircraft.now_s, aircraft.telemetry, None)
        self._sent = self.target = self._now.observed
        self._phase: Phase = "lift"
        self._events: list[Event] = []
        self._may_hurry = self._watching = self._has_touched = False
        self.offset_s = 0.0
        self.streaming = self.holding = self.link_is_dead = False

    @property
    def step_is_nearly_flown(self) -> bool:
        """Whether to ask for the next step now, so that a streamed flight gets it in time."""
        return self._may_hurry and self._generator.left_s < (LEAD_TICKS + 0.5) * TICK_S

    def note(self, events: list[Event]) -> None:
        """Add events to the next sample."""
        self._events += events

    def watch(self) -> None:
        """Command nothing, but from now on report a silent link as lost."""
        self._watching = True

    def take_off(
        self, way_m: Floats, yaw_rad: float, check_wanted: Callable[[], None] = lambda: None
    ) -> None:
        """Arm, take off, and fly along the corners of `way_m` to the task's start."""
        self._aircraft.control.engage(check_wanted)
        self.streaming = True
        while self.streaming and self._aircraft.telemetry.taking_off:
            self._tick(None, TICK_S)
        here = self._telemetry.sample(self._aircraft.now_s, self._aircraft.telemetry, None).observed
        self._pace_from(Pose.level(here.position_m, here.yaw_rad))
        lifted = Pose.level(np.append(here.position_m[:2], way_m[0, 2]), here.yaw_rad)
        self._go(lifted)
        if not self._aircraft.telemetry.airborne:
            self._stop(SafetyStop("Commands were not followed: it did not take off.", "vehicle"))
        elif (off_m := self._distance_m(lifted)) > _LIFTED_M:
            text = f"Commands were not followed: it is {off_m:.1f} m from its first hover."
            self._stop(SafetyStop(text, "vehicle"))
        self._phase = "transit"
        start = Pose.level(way_m[-1], yaw_rad)
        for corner_m in way_m[1:-1]:
            self._go(Pose.level(corner_m, yaw_rad))
        self._go(start)
        self._phase = "task"
        self._pace_from(start)
        self.come_to_rest()
        if (off_m := self._distance_m(start)) > _AT_START_M:
            self._stop(SafetyStop(f"It came no nearer the start than {off_m:.1f} m.", "vehicle"))

    def follow(self, setpoint: Setpoint) -> None:
        """Fly one step, as far as the safety checks allow."""
        stop = None
        if self._monitor and self.streaming:
            allowed = self._monitor.allow(self._generator.lead.position_m, setpoint.pose.position_m)
            setpoint = replace(setpoint, pose=Pose(allowed.position_m, setpoint.pose.wxyz))
            now_s, stop = self._aircraft.now_s, allowed.stop
            self._events += [Event(now_s, "limited", text, "policy") for text in allowed.changes]
        self._may_hurry, self.target = stop is None, setpoint.pose
        try:
            self._pace(lambda: self._lead_to(setpoint))
        finally:
            self._may_hurry = False
        if stop:
            self.come_to_rest()
            self._stop(SafetyStop(stop, "policy"))

    def come_to_rest(self) -> None:
        self._pace(lambda: self._generator.come_to_rest())

    def idle(self) -> None:
        """Spend one tick with no order: slow to a hover at the last target, or only watch."""
        self._pace(lambda: self._generator.pause())

    def brake(self) -> None:
        """Stop where it is now. `hold` alone would do that too, but report nothing meanwhile."""
        here, end_s = self._now.observed, self._aircraft.now_s + _BRAKING_S
        setpoint = TrajectorySetpoint(vec3(here.position_m), here.yaw_rad)
        while self.streaming and self._now.valid and self._aircraft.now_s < end_s:
            if math.hypot(*self._now.velocity_m_s) < _BRAKED_M_S:
                return
            self._tick(setpoint, TICK_S)

    def wind_down(self, ending: str, land: bool = False) -> None:
        """Stop a simulated aircraft after its flight's ending, and hand it to its autopilot.

        With `land`, it then lands, unless the flight was cut short.
        """
        if ending == "policy_stall":
            self.come_to_rest()
        self.brake()
        if self.hold() and land and ending in ORDINARY_ENDINGS:
            self.idle()
            self.land()

    def hold(self) -> bool:
        """Hand the aircraft to its autopilot, unless that has it already. Return if it hovers."""
        if self.streaming:
            self.streaming = False
            self.holding = self._try(self._aircraft.control.hold)
        return self.holding

    def land(self) -> None:
        """Land an aircraft that is holding, and watch it until it is down."""
        end_s = self._aircraft.now_s + _LANDING_S
        if not self.holding:
            self._refused("A landing was not commanded, since the aircraft is no longer ours.")
        elif self._try(self._aircraft.control.land):
            self.watch()
            while self.holding and self._aircraft.now_s < end_s:
                self.idle()
                self.holding &= self._aircraft.telemetry.airborne
        self.idle()

    def _distance_m(self, pose: Pose) -> float:
        return math.dist(self._now.observed.position_m, pose.position_m)

    def _go(self, pose: Pose) -> None:
        self.target = pose
        self._pace(lambda: self._lead_to(Setpoint(pose, TICK_S)))
        self._pace(lambda: self._generator.arrive())

    def _lead_to(self, step: Setpoint) -> list[VehicleState]:
        """Fly a step, slowly where it nears the fence."""
        parts = []
        if self._monitor:
            fastest_m_s = partial(self._monitor.fastest_m_s, phase=self._phase)
            parts = slowed(self._generator.lead, step, self._limits, fastest_m_s)
        if parts and self._phase == "task":
            self._events.append(Event(self._aircraft.now_s, "limited", _SLOWED, "policy"))
        may_hurry, self._may_hurry = self._may_hurry, False
        try:
            for part in parts[:-1]:
                if (samples := self._generator.follow(part))[-1].ends:
                    return samples
        finally:
            self._may_hurry = may_hurry
        return self._generator.follow(parts[-1] if parts else step)

    def _pace(self, fly: Callable[[], list[VehicleState]]) -> None:
        """Call `fly`, and resume after any gap in telemetry. At least one sample is reported."""
        if not self.streaming:
            self._tick(None, TICK_S)
        was_broken_off, under_way_s = False, self._aircraft.now_s
        while self.streaming:
            try:
                if was_broken_off:
                    self._lead_to(Setpoint(self.target, TICK_S))
                last = fly()[-1]
            except _StaleError:
                self._hover_until_fresh()
                was_broken_off, now_s = True, self._aircraft.now_s
                if math.dist(self._sent.position_m, self.target.position_m) > _THERE_M:
                    under_way_s = now_s
                elif now_s - under_way_s > self._settings.patience_s:
                    return  # Or frequent gaps would begin the wait at a target anew for ever.
                continue
            missed = [event for event in last.events if event.kind == "target_not_reached"]
            self._events += [replace(event, t_s=event.t_s - self.offset_s) for event in missed]
            return

    def _hover_until_fresh(self) -> None:
        here = self._sent
        while self.streaming and self._now.age_s > self._safety.stale_s:
            self._tick(TrajectorySetpoint(vec3(here.position_m), here.yaw_rad), TICK_S)
        self._pace_from(here)

    def _pace_from(self, pose: Pose) -> None:
        settings = self._settings if self._phase == "task" else _TRANSIT
        # A simulation has the default safety limits here, and so the smoothing of a real flight.
        smoothing_s = max(settings.smoothing_s, ramp_s(self._aircraft, self._safety.limits))
        settings = settings.model_copy(update={"smoothing_s": smoothing_s})
        limits = reached_within(self._aircraft, self._limits, smoothing_s)
        self._generator = SetpointGenerator(settings, limits, pose, self._fly)

    def _fly(self, setpoint: TrajectorySetpoint, duration_s: float) -> VehicleState:
        sample = self._tick(setpoint, duration_s)
        if self._monitor and self.streaming and sample.age_s > self._safety.stale_s:
            raise _StaleError
        return sample

    def _tick(self, setpoint: TrajectorySetpoint | None, duration_s: float) -> VehicleState:
        aircraft, sent = self._aircraft, None
        if setpoint and self.streaming:
            aircraft.control.send(self._in_local_frame(setpoint))
            self._sent = sent = setpoint.pose
        events, self._events = self._events + self._run(duration_s), []
        telemetry = aircraft.telemetry
        sample = self._telemetry.sample(aircraft.now_s, telemetry, sent)
        events += sample.events
        stop = None
        if any(event.kind in _LOST for event in events):
            self.streaming = self.holding = self._watching = False
        elif self.streaming and self._phase != "lift" and telemetry.touching:
            events.append(Event(sample.t_s, "contact", "The airframe struck a surface."))
            self.streaming = False
        elif self._phase == "task" and telemetry.touching and not self._has_touched:
            self._has_touched = True
            events.append(Event(sample.t_s, TOUCHED, "The airframe touched a surface."))
        elif self.streaming and self._monitor:
            stop = self._monitor.check(sample, self._telemetry, aircraft.charge, self._phase)
        elif self._watching and (stop := link_timeout(sample, self._safety)):
            self.holding = self._watching = False
        if stop:
            # Nobody knows where it is after a jump, so that must not count as a touch.
            sample = replace(sample, valid=sample.valid and not sample.reset)
            events.append(Event(sample.t_s, stop.ending, stop.text, stop.layer))
            self.streaming = stop.ending != "link_lost"
        self._emit(sample, events)
        if stop:
            self.hold()
        return self._now

    def _run(self, duration_s: float) -> list[Event]:
        if self.link_is_dead:
            return []
        try:
            return self._aircraft.run(duration_s)
        except LinkLostError as error:
            self.link_is_dead = True
            return [Event(self._aircraft.now_s, "link_lost", str(error), "link")]

    def _stop(self, stop: SafetyStop) -> None:
        if self.streaming:
            now_s = self._aircraft.now_s
            sample = self._telemetry.sample(now_s, self._aircraft.telemetry, self._sent)
            self._emit(sample, [*sample.events, Event(now_s, stop.ending, stop.text, stop.layer)])
            self.hold()

    def _try(self, command: Callable[[], None]) -> bool:
        try:
            command()
        except SkyTwinError as error:
            self._refused(str(error))
            return False
        return True

    def _refused(self, text: str) -> None:
        self._events.append(Event(self._aircraft.now_s, "refused", text, "vehicle"))

    def _emit(self, sample: VehicleState, events: list[Event]) -> None:
        events = [replace(event, t_s=event.t_s + self.offset_s) for event in events]
        self._now = replace(sample, t_s=sample.t_s + self.offset_s, events=tuple(events))
        self._report(self._now)

    def _in_local_frame(self, setpoint: TrajectorySetpoint) -> TrajectorySetpoint:
        to_local = self._to_local
        vectors = [setpoint.position_m, setpoint.velocity_m_s, setpoint.acceleration_m_s2]
        position_m, velocity_m_s, acceleration_m_s2 = to_local.vector(np.array(vectors))
        return TrajectorySetpoint(
            vec3(position_m + to_local.origin_m),
            wrap(setpoint.yaw_rad + to_local.turn_rad),
            vec3(velocity_m_s),
            vec3(acceleration_m_s2),
            setpoint.yaw_rate_rad_s,
        )
