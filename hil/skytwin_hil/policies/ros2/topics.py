"""SkyTwin's own topics and frames, by their short names."""

from collections.abc import Callable, Sequence
from typing import Any

from skytwin_core.geometry.camera import Mount
from skytwin_core.geometry.transforms import Pose
from skytwin_core.utils.arrays import Floats, Image
from skytwin_hil.policies.ros2 import messages
from skytwin_hil.ros2.node import Node

_LATCHED = None
_TOPICS = {
    "camera_info": (messages.CAMERA_INFO, 10),
    "clock": (messages.CLOCK, 10),
    "contact": (messages.POINT, 10),
    "episode": (messages.TEXT, _LATCHED),
    "events": (messages.TEXT, 100),
    "goal_picture": (messages.IMAGE, _LATCHED),
    "image": (messages.IMAGE, 10),
    "image_raw": (messages.IMAGE, 10),
    "instruction": (messages.TEXT, _LATCHED),
    "odom": (messages.ODOMETRY, 100),
    "points": (messages.POINT_CLOUD, 10),
    "tf": (messages.TRANSFORMS, 100),
    "tf_static": (messages.TRANSFORMS, _LATCHED),
}
"""The type and the queue's depth, by the last word of the name."""


class Topics:
    """The topics that a node publishes. Each is advertised when it is first used."""

    def __init__(self, node: Node, frame_prefix: str) -> None:
        self._node, self._prefix = node, frame_prefix
        self._publishers: dict[str, Any] = {}

    def frame(self, name: str) -> str:
        return self._prefix + name

    def camera_frames(
        self, mounts: Sequence[Mount], body: Pose, stabilised: bool
    ) -> dict[tuple[str, str], Pose]:
        """Return the optical frames in the body's, of the stabilised cameras or of the others."""
        parent = self.frame("base_link")
        return {
            (parent, self.frame(f"{mount.name}_optical")): messages.optical_in_body(mount, body)
            for mount in mounts
            if mount.stabilised == stabilised
        }

    def picture(self, mount: Mount, stamp_ns: int, draw: Callable[[], Image]) -> None:
        """Publish a camera's info, and its picture if anybody subscribes."""
        self._image(mount, mount.name, "image_raw", stamp_ns, draw)

    def depth(self, mount: Mount, stamp_ns: int, draw: Callable[[], Floats]) -> None:
        self._image(mount, f"{mount.name}/depth", "image", stamp_ns, draw)

    def send(self, name: str, message: Any) -> None:
        self.publisher(name).publish(message)

    def publisher(self, name: str) -> Any:
        if name not in self._publishers:
            type_name, depth = _TOPICS[name.rpartition("/")[2]]
            self._publishers[name] = self._node.publisher(
                name, type_name, depth=depth or 1, latched=depth is _LATCHED
            )
        return self._publishers[name]

    def flush(self, *names: str) -> None:
        """Wait briefly for the last messages of these topics to arrive."""
        for name in self._publishers.keys() & set(names):
            self._node.wait_for_receipt(self._publishers[name], timeout_s=1.0)

    def _image(
        self, mount: Mount, folder: str, topic: str, stamp_ns: int, draw: Callable[[], Any]
    ) -> None:
        frame = self.frame(f"{mount.name}_optical")
        self.send(f"{folder}/camera_info", messages.camera_info(stamp_ns, frame, mount.intrinsics))
        if (publisher := self.publisher(f"{folder}/{topic}")).get_subscription_count():
            publisher.publish(messages.image(stamp_ns, frame, draw()))
