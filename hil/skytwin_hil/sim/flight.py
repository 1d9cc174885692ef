"""The episodes of a simulation. Each is a `Flight` that watches, and takes no steps."""

import logging
import time
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from skytwin_core.utils.errors import SkyTwinError
from skytwin_core.utils.validation import plain
from skytwin_hil.flight.cameras.twin import Capture
from skytwin_hil.flight.flight import Flight
from skytwin_hil.interfaces.base import Interface
from skytwin_hil.sim.commanders import Commander, MissionFlight, UntilDisarmed
from skytwin_hil.sim.program import Program
from skytwin_hil.sim.resolve import ResolvedSim
from skytwin_hil.sim.simulation import Simulation
from skytwin_hil.vehicles.base import Vehicle, VehicleContext
from skytwin_hil.vehicles.offboard.operator import Operator
from skytwin_replay.episode import sim
from skytwin_replay.episode.episode import AT_REST, Event
from skytwin_scene.render import Renderer

log = logging.getLogger("skytwin")

MISSION_TIMEOUT_S = 3600.0
_STILL_S, _LONGEST_RUN_OUT_S = 2.0, 300.0


class SimFlight(Flight):
    """One episode of a simulation that is ready. Call `fly` once."""

    def __init__(
        self,
        resolved: ResolvedSim,
        simulation: Simulation,
        path: Path,
        renderer: Renderer | None = None,
    ) -> None:
        self._simulation, self._settings = simulation, resolved.settings
        scene, setup = resolved.scene, resolved.setup
        super().__init__(resolved.spec, path, scene=scene, task=setup, renderer=renderer)
        self._contacts = None  # The simulation finds its own crashes, since it may also land.
        self._is_running_out = False

    def fly(self, commander: Commander) -> None:
        """Record until the commander is done and the aircraft is at rest, or until a crash."""
        simulation, clock = self._simulation, self._simulation.autopilot.clock
        simulation.facts["sim"] = plain(sim.SimInfo(commander.kind, self._settings.speed))
        with self:
            assert self.path is not None
            (first,) = simulation.start(self.target, 0.0)
            self.path = self._begin_file(self.path, first)
            self._record_samples([first])
            with ExitStack() as stack:
                stack.callback(lambda: self._keep(commander.stop(self._now.t_s)))
                commander.start(simulation)
                stack.callback(self._record_pace, clock.now_s, time.monotonic())
                clock.keep_pace(self._settings.speed)
                self._watch(commander)
            if commander.kind != "outside":
                clock.keep_pace(None)
            self._run_out()

    def poll(self) -> None:
        super().poll()
        if self._simulation.target and self.ending is None:
            self._recorder.commanded(self._now.t_s, self._simulation.target)
        self._keep_sensors(is_last=False)

    def _watch(self, commander: Commander) -> None:
        limit_s = self._settings.timeout_s
        if limit_s is None and commander.kind == "mission":
            limit_s = MISSION_TIMEOUT_S
        began_s = self._now.t_s
        while self.ending is None and not commander.is_done:
            self.poll()
            self._keep(commander.poll(self._simulation))
            if limit_s and self._now.t_s - began_s >= limit_s and not commander.is_done:
                what = "flight" if commander.kind == "outside" else commander.kind
                text = f"The {what} had not ended after {limit_s:g} s."
                self._record_event(Event(self._now.t_s, sim.TIMED_OUT, text))
                self.abort("stop", "Its time was up.")

    def _run_out(self) -> None:
        """Go on until the aircraft is at rest, so that a crash in a failsafe counts."""
        simulation, since_s = self._simulation, self._now.t_s
        self._is_running_out = True
        while self.ending is None:
            took_s, is_down = self._now.t_s - since_s, simulation.is_on_ground
            pause_s = _STILL_S + (0.0 if is_down else simulation.autopilot.failsafe_pause_s)
            is_parked = is_down and not simulation.is_armed and self._now.t_s > since_s
            if is_parked or min(simulation.still_s, took_s) >= pause_s:
                text = sim.ON_THE_GROUND if is_down else sim.IN_A_HOVER
                self._record_event(Event(self._now.t_s, AT_REST, text))
                self.abort("stop", "The flight is over.")
            elif took_s >= _LONGEST_RUN_OUT_S:
                self.abort("stop", f"It was still moving {took_s:.0f} s after the end.")
            else:
                self.poll()

    def _make_interface(self) -> Interface:
        interface = super()._make_interface()
        interface.mounts = self._simulation.mounts
        return interface

    def _make_vehicle(self, context: VehicleContext, operator: Operator | None) -> Vehicle:
        return self._simulation

    def _record_event(self, event: Event) -> None:
        if event.kind == "failsafe" and self._is_running_out and event.layer != "estimator":
            # That is how an autopilot answers the end of a program. Only a crash in it counts.
            event = replace(event, kind="message", text=f"Failsafe. {event.text}", layer=None)
        super()._record_event(event)

    def _wind_down(self) -> None:
        self._keep_sensors(is_last=True)

    def _record_pace(self, from_s: float, from_wall_s: float) -> None:
        factor = (self._now.t_s - from_s) / (time.monotonic() - from_wall_s)
        if factor > 0:
            self._keep([Event(self._now.t_s, sim.REAL_TIME_FACTOR, f"{factor:.3g}")])

    def _keep_sensors(self, is_last: bool) -> None:
        for sensor in self._simulation.sensors:
            self._keep(sensor.take_records(is_last))

    def _keep(self, records: Iterable[Capture | Event]) -> None:
        """Record pictures and events, even if the flight has just ended."""
        for record in records:
            if isinstance(record, Capture):
                self._recorder.frame(record)
            else:
                self._recorder.event(record)


