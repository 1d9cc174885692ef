"""The topics and services, which last from episode to episode."""

import threading
import time
from collections.abc import Callable

from skytwin_hil.policies.ros2.publishers import Publishers
from skytwin_hil.policies.ros2.services import Services
from skytwin_hil.policies.ros2.settings import Settings
from skytwin_hil.policies.ros2.subscribers import CommandQueue
from skytwin_hil.ros2.node import Node


class Endpoints:
    """The publishers, subscribers and services through which the node flies."""

    def __init__(self, node: Node, settings: Settings, is_real: bool) -> None:
        self._woken = threading.Event()
        self.wake = self._woken.set
        self.publishers = Publishers(node, settings.frame_prefix, is_real, settings.mode == "free")
        self.commands = CommandQueue(node, settings.frame_prefix, self.wake)
        self.services = Services(node, is_real, self.wake)

    def wait(self, condition: Callable[[], bool], deadline_s: float) -> bool:
        """Return whether the condition came true by the deadline.

        It is tested after each command, request or `wake`.
        """
        while not condition():
            if (left_s := deadline_s - time.monotonic()) <= 0:
                return False
            self._woken.wait(left_s)
            self._woken.clear()
        return True

    def close(self) -> None:
        self.services.close()
        self.publishers.flush()
