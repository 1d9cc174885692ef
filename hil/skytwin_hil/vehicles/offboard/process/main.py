"""The pilot's own process: the link, the safety checks and the setpoint stream.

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
    Checked,
    Closed,
    Done,
    Failed,
    Order,
)
from skytwin_hil.vehicles.offboard.safety import SafetyMonitor
from skytwin_hil.vehicles.offboard.settings import AircraftSettings
from skytwin_hil.vehicles.offboard.supervisor import OffboardSupervisor
from skytwin_hil.vehicles.setpoint_generator import TICK_S
from skytwin_hil.vehicles.types import Setpoint, VehicleState
from skytwin_replay.episode.config import ComponentConfig
from skytwin_replay.episode.episode import Event

_LAST_WORDS_S = 10.0


class _CalledOffError(Exception):
    """The flight was called off, which breaks off whatever is being flown."""


class Service:
    """Connects to an aircraft, checks it, and then carries out the flight's orders."""

    def __init__(
        self, line: Channel, aircraft: Aircraft, settings: AircraftSettings, sortie: VehicleContext
    ) -> None:
        self._line, self._aircraft, self._settings, self._sortie = line, aircraft, settings, sortie
        facts = aircraft.connect()
        early = aircraft.run(TICK_S)
        self._checked = checked = preflight(aircraft, settings, sortie)
        self._pilot = self._pilot_for(checked.tie)
        self._orders: deque[Order] = deque()
        self._unheard: list[Event] | None = early
        """Until the episode begins, only events are kept."""
        self._owed: str | None = None
        self.leaving = False
        fence = checked.fence and asdict(checked.fence)
        stored = {"aircraft": facts, "fence": fence, "take_off_m": checked.take_off_m.tolist()}
        line.send(Checked(stored, summary(checked, settings, sortie), checked.refusals))

    def serve(self) -> None:
        try:
            while not self.leaving:
                self.turn()
        finally:
            self.leaving = True
            self._pilot.hold()

    def turn(self) -> None:
        """Carry out the next order, or spend a tick without one."""
        with suppress(_CalledOffError):
            self._turn()

    def _turn(self) -> None:
        self._listen()
        if not self._orders:
            self._pilot.idle()
            if self._pilot.link_is_dead:
                time.sleep(TICK_S)
            return
        order = self._orders.popleft()
        self._owed = order if isinstance(order, str) else "step"
        self._carry_out(order)
        self._answer()

    def _carry_out(self, order: Order) -> None:
        pilot = self._pilot
        if isinstance(order, Setpoint):
            pilot.follow(order)
        elif order == "arm":
            self._arm()
        elif order == "watch":
            self._begin_episode()
            pilot.watch()
            pilot.idle()
        elif order == "rest":
            pilot.come_to_rest()
        elif order == "hold":
            pilot.hold()
            pilot.idle()
        elif order == "land":
            pilot.land()

    def _pilot_for(self, tie: SceneFromLocal) -> OffboardSupervisor:
        settings, sortie, fence = self._settings, self._sortie, self._checked.fence
        safety, on_site = settings.safety, settings.placement == "site"
        guard = (
            SafetyMonitor(safety, fence, sortie.mesh, sortie.body_radius_m, on_site)
            if fence
            else None
        )
        return OffboardSupervisor(
            self._aircraft, tie, settings, safety.limits, self._report, guard, safety
        )

    def _arm(self) -> None:
        assert self._checked.fence, "only a dry run has none"
        self._pilot = self._pilot_for(rechecked(self._aircraft, self._settings, self._checked))
        self._check_wanted()
        self._begin_episode()
        self._pilot.take_off(self._checked.way_m, self._sortie.start.yaw_rad, self._check_wanted)

    def _check_wanted(self) -> None:
        if self._is_called_off():
            raise SkyTwinError("It was not armed, since the flight was called off.")

    def _is_called_off(self) -> bool:
        self._listen()
        return self.leaving or "hold" in self._orders

    def _begin_episode(self) -> None:
        self._pilot.note(self._unheard or [])
        self._unheard = None

    def _report(self, sample: VehicleState) -> None:
        if self._unheard is None:
            self._line.send(sample)
        else:
            self._unheard += [event for event in sample.events if event.kind in ("mode", "message")]
        if self._pilot.step_is_nearly_flown:
            self._answer()
        if self._is_called_off() and self._owed != "hold":
            raise _CalledOffError

    def _listen(self) -> None:
        while not self.leaving and (message := self._line.receive()) is not None:
            if isinstance(message, Closed):
                self.leaving = True
            elif message == "hold":
                self._orders = deque(["hold"])
            else:
                self._orders.append(message)

    def _answer(self) -> None:
        if self._owed:
            pilot, airborne = self._pilot, self._aircraft.telemetry.airborne
            self._line.send(Done(self._owed, pilot.holding and airborne, airborne, pilot.target))
        self._owed = None


def main(descriptor: int) -> None:
    line = Channel(descriptor)
    try:
        if not isinstance(job := line.receive(None), Closed):
            _fly(line, *job)
    except SkyTwinError as error:
        line.send(Failed(str(error)))
    except Exception as error:
        line.send(Failed(f"The pilot's process failed: {type(error).__name__}: {error}."))
    line.hang_up(_LAST_WORDS_S)


def _fly(line: Channel, part: ComponentConfig, sortie: VehicleContext) -> None:
    with suppress(PermissionError):
        os.nice(-10)
    if sortie.mesh:  # Its search trees are built now, while nothing waits on us.
        sortie.mesh.clearance_m(sortie.route_m[:1])
        sortie.mesh.top_z_m(sortie.route_m[:1, :2])
    settings = settings_of(part)
    make = VEHICLES[part.kind].make
    with VEHICLES.blaming(part.kind), closing(make(settings, sortie)) as aircraft:
        service = Service(line, aircraft, settings, sortie)
        for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
            signal.signal(number, lambda *_: setattr(service, "leaving", True))
        gc.freeze()  # A full collection of all that is imported would take tens of milliseconds.
        service.serve()


if __name__ == "__main__":
    main(int(sys.argv[1]))
