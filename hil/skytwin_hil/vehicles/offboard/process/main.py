"""The supervisor's own process: the link, the safety checks and the setpoint stream.

Nothing that a policy, a renderer or a disk does can hold it up. It neither prints nor writes,
and it leaves the aircraft hovering if its parent goes.
"""

import gc
import os
import signal
import sys
import time
from collections import deque
from contextlib import closing, suppress
from dataclasses import asdict

from skytwin_core.geometry.local_frame import SceneFromLocal
from skytwin_core.utils.errors import SkyTwinError
from skytwin_hil.vehicles import VEHICLES, settings_of
from skytwin_hil.vehicles.base import VehicleContext
from skytwin_hil.vehicles.offboard.aircraft import Aircraft
from skytwin_hil.vehicles.offboard.preflight import preflight, rechecked, summary
from skytwin_hil.vehicles.offboard.process.channel import (
    Channel,
    Closed,
    Done,
    Failed,
    Order,
    PreflightReport,
)
from skytwin_hil.vehicles.offboard.safety import SafetyMonitor
from skytwin_hil.vehicles.offboard.settings import AircraftSettings
from skytwin_hil.vehicles.offboard.supervisor import OffboardSupervisor
from skytwin_hil.vehicles.setpoint_generator import TICK_S
from skytwin_hil.vehicles.types import Setpoint, VehicleState
from skytwin_replay.episode.config import ComponentConfig
from skytwin_replay.episode.episode import Event

_FLUSH_S = 10.0


class _CalledOffError(Exception):
    """The flight was called off, which breaks off whatever is being flown."""


class SupervisorService:
    """Connects to an aircraft, checks it, and then carries out the flight's orders."""

    def __init__(
        self,
        channel: Channel,
        aircraft: Aircraft,
        settings: AircraftSettings,
        context: VehicleContext,
    ) -> None:
        self._channel = channel
        self._aircraft = aircraft
        self._settings = settings
        self._context = context
        facts = aircraft.connect()
        early = aircraft.run(TICK_S)
        self._checked = checked = preflight(aircraft, settings, context)
        self._supervisor = self._supervisor_for(checked.scene_from_local)
        self._orders: deque[Order] = deque()
        self._early_events: list[Event] | None = early
        """Until the episode begins, only events are kept."""
        self._unanswered: str | None = None
        self.leaving = False
        fence = checked.fence and asdict(checked.fence)
        stored = {"aircraft": facts, "fence": fence, "take_off_m": checked.take_off_m.tolist()}
        channel.send(PreflightReport(stored, summary(checked, settings, context), checked.refusals))

    def serve(self) -> None:
        try:
            while not self.leaving:
                self.turn()
        finally:
            self.leaving = True
            self._supervisor.hold()

    def turn(self) -> None:
        """Carry out the next order, or spend a tick without one."""
        with suppress(_CalledOffError):
            self._turn()

    def _turn(self) -> None:
        self._listen()
        if not self._orders:
            self._supervisor.idle()
            if self._supervisor.link_is_dead:
                time.sleep(TICK_S)
            return
        order = self._orders.popleft()
        self._unanswered = order if isinstance(order, str) else "step"
        self._carry_out(order)
        self._answer()

    def _carry_out(self, order: Order) -> None:
        supervisor = self._supervisor
        if isinstance(order, Setpoint):
            supervisor.follow(order)
        elif order == "arm":
            self._arm()
        elif order == "watch":
            self._begin_episode()
            supervisor.watch()
            supervisor.idle()
        elif order == "rest":
            supervisor.come_to_rest()
        elif order == "hold":
            if not self._aircraft.telemetry.taking_off:  # No setpoint can stop that.
                supervisor.brake()
            supervisor.hold()
            supervisor.idle()
        elif order == "land":
            supervisor.land()

    def _supervisor_for(self, scene_from_local: SceneFromLocal) -> OffboardSupervisor:
        settings, context, fence = self._settings, self._context, self._checked.fence
        safety, on_site = settings.safety, settings.placement == "site"
        failsafes = self._checked.failsafes
        braking_m_s2 = min(safety.braking_m_s2, failsafes.hold_braking_m_s2)
        safety = safety.model_copy(update={"braking_m_s2": braking_m_s2})
        on_loss = failsafes.on_loss
        monitor = (
            SafetyMonitor(safety, fence, context.mesh, context.body_radius_m, on_site, on_loss)
            if fence
            else None
        )
        return OffboardSupervisor(
            self._aircraft, scene_from_local, settings, safety.limits, self._report, monitor, safety
        )

    def _arm(self) -> None:
        assert self._checked.fence, "only a dry run has none"
        self._supervisor = self._supervisor_for(
            rechecked(self._aircraft, self._settings, self._checked)
        )
        self._check_wanted()
        self._begin_episode()
        self._supervisor.take_off(
            self._checked.way_m, self._context.start.yaw_rad, self._check_wanted
        )

    def _check_wanted(self) -> None:
        if self._is_called_off():
            raise SkyTwinError("It was not armed, since the flight was called off.")

    def _is_called_off(self) -> bool:
        self._listen()
        return self.leaving or "hold" in self._orders

    def _begin_episode(self) -> None:
        self._supervisor.note(self._early_events or [])
        self._early_events = None

    def _report(self, sample: VehicleState) -> None:
        if self._early_events is None:
            self._channel.send(sample)
        else:
            self._early_events += [
                event for event in sample.events if event.kind in ("mode", "message")
            ]
        if self._supervisor.step_is_nearly_flown:
            self._answer()
        if self._is_called_off() and self._unanswered != "hold":
            raise _CalledOffError

    def _listen(self) -> None:
        while not self.leaving and (message := self._channel.receive()) is not None:
            if isinstance(message, Closed):
                self.leaving = True
            elif message == "hold":
                self._orders = deque(["hold"])
            else:
                self._orders.append(message)

    def _answer(self) -> None:
        if self._unanswered:
            supervisor, airborne = self._supervisor, self._aircraft.telemetry.airborne
            self._channel.send(
                Done(self._unanswered, supervisor.holding and airborne, airborne, supervisor.target)
            )
        self._unanswered = None


def main(descriptor: int) -> None:
    channel = Channel(descriptor)
    try:
        if not isinstance(job := channel.receive(None), Closed):
            _fly(channel, *job)
    except SkyTwinError as error:
        channel.send(Failed(str(error)))
    except Exception as error:
        channel.send(Failed(f"The supervisor's process failed: {type(error).__name__}: {error}."))
    channel.hang_up(_FLUSH_S)


def _fly(channel: Channel, config: ComponentConfig, context: VehicleContext) -> None:
    with suppress(PermissionError):
        os.nice(-10)
    if context.mesh:  # Its search trees are built now, while nothing waits on us.
        context.mesh.clearance_m(context.route_m[:1])
        context.mesh.top_z_m(context.route_m[:1, :2])
    settings = settings_of(config)
    make = VEHICLES[config.kind].make
    with VEHICLES.blaming(config.kind), closing(make(settings, context)) as aircraft:
        service = SupervisorService(channel, aircraft, settings, context)
        for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
            signal.signal(number, lambda *_: setattr(service, "leaving", True))
        gc.freeze()  # A full collection of all that is imported would take tens of milliseconds.
        service.serve()


if __name__ == "__main__":
    main(int(sys.argv[1]))
