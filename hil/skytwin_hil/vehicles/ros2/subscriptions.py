"""An aircraft's topics and services, handled on the supervisor's own thread and clock.

`on_beat` is called during every wait, so no slow service can interrupt the setpoints.
"""

import math
import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from skytwin_core.utils.arrays import Floats
from skytwin_core.utils.errors import SkyTwinError
from skytwin_hil.ros2.node import Node, Subscription
from skytwin_hil.vehicles.offboard.rate import WallClock

BEAT_S = 0.02
ANSWER_S = 5.0
"""How long to wait for a service's response."""
SLOW_TOPICS_S = 3.0
"""After this long, even a topic that comes once a second is silent."""


@dataclass(eq=False)
class TopicState:
    """A topic's latest message, and when it arrived on the bus's clock."""

    topic: Subscription
    each: Callable[[Any], None] | None
    latest: Any = None
    heard_s: float = -math.inf


class RosBus:
    """The subscriptions, publishers and service clients of one aircraft."""

    def __init__(self, node: Node, clock: WallClock) -> None:
        self._node, self._clock = node, clock
        self.on_beat: Callable[[], None] = lambda: None
        """It is called 50 times a second while time passes, and must not wait."""
        self._feeds: dict[str, TopicState] = {}
        self._publishers: dict[str, Any] = {}
        self._clients: dict[str, Any] = {}
        self._inbox: deque[tuple[str, float, Any]] = deque()
        self._beat_due_s = 0.0

    @property
    def now_s(self) -> float:
        return self._clock.now_s

    def listen(
        self, name: str, type_name: str, each: Callable[[Any], None] | None = None, depth: int = 1
    ) -> TopicState:
        """Subscribe to a topic. With a deeper queue, a backlog would pass for new messages."""

        def arrive(message: Any) -> None:
            self._inbox.append((name, self.now_s, message))

        self._feeds[name] = TopicState(
            self._node.subscribe(name, type_name, arrive, depth=depth), each
        )
        return self._feeds[name]

    def will_publish(self, name: str, type_name: str) -> None:
        self._publishers[name] = self._node.publisher(name, type_name, depth=1)

    def will_call(self, name: str, type_name: str) -> None:
        self._clients[name] = self._node.client(name, type_name)

    def connect(self, feeds: list[TopicState], timeout_s: float) -> None:
        """Wait for a message on each of these, and then for our own topics and services."""
        if not self.until(lambda: all(feed.latest for feed in feeds), timeout_s):
            silent = next(feed for feed in feeds if not feed.latest)
            raise SkyTwinError(self._node.why_silent(silent.topic, timeout_s))
        self.until(lambda: not self.unanswered(), timeout_s)

    def unanswered(self) -> list[str]:
        """Return our topics that no node subscribes to, and the services that none offers."""
        unheard = [
            name for name, out in self._publishers.items() if not out.get_subscription_count()
        ]
        return unheard + [name for name, c in self._clients.items() if not c.service_is_ready()]

    def age_s(self, feed: TopicState) -> float:
        return self.now_s - feed.heard_s

    def why_silent(self, feed: TopicState) -> str:
        return self._node.why_silent(feed.topic, round(min(self.age_s(feed), self.now_s), 1))

    def publish(self, name: str, **fields: Any) -> None:
        """Publish a message with these fields. A dict fills a nested message."""
        publisher = self._publishers[name]
        publisher.publish(_filled(publisher.msg_type(), fields))

    def ask(self, name: str, **fields: Any) -> Any:
        """Send a request once, and return the future of its response."""
        client = self._clients[name]
        return client.call_async(_filled(client.srv_type.Request(), fields))

    def call(self, name: str, **fields: Any) -> Any:
        """Send a request, wait for the response, and return it."""
        future = self.ask(name, **fields)
        if not self.until(future.done, ANSWER_S):
            raise SkyTwinError(self._node.why_unanswered(self._clients[name], ANSWER_S))
        return future.result()

    def run(self, duration_s: float) -> None:
        self._clock.beat(duration_s, BEAT_S, self._work)

    def until(self, done: Callable[[], object], timeout_s: float) -> bool:
        """Run until `done`, and return whether that came in time."""
        end_s = self.now_s + timeout_s
        while not done():
            if self.now_s >= end_s:
                return False
            self.run(BEAT_S)
        return True

    def close(self) -> None:
        self._node.close()

    def _work(self) -> None:
        for _ in range(len(self._inbox)):
            name, heard_s, message = self._inbox.popleft()
            feed = self._feeds[name]
            feed.latest, feed.heard_s = message, heard_s
            if feed.each:
                feed.each(message)
        # The clock also calls at the end of every run, which is no beat.
        if self.now_s >= self._beat_due_s - BEAT_S / 4:
            self._beat_due_s = max(self._beat_due_s, self.now_s - BEAT_S / 2) + BEAT_S
            self.on_beat()


def open_bus(namespace: str) -> RosBus:
    return RosBus(Node("skytwin_pilot", namespace), WallClock())


def stamped_now() -> dict[str, Any]:
    sec, nanosec = divmod(time.time_ns(), 10**9)
    return {"stamp": {"sec": sec, "nanosec": nanosec}}


def xyz(vector: Any) -> Floats:
    return np.array([vector.x, vector.y, vector.z])


def wxyz(quaternion: Any) -> Floats:
    return np.array([quaternion.w, quaternion.x, quaternion.y, quaternion.z])


def geodetic(fix: Any) -> tuple[float, float, float]:
    return fix.latitude, fix.longitude, fix.altitude


def _filled(message: Any, fields: dict[str, Any]) -> Any:
    for name, value in fields.items():
        if isinstance(value, dict):
            _filled(getattr(message, name), value)
        else:
            setattr(message, name, value)
    return message