@contextmanager
def running(resolved: ResolvedSim) -> Iterator[Simulation]:
    """Give a simulation that is ready to arm, and stop it afterwards."""
    simulation = Simulation(resolved)
    try:
        simulation.boot()
        yield simulation
    finally:
        simulation.stop()


def commander_of(resolved: ResolvedSim) -> Commander | None:
    """Return the program or the mission of a simulation, if it has either."""
    settings = resolved.settings
    if settings.run:
        return Program(settings.run, settings.folder, resolved.spec.seed)
    return MissionFlight(resolved.mission) if resolved.mission else None


def sim_series(resolved: ResolvedSim, out: Path) -> Iterator[Flight]:
    """Yield each episode once it has ended: a program's or a mission's, or one for each arming.

    Ctrl-C cuts a program or a mission short, and is the usual end otherwise.
    """
    path, flight = resolved.path_in(out), None
    if (commander := commander_of(resolved)) is None:
        with suppress(KeyboardInterrupt):
            while True:
                yield from _armings(resolved, path)
                log.info("The aircraft goes back to its start.")
        return
    try:
        with running(resolved) as simulation:
            flight = SimFlight(resolved, simulation, path)
            flight.fly(commander)
    except KeyboardInterrupt:
        yield from [flight] if flight and flight.has_file else []
        raise
    yield flight


def _armings(resolved: ResolvedSim, path: Path) -> Iterator[Flight]:
    """Yield an episode for each arming of one autopilot, while the aircraft is as good as new.

    After faults it is not: each episode must meet them at their stated times.
    """
    with running(resolved) as simulation:
        while True:
            flight = SimFlight(resolved, simulation, path)
            _wait_for_arming(simulation, resolved.settings.speed)
            try:
                flight.fly(UntilDisarmed())
            except KeyboardInterrupt:
                yield from [flight] if flight.has_file else []
                raise
            finally:
                simulation.keep_log()
            yield flight
            if (
                flight.ending != "stop"
                or simulation.is_armed
                or simulation.autopilot.faults.is_timed
            ):
                return


def _wait_for_arming(simulation: Simulation, speed: float) -> None:
    autopilot = simulation.autopilot
    log.info("%s is ready at %s. Ctrl-C ends the simulation.", autopilot.name, simulation.address)
    autopilot.clock.keep_pace(speed)
    while not simulation.is_armed:
        for event in simulation.tick().events:
            if event.kind in ("link_lost", "contact"):
                raise SkyTwinError(f"The simulation ended before the arming. {event.text}")
        for sensor in simulation.sensors:
            sensor.take_records(False)
