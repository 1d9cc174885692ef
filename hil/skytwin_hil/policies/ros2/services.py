"""The stop and reset services. They only take requests, which the policy then carries out."""

import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any

from skytwin_hil.ros2.node import Fields, Node

_TRIGGER = "std_srvs/srv/Trigger"
_FLUSH_S = 0.2
"""The time for the last responses to leave. rclpy cannot tell whether they have."""


class Services:
    def __init__(self, node: Node, is_real: bool, wake: Callable[[], None]) -> None:
        self._is_real, self._wake = is_real, wake
        self._lock = threading.Lock()
        self._resets: list[Future[Fields]] = []
        self.stop_asked = False
        node.serve("stop", _TRIGGER, self._stop)
        node.serve("reset", _TRIGGER, self._reset)

    @property
    def reset_asked(self) -> bool:
        return bool(self._resets)

    def answer_resets(self, success: bool, message: str) -> None:
        with self._lock:
            resets, self._resets = self._resets, []
        for reset in resets:
            reset.set_result({"success": success, "message": message})

    def close(self) -> None:
        self.answer_resets(False, "No further episode is flown.")
        time.sleep(_FLUSH_S)

    def _stop(self, request: Any) -> Fields:
        self.stop_asked = True
        self._wake()
        return {"success": True, "message": "The episode ends here."}

    def _reset(self, request: Any) -> Fields | Future[Fields]:
        if self._is_real:
            return {"success": False, "message": "A real aircraft cannot be reset. Call stop."}
        # The caller hears back once the new episode stands at its start.
        response: Future[Fields] = Future()
        with self._lock:
            self._resets.append(response)
        self._wake()
        return response
