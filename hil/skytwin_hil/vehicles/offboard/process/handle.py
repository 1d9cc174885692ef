"""Starting and stopping a process of our own, such as the supervisor's."""

import socket
import subprocess
import sys
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from skytwin_hil.vehicles.base import VehicleContext
from skytwin_hil.vehicles.offboard.process.channel import Channel
from skytwin_replay.episode.config import ComponentConfig
from skytwin_scene.mesh.collision import Mesh

_LEAVING_S = 30.0


class ChildProcess(Channel):
    """The channel to a new process, which runs a module with the channel's descriptor."""

    def __init__(self, module: str) -> None:
        ours, theirs = socket.socketpair()
        with theirs:
            # In a session of its own, it is spared the Ctrl-C or hang-up that ends this process.
            self._process = subprocess.Popen(
                [sys.executable, "-m", module, str(theirs.fileno())],
                stdin=subprocess.DEVNULL,
                cwd=Path(__file__).parents[4],  # Not the user's, whose files could shadow modules.
                pass_fds=[theirs.fileno()],
                start_new_session=True,
            )
        super().__init__(ours.detach())

    def stop(self, wait_s: float) -> None:
        """Hang up, and kill the process unless it ends within this time."""
        self.hang_up(_LEAVING_S)
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(wait_s)
        self._process.kill()
        self._process.wait()


class SupervisorProcess(ChildProcess):
    """The channel to a new supervisor, whose first message is `PreflightReport` or `Failed`."""

    def __init__(self, config: ComponentConfig, context: VehicleContext) -> None:
        super().__init__("skytwin_hil.vehicles.offboard.process.main")
        bare = context.mesh and Mesh(context.mesh.vertices_m, context.mesh.faces)
        self.send((config, replace(context, mesh=bare)))

    def close(self, has_connected: bool) -> None:
        """Stop the process. One that is still connecting commands nothing, and is not awaited."""
        self.stop(_LEAVING_S if has_connected else 0)
