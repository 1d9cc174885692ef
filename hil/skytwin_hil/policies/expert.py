"""The privileged policy: it reads the reference route, and ignores its cameras."""

from typing import Any, Literal

from pydantic import BaseModel, ConfigDict

from skytwin_core.utils.errors import SkyTwinError
from skytwin_hil.policies.base import Answer, FlightAccess, PolicyKind
from skytwin_replay.episode.task import Route

_LOOK_AHEAD = 64


class Settings(BaseModel):
    model_config = ConfigDict(extra="forbid")

    privileged: Literal[True] = True
    """A label for the episode: these scores say nothing about a policy that has to look."""


def make(settings: Settings, interface_kind: str) -> "Expert":
    return Expert()


class Expert:
    """Flies the task's reference route, or another route if it is given one."""

    def __init__(self, route: Route | None = None) -> None:
        """Given a route, it flies that in place of the task's."""
        self._route = route

    def start(self, observation: Any, flight: FlightAccess) -> None:
        route = self._route or flight.task.route
        if route is None:
            raise SkyTwinError("The expert needs a reference route, and this task has none.")
        self._poses = [route.pose(row) for row in range(len(route))]
        self._flight = flight

    def act(self, observation: Any) -> Answer:
        flight = self._flight
        ahead = self._poses[flight.step_count + 1 :][:_LOOK_AHEAD]
        return Answer(flight.interface.action_along(flight.target, ahead), latency_s=0.0)

    def close(self) -> None:
        pass


KIND = PolicyKind(make=make, settings=Settings)
