"""The demo's second process: it compiles while the first builds the town, and then flies."""

import os
import signal
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from multiprocessing import get_context
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess
from pathlib import Path

from skytwin_core.utils.errors import SkyTwinError

_NICENESS = 15
"""Once there is an episode to show, the viewer and its drawing come first."""
_PATIENCE_S = 3.0


class DemoProcess:
    """The first process's end. Call `wait_for_renderer` first, and then `fly`."""

    def __init__(self, connection: Connection, process: BaseProcess) -> None:
        self._connection, self._process = connection, process

    def wait_for_renderer(self) -> None:
        self._receive()

    def fly(self, folder: Path, has_draft: bool = False) -> Iterator[Path]:
        """Yield each episode that the folder lacked as it is finished.

        With a draft, this returns only once the kernels that score it are compiled.
        """
        with suppress(OSError):  # Receiving says why the process has ended.
            self._connection.send((folder, has_draft))
        self._receive()
        return iter(self._receive, None)

    def _receive(self) -> Path | None:
        try:
            message: Path | str | None = self._connection.recv()
        except (EOFError, ConnectionError):
            self._process.join()
            message = (
                f"The process that flies the demo ended with status {self._process.exitcode}. "
                "The same command flies the rest."
            )
        if isinstance(message, str):
            raise SkyTwinError(message)
        return message


@contextmanager
def demo_process(beside_viewer: bool) -> Iterator[DemoProcess]:
    """Start the process. Leaving the block stops it."""
    context = get_context("spawn")
    ours, theirs = context.Pipe()
    process = context.Process(target=_run, args=(theirs, beside_viewer))
    # Ctrl-C reaches both processes. This one answers it, and the other inherits ignoring it.
    handler = signal.signal(signal.SIGINT, signal.SIG_IGN)
    try:
        with theirs:
            process.start()
    finally:
        signal.signal(signal.SIGINT, handler)
    try:
        yield DemoProcess(ours, process)
    finally:
        process.terminate()
        process.join(_PATIENCE_S)
        process.kill()
        process.join()
        ours.close()


def _run(connection: Connection, beside_viewer: bool) -> None:
    """Do the work, or send an error's text. Stopping deletes the unfinished episode."""
    with suppress(KeyboardInterrupt, ConnectionError, EOFError):
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        try:
            _work(connection, beside_viewer)
        except SkyTwinError as error:
            connection.send(str(error))
        finally:
            signal.signal(signal.SIGTERM, signal.SIG_DFL)


def _work(connection: Connection, beside_viewer: bool) -> None:
    """Send each episode's path, and None after each part of the work."""
    from skytwin_scene.load import open_scene
    from skytwin_scene.render.cpu.compiling import compile_merging, compile_renderer

    compile_renderer()
    scene = open_scene("demo")
    if beside_viewer and scene.splats:
        compile_merging(scene.splats)
    connection.send(None)

    folder, has_draft = connection.recv()
    if beside_viewer:
        os.nice(max(_NICENESS - os.nice(0), 0))
    from skytwin.cli.demo_flights import compile_scoring, episode_paths, fly_demo

    if has_draft:
        compile_scoring(scene, episode_paths(folder)[0])
    connection.send(None)

    for path in fly_demo(scene, folder, has_draft):
        connection.send(path)
    connection.send(None)
