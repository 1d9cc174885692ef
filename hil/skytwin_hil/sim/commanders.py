"""Whoever commands the aircraft during one episode, and so decides when that is over."""

import math
from typing import Literal, Protocol

from skytwin_core.utils.errors import SkyTwinError
from skytwin_hil.sim.simulation import Simulation
from skytwin_hil.vehicles.errors import LinkLostError
from skytwin_replay.episode import sim
from skytwin_replay.episode.episode import Event
from skytwin_replay.episode.mission import Mission
from skytwin_replay.readers.missions import mav

_DONE_AFTER_S = 10.0


class Commander(Protocol):
    """What commands a simulation. Inherit from it to get the methods that most leave empty."""

    kind: Literal["program", "mission", "outside"]
    is_done: bool = False

    def start(self, simulation: Simulation) -> None:
        """Begin. The aircraft is ready, and the episode is being recorded."""
        return

    def poll(self, simulation: Simulation) -> list[Event]:
        """Return what has happened since the last tick, and set `is_done` once it is over."""

    def stop(self, t_s: float) -> list[Event]:
        """Stop whatever still runs, and return its last events. It may be called again."""
        return []


class UntilDisarmed(Commander):
    """Somebody outside has armed the aircraft, and the episode ends when it is disarmed."""

    kind = "outside"

    def poll(self, simulation: Simulation) -> list[Event]:
        self.is_done = not simulation.is_armed
        return []


class MissionFlight(Commander):
    """A mission. It is over when the aircraft disarms, or hovers for longer than any item asks."""

    kind = "mission"

    def __init__(self, mission: Mission) -> None:
        self._mission = mission
        waiting = (mav.WAYPOINT, mav.SPLINE_WAYPOINT, mav.LOITER_TIME, mav.DELAY)
        waits_s = (item.params[0] for item in mission.items if item.command in waiting)
        self._longest_wait_s = sum(wait_s for wait_s in waits_s if 0 < wait_s < math.inf)
        self._refusal: list[Event] = []

    def start(self, simulation: Simulation) -> None:
        try:
            simulation.autopilot.fly_mission(self._mission)
        except LinkLostError:
            raise
        except SkyTwinError as error:
            self._refusal = [Event(simulation.latest.t_s, sim.REFUSED, str(error), "mission")]

    def poll(self, simulation: Simulation) -> list[Event]:
        hovers = simulation.still_s > self._longest_wait_s + _DONE_AFTER_S
        self.is_done = hovers or not simulation.is_armed
        return self._refusal


class Caller(Commander):
    """Python code on another thread, which counts as the program and says when it has ended."""

    kind = "program"

    def __init__(self) -> None:
        self._errors: list[str | None] = []

    def finish(self, error: str | None = None) -> None:
        """Say that the code has ended, or has raised this error. Only the first call counts."""
        self._errors.append(error)

    def poll(self, simulation: Simulation) -> list[Event]:
        if not self._errors:
            return []
        self.is_done, t_s, error = True, simulation.latest.t_s, self._errors[0]
        said = [Event(t_s, sim.OUTPUT, error)] if error else []
        return [*said, Event(t_s, sim.EXIT_STATUS, "1" if error else "0")]
