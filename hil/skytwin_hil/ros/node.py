"""A ROS 2 node that keeps to itself. It uses only what rclpy has had since Humble."""

import difflib
import logging
import threading
import time
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any

from typing_extensions import Self

from skytwin_hil.ros.loading import load_rclpy, ros_type
from skytwin_hil.ros.silence import why_silent
from skytwin_scene.errors import SkyTwinError

log = logging.getLogger("skytwin")

PATIENCE_S = 5.0
"""Discovery takes up to about three seconds."""

Fields = dict[str, Any]


@dataclass(eq=False)
class Topic:
    """A subscription, and the last that was heard on it."""

    name: str
    """In full, after remapping."""
    type_name: str
    latest: Any = None
    heard_s: float = float("-inf")
    """On `time.monotonic`."""
    count: int = 0


class Node:
    """It has its own context and installs no signal handler, so Ctrl-C stays ours, and a policy's
    own `rclpy.init` does not meet it. Callbacks run one at a time, on its own thread.

    Types are named as in `nav_msgs/msg/Odometry`, and relative names lie in the namespace.
    """

    def __init__(
        self, name: str, namespace: str = "/", remap: Mapping[str, str] | None = None
    ) -> None:
        self._rclpy = rclpy = load_rclpy()
        self._closed = threading.Event()
        self._clients: dict[str, Any] = {}
        rules = [word for old, new in (remap or {}).items() for word in ("-r", f"{old}:={new}")]
        with ExitStack() as stack:
            try:
                context = rclpy.context.Context()
                context.init(args=["--ros-args", *rules])
                stack.callback(context.try_shutdown)
                self.raw = rclpy.node.Node(
                    name, namespace=namespace, context=context, start_parameter_services=False
                )
                """rclpy's own node."""
            except Exception as error:  # Its kinds share no base, and differ between releases.
                cause = " ".join(str(error).split())
                raise SkyTwinError(f"The ROS 2 node `{name}` does not start: {cause}") from error
            stack.callback(self.raw.destroy_node)
            self._executor = rclpy.executors.SingleThreadedExecutor(context=context)
            stack.callback(self._executor.shutdown)
            self._executor.add_node(self.raw)
            self._thread = threading.Thread(target=self._spin, name="skytwin-ros", daemon=True)
            self._thread.start()
            self._closing = stack.pop_all()

    def publisher(
        self, name: str, type_name: str, *, depth: int = 10, latched: bool = False
    ) -> Any:
        """Reliable, which connects with every subscriber. A latched one also serves late ones."""
        qos = self._rclpy.qos
        kept = qos.DurabilityPolicy.TRANSIENT_LOCAL if latched else qos.DurabilityPolicy.VOLATILE
        profile = qos.QoSProfile(depth=depth, durability=kept)
        return self.raw.create_publisher(ros_type(type_name), name, profile)

    def subscribe(
        self,
        name: str,
        type_name: str,
        callback: Callable[[Any], None] | None = None,
        *,
        depth: int = 10,
    ) -> Topic:
        """Best effort and volatile, which connects with every publisher."""
        topic = Topic(self.raw.resolve_topic_name(name), type_name)

        def receive(message: Any) -> None:
            topic.latest, topic.heard_s = message, time.monotonic()
            if callback:
                callback(message)
            topic.count += 1  # Last, so that `wait_for` returns only after the callback.

        qos = self._rclpy.qos
        profile = qos.QoSProfile(depth=depth, reliability=qos.ReliabilityPolicy.BEST_EFFORT)
        self.raw.create_subscription(ros_type(type_name), name, receive, profile)
        return topic

    def wait_for(self, *topics: Topic, timeout_s: float = PATIENCE_S) -> None:
        """Return once each has been heard, or raise with what is known of the first silent one."""
        if not wait_until(lambda: all(topic.count for topic in topics), timeout_s):
            for topic in topics:
                if not topic.count:
                    raise SkyTwinError(self.why_silent(topic, timeout_s))

    def why_silent(self, topic: Topic, silent_s: float) -> str:
        return why_silent(self.raw, topic.name, topic.type_name, silent_s)

    def wait_for_receipt(self, publisher: Any, timeout_s: float) -> None:
        """Until its reliable subscribers have all that it has sent."""
        publisher.wait_for_all_acked(self._rclpy.duration.Duration(seconds=timeout_s))

    def serve(
        self, name: str, type_name: str, answer: Callable[[Any], Fields | Future[Fields]]
    ) -> None:
        """`answer` turns a request into the response's fields, at once or later."""
        kind = ros_type(type_name)

        async def respond(request: Any, _: Any) -> Any:
            fields = answer(request)
            if isinstance(fields, Future):
                fields = await self._awaitable(fields)
            return kind.Response(**fields)

        # In the usual group, a response that waits would hold up every other callback.
        group = self._rclpy.callback_groups.ReentrantCallbackGroup()
        self.raw.create_service(kind, name, respond, callback_group=group)

    def client(self, name: str, type_name: str) -> Any:
        """Making it early lets discovery finish before the first `call`."""
        if name not in self._clients:
            self._clients[name] = self.raw.create_client(ros_type(type_name), name)
        return self._clients[name]

    def call(self, name: str, type_name: str, timeout_s: float = PATIENCE_S, **fields: Any) -> Any:
        """A service's response. It asks once only. Not for callbacks, whose thread it waits on."""
        client, full_name = self.client(name, type_name), self.raw.resolve_service_name(name)
        if not wait_until(client.service_is_ready, timeout_s):
            others = {name for name, _ in self.raw.get_service_names_and_types()} - {full_name}
            found = ", ".join(difflib.get_close_matches(full_name, others, 5, cutoff=0)) or "none"
            raise SkyTwinError(
                f"No node offered the service {full_name} ({type_name}) within {timeout_s:g} s. "
                f"The nearest that were found: {found}."
            )
        future = client.call_async(ros_type(type_name).Request(**fields))
        if not wait_until(future.done, timeout_s):
            client.remove_pending_request(future)
            raise SkyTwinError(f"The service {full_name} did not answer within {timeout_s:g} s.")
        return future.result()

    def close(self) -> None:
        if not self._closed.is_set():
            self._closed.set()
            self._executor.wake()
            self._thread.join()
            self._closing.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *details: object) -> None:
        self.close()

    def _awaitable(self, future: Future[Fields]) -> Any:
        awaitable = self._rclpy.task.Future(executor=self._executor)

        def pass_on(done: Future[Fields]) -> None:
            awaitable.set_result(done.result())
            self._executor.wake()

        future.add_done_callback(pass_on)
        return awaitable

    def _spin(self) -> None:
        while not self._closed.is_set():
            try:
                self._executor.spin_once(timeout_sec=0.5)
            except Exception as error:  # One bad message must not deafen the node.
                log.warning("A ROS 2 message was dropped: %r", error)
                log.debug("It raised:", exc_info=error)


def wait_until(condition: Callable[[], object], timeout_s: float) -> bool:
    """Whether it came true in time."""
    deadline_s = time.monotonic() + timeout_s
    while not condition():
        if time.monotonic() > deadline_s:
            return False
        time.sleep(0.005)
    return True
