"""One renderer for several flights. A GPU draws many cameras in little more time than one."""

import threading
from collections.abc import Sequence
from concurrent.futures import Future

from skytwin_core.geometry.camera import Camera
from skytwin_core.utils.arrays import Image
from skytwin_scene.render import Renderer

_Request = tuple[Sequence[Camera], Future[list[Image]]]


class BatchingRenderer:
    """Draws the cameras of several flights in one call.

    The first flight to ask waits briefly for the others, and then draws for them all.
    """

    def __init__(self, renderer: Renderer, flights: int, wait_s: float = 0.01) -> None:
        self.name = renderer.name
        self._renderer, self._flights, self._wait_s = renderer, flights, wait_s
        self._waiting: list[_Request] = []
        self._arrived = threading.Condition()
        self._drawing = threading.Lock()

    def render(self, cameras: Sequence[Camera]) -> list[Image]:
        answer: Future[list[Image]] = Future()
        with self._arrived:
            self._waiting.append((cameras, answer))
            is_first = len(self._waiting) == 1
            self._arrived.notify()
        if is_first:
            with self._drawing:
                self._draw(self._gathered())
        return answer.result()

    def _gathered(self) -> list[_Request]:
        with self._arrived:
            self._arrived.wait_for(lambda: len(self._waiting) >= self._flights, self._wait_s)
            batch, self._waiting = self._waiting, []
        return batch

    def _draw(self, batch: list[_Request]) -> None:
        try:
            images = iter(self._renderer.render([each for cameras, _ in batch for each in cameras]))
        except Exception as error:
            for _, answer in batch:
                answer.set_exception(error)
        else:
            for cameras, answer in batch:
                answer.set_result([next(images) for _ in cameras])
