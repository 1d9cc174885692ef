"""Any ROS 2 node as the policy. To the node, the flight looks like a simulator."""

import time

from skytwin_core.utils.errors import SkyTwinError
from skytwin_hil.interfaces.native import Observation
from skytwin_hil.policies.base import Answer, FlightAccess, PolicyKind
from skytwin_hil.policies.ros2.endpoints import Endpoints
from skytwin_hil.policies.ros2.episode_loop import EpisodeLoop
from skytwin_hil.policies.ros2.settings import Settings
from skytwin_hil.ros2.node import Node
from skytwin_replay.episode.config import ComponentConfig


def interface_for(settings: Settings) -> ComponentConfig:
    return ComponentConfig("native", {"depth": "auto"})


def make(settings: Settings, interface_kind: str) -> "Ros2Policy":
    if interface_kind != "native":
        raise SkyTwinError(
            f"A ROS 2 node commands poses and velocities, which the {interface_kind} interface "
            "does not fly. It needs --interface native."
        )
    return Ros2Policy(settings)


class Ros2Policy:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._node = Node("skytwin", "/" + settings.namespace.strip("/"), settings.remap)
        self._endpoints: Endpoints | None = None
        self._loop: EpisodeLoop | None = None
        self._episodes = 0

    def start(self, observation: Observation, flight: FlightAccess) -> None:
        called_s = time.monotonic()
        self._endpoints = self._endpoints or Endpoints(self._node, self._settings, flight.is_real)
        self._episodes += 1
        self._loop = EpisodeLoop(self._endpoints, self._settings, flight, self._episodes)
        self._loop.begin(observation, called_s)

    def act(self, observation: Observation) -> Answer:
        assert self._loop is not None
        # A free-running node is never waited for, so its delay is in the flight already.
        latency_s = 0.0 if self._settings.mode == "free" else None
        return Answer(self._loop.action(observation), latency_s=latency_s)

    def wants_reset(self) -> bool:
        loop, self._loop = self._loop, None
        return loop is not None and loop.awaits_reset()

    def close(self) -> None:
        with self._node:
            if self._loop:
                self._loop.end()
            if self._endpoints:
                self._endpoints.close()


KIND = PolicyKind(make=make, settings=Settings, interface=interface_for)
