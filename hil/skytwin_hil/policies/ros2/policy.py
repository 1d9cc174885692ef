"""Any ROS 2 node as the policy. To the node, the flight looks like a simulator."""

import time

from skytwin_core.utils.errors import SkyTwinError
from skytwin_hil.interfaces.native import Observation
from skytwin_hil.policies.base import Answer, PolicyKind, Privileged
from skytwin_hil.policies.ros2.episode_loop import Exchange
from skytwin_hil.policies.ros2.link import Link
from skytwin_hil.policies.ros2.settings import Settings
from skytwin_hil.ros2.node import Node
from skytwin_replay.episode.config import ComponentConfig


def interface_for(settings: Settings) -> ComponentConfig:
    return ComponentConfig("native", {"depth": "auto"})


def make(settings: Settings, interface_kind: str) -> "Ros2":
    if interface_kind != "native":
        raise SkyTwinError(
            f"A ROS 2 node commands poses and velocities, which the {interface_kind} interface "
            "does not fly. It needs --interface native."
        )
    return Ros2(settings)


class Ros2:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._node = Node("skytwin", "/" + settings.namespace.strip("/"), settings.remap)
        self._link: Link | None = None
        self._exchange: Exchange | None = None
        self._episodes = 0

    def start(self, observation: Observation, flight: Privileged) -> None:
        called_s = time.monotonic()
        self._link = self._link or Link(self._node, self._settings, flight.is_real)
        self._episodes += 1
        self._exchange = Exchange(self._link, self._settings, flight, self._episodes)
        self._exchange.begin(observation, called_s)

    def act(self, observation: Observation) -> Answer:
        assert self._exchange is not None
        return Answer(self._exchange.action(observation))

    def asks_for_another(self) -> bool:
        exchange, self._exchange = self._exchange, None
        return exchange is not None and exchange.awaits_reset()

    def close(self) -> None:
        with self._node:
            if self._exchange:
                self._exchange.end()
            if self._link:
                self._link.close()


KIND = PolicyKind(make=make, settings=Settings, interface=interface_for)
