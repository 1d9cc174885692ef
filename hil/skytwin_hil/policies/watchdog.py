"""Calling a policy with a deadline, whatever it does."""

import logging
import queue
import sys
import threading
import time
import traceback
from collections.abc import Callable
from concurrent.futures import Future, wait
from typing import Any, TypeVar

from typing_extensions import Self

from skytwin_hil.vehicles.errors import PolicyStallError

log = logging.getLogger("skytwin")

_T = TypeVar("_T")
_Call = tuple[Callable[[], Any], Future[Any]]
_NAME = "skytwin-policy"
_MEANWHILE_S = 0.1


class PolicyThread:
    """A thread on which to call a policy, with a deadline for each call.

    One thread serves every call, since models keep state for each thread. Python cannot stop a
    thread, so one that hangs is left behind, as a daemon.
    """

    def __init__(self) -> None:
        self._calls: queue.SimpleQueue[_Call | None] = queue.SimpleQueue()
        self._latest: Future[Any] | None = None
        self._thread = threading.Thread(target=self._serve, name=_NAME, daemon=True)
        self._thread.start()

    def call(
        self,
        function: Callable[[], _T],
        timeout_s: float,
        what: str,
        meanwhile: Callable[[], None] = lambda: None,
    ) -> _T:
        """Return the function's result, or raise its exception, calling `meanwhile` as it waits.

        At the deadline it raises PolicyStallError, and a late result is dropped.
        """
        future: Future[_T] = Future()
        self._latest = future
        self._calls.put((function, future))
        end_s = time.monotonic() + timeout_s
        while not wait([future], min(_MEANWHILE_S, max(end_s - time.monotonic(), 0))).done:
            if time.monotonic() >= end_s:
                raise PolicyStallError(f"The policy did not {what} within {timeout_s:g} s.")
            meanwhile()
        return future.result()

    def modules_in_call(self) -> list[str]:
        """Return the name of each module that the call under way is running in."""
        frame = sys._current_frames().get(self._thread.ident or 0)
        stack = traceback.walk_stack(frame) if frame else ()
        return [each.f_globals.get("__name__", "") for each, _ in stack]

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *details: object) -> None:
        self._calls.put(None)
        if self._latest is None or self._latest.done():
            self._thread.join()

    def _serve(self) -> None:
        while call := self._calls.get():
            function, future = call
            try:
                future.set_result(function())
            except BaseException as error:
                log.debug("The policy raised:", exc_info=error)
                future.set_exception(error)


def a_policy_hangs() -> bool:
    """Return whether a policy's thread is still running."""
    return any(thread.name == _NAME for thread in threading.enumerate())
