"""A process that renders for several workers, so that a GPU draws their cameras in one batch.

The flights themselves never share a process, since policies would then share their modules and
their random generators.
"""

import faulthandler
import logging
import os
import socket
import sys
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import lru_cache, partial
from multiprocessing.connection import Connection

from skytwin_core.geometry.camera import Camera
from skytwin_core.utils.arrays import Image
from skytwin_core.utils.errors import SkyTwinError
from skytwin_core.utils.redaction import redact_streams
from skytwin_eval.suites.workers.batching import BatchingRenderer
from skytwin_scene.load import open_scene
from skytwin_scene.render import Renderer, renderer_for
from skytwin_scene.scene import Scene

log = logging.getLogger("skytwin")

_SceneKey = tuple[str, float | None]
"""A scene's source, and a level of detail."""
_Drawn = tuple[str | None, list[Image]]
"""The renderer's name, if the scene has one, and the images."""


class RenderClient:
    """A worker's connection to the shared renderer."""

    def __init__(self, connection: Connection) -> None:
        self._connection, self._lock = connection, threading.Lock()

    def renderer_for(self, scene: Scene, lod_px: float | None = None) -> Renderer | None:
        draw = partial(self._draw, (scene.source, lod_px))
        name, _ = draw([])
        return None if name is None else _RemoteRenderer(name, draw)

    def _draw(self, key: _SceneKey, cameras: Sequence[Camera]) -> _Drawn:
        try:
            with self._lock:
                self._connection.send((key, list(cameras)))
                answer: _Drawn | str = self._connection.recv()
        except (EOFError, OSError):
            answer = "The process that renders for this batch has died. See the run's logs."
        if isinstance(answer, str):
            raise SkyTwinError(answer)
        return answer


class _RemoteRenderer:
    def __init__(self, name: str, draw: Callable[[Sequence[Camera]], _Drawn]) -> None:
        self.name, self._draw = name, draw

    def render(self, cameras: Sequence[Camera]) -> list[Image]:
        return self._draw(cameras)[1]


class _RenderServer:
    def __init__(self, flights: int) -> None:
        self._flights, self._lock = flights, threading.Lock()
        # Two: a goal's picture is exact at any level of detail, and scenes overlap as they change.
        self._open = lru_cache(maxsize=2)(self._opened)

    def serve(self, connection: Connection) -> None:
        """Answer one worker until it leaves."""
        in_use = lru_cache(maxsize=2)(self._shared)
        with connection, suppress(EOFError, OSError):
            while True:
                key, cameras = connection.recv()
                answer: _Drawn | str
                try:
                    renderer = in_use(key)
                    images = renderer.render(cameras) if renderer and cameras else []
                    answer = (renderer.name if renderer else None), images
                except Exception as error:
                    log.exception("Rendering failed:")
                    answer = f"{type(error).__name__}: {error}"
                connection.send(answer)

    def _shared(self, key: _SceneKey) -> BatchingRenderer | None:
        with self._lock:
            return self._open(key)

    def _opened(self, key: _SceneKey) -> BatchingRenderer | None:
        source, lod_px = key
        renderer = renderer_for(open_scene(source), lod_px)
        return BatchingRenderer(renderer, self._flights) if renderer else None


def main(descriptor: int, flights: int) -> None:
    """Serve each worker whose connection arrives on the socket, until the socket closes."""
    faulthandler.enable()
    redact_streams()
    logging.basicConfig(format="%(message)s")
    server, pool = _RenderServer(flights), socket.socket(fileno=descriptor)
    with suppress(OSError):
        while arrived := socket.recv_fds(pool, 1, 1)[1]:
            threading.Thread(target=server.serve, args=[Connection(arrived[0])]).start()
    os._exit(0)


if __name__ == "__main__":
    main(int(sys.argv[1]), int(sys.argv[2]))
