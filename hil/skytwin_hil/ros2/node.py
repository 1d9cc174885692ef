"""A ROS 2 node with a context of its own. It uses only what rclpy has had since Humble."""

import logging
import threading
import time
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any

from typing_extensions import Self

from skytwin_core.utils.errors import SkyTwinError
from skytwin_hil.ros2.diagnostics import why_silent, why_unanswered
from skytwin_hil.ros2.loading import load_rclpy, ros_type

log = logging.getLogger("skytwin")

Fields = dict[str, Any]


@dataclass(eq=False)
class Subscription:
    """A subscription, with its latest message."""

    name: str
    """The full name, after remapping."""
    type_name: str
    latest: Any = None
    heard_s: float = float("-inf")
    """When the latest message arrived, on `time.monotonic`."""
    count: int = 0


class Node:
    """A ROS 2 node whose callbacks run one at a time, on its own thread.

    It has its own context and installs no signal handler, so Ctrl-C still reaches SkyTwin, and a
    policy's own `rclpy.init` does not clash with it.

    Types are named as in `nav_msgs/msg/Odometry`, and relative names lie in the namespace.
    """

    def __init__(
        self, name: str, namespace: str = "/", remap: Mapping[str, str] | None = None
    ) -> None:
        self._rclpy = rclpy = load_rclpy()
        self._closed = threading.Event()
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
        """Return a reliable publisher, which any subscriber can connect to.

        A latched one also sends its last message to subscribers that come late.
        """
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
    ) -> Subscription:
        """Subscribe as best effort and volatile, which connects with every publisher."""
        topic = Subscription(self.raw.resolve_topic_name(name), type_name)

        def receive(message: Any) -> None:
            topic.latest, topic.heard_s = message, time.monotonic()
            if callback:
                callback(message)
            topic.count += 1  # Last, so that whoever waits on it comes after the callback.

        qos = self._rclpy.qos
        profile = qos.QoSProfile(depth=depth, reliability=qos.ReliabilityPolicy.BEST_EFFORT)
        self.raw.create_subscription(ros_type(type_name), name, receive, profile)
        return topic

    def why_silent(self, topic: Subscription, silent_s: float) -> str:
        return why_silent(self.raw, topic.name, topic.type_name, silent_s)

    def wait_for_receipt(self, publisher: Any, timeout_s: float) -> None:
        """Wait until a publisher's reliable subscribers have all that it has sent."""
        publisher.wait_for_all_acked(self._rclpy.duration.Duration(seconds=timeout_s))

    def serve(
        self, name: str, type_name: str, answer: Callable[[Any], Fields | Future[Fields]]
    ) -> None:
        """Offer a service. `answer` turns a request into the response's fields, now or later."""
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
        return self.raw.create_client(ros_type(type_name), name)

    def why_unanswered(self, client: Any, waited_s: float) -> str:
        return why_unanswered(self.raw, client, waited_s)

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
    """Wait for the condition, and return whether it came true in time."""
    deadline_s = time.monotonic() + timeout_s
    while not condition():
        if time.monotonic() > deadline_s:
            return False
        time.sleep(0.005)
    return True
