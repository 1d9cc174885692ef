"""Flying the demo in a process of its own, so that the viewer can open on its first episode."""

import os
import signal
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from multiprocessing import get_context
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess
from pathlib import Path

from skytwin.cli.demo_flights import episode_paths, fly_demo
from skytwin_core.utils.errors import SkyTwinError
from skytwin_scene.load import open_scene

_NICENESS = 15
"""Once there is an episode to show, the viewer and its drawing come first."""
_PATIENCE_S = 3.0


@contextmanager
def flying_demo(folder: Path, beside_viewer: bool) -> Iterator[Iterator[Path]]:
    """Start `fly_demo`, and yield its episodes as they are finished. Leaving the block stops it."""
    context = get_context("spawn")
    ours, theirs = context.Pipe(duplex=False)
    process = context.Process(target=_fly, args=(folder, beside_viewer, theirs))
    # Ctrl-C reaches both processes. This one answers it, and the other inherits ignoring it.
    handler = signal.signal(signal.SIGINT, signal.SIG_IGN)
    try:
        with theirs:
            process.start()
    finally:
        signal.signal(signal.SIGINT, handler)
    try:
        yield _received(ours, process)
    finally:
        process.terminate()
        process.join(_PATIENCE_S)
        process.kill()
        process.join()
        ours.close()


def _received(connection: Connection, process: BaseProcess) -> Iterator[Path]:
    with suppress(EOFError):
        while isinstance(message := connection.recv(), Path):
            yield message
        raise SkyTwinError(message)
    process.join()
    if process.exitcode:
        raise SkyTwinError(
            f"The process that flies the demo ended with status {process.exitcode}. "
            "The same command flies the rest."
        )


def _fly(folder: Path, beside_viewer: bool, connection: Connection) -> None:
    """Send each episode's path, or an error's text. Stopping deletes the unfinished episode."""

    def give_way() -> None:
        if beside_viewer and episode_paths(folder)[0].exists():
            os.nice(max(_NICENESS - os.nice(0), 0))

    with suppress(KeyboardInterrupt, BrokenPipeError):
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        try:
            give_way()
            for path in fly_demo(open_scene("demo"), folder):
                connection.send(path)
                give_way()
        except SkyTwinError as error:
            connection.send(str(error))
        finally:
            signal.signal(signal.SIGTERM, signal.SIG_DFL)
