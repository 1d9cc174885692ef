"""Serving the viewer until the user has finished with it."""

import getpass
import logging
import os
import socket
import subprocess
import sys
import threading
import webbrowser
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

from skytwin_core.utils.errors import SkyTwinError
from skytwin_replay.episode.scene_resolver import SceneResolver
from skytwin_replay.readers.base import LoadOptions, Source
from skytwin_replay.runs.run import load_run
from skytwin_scene.scene import Scene
from skytwin_viewer.app.auth import is_loopback
from skytwin_viewer.app.options import Branching, Options, Probing
from skytwin_viewer.app.server import Server, Viewer
from skytwin_viewer.model.catalog import Catalog

log = logging.getLogger("skytwin")

_PROBE_BUDGET = 500


def serve(
    catalog: Catalog, options: Options, browser: bool, work: Callable[[], None] | None = None
) -> None:
    """Serve the viewer until Ctrl-C, doing `work` first. Only Ctrl-C during `work` is a failure."""
    with Viewer(catalog, options) as viewer:
        if work:
            announce(viewer, options.host, browser)
            work()
        with suppress(KeyboardInterrupt):
            if not work:
                announce(viewer, options.host, browser)
            threading.Event().wait()


def view_while(
    folder: Path,
    work: Callable[[], None],
    *,
    scene: Scene | str | None,
    port: int | None,
    browser: bool,
) -> None:
    """Follow a folder while `work` writes to it."""
    run = load_run([folder], LoadOptions(SceneResolver(scene)))
    serve(Catalog([run]), Options(port=port), browser, work)


def branching(policies: Sequence[str], out: Path, passed_on: Sequence[str] = ()) -> Branching:
    """Return how the viewer starts `fly --from` and `probe --step`. Both get `passed_on` too."""
    from skytwin_hil.vehicles import simulated_autopilots, simulated_kinds

    def fly(source: Source, step: int, policy: str, vehicle: str) -> None:
        options = f"--from={_address(source)}", f"--vehicle={vehicle}", f"--out={out}"
        _run_command("fly", f"--step={step}", f"--policy={policy}", *options, *passed_on)

    def probe(source: Source, step: int, policy: str) -> None:
        options = f"--step={step}", f"--policy={policy}", f"--budget={_PROBE_BUDGET}"
        _run_command("probe", _address(source), *options, *passed_on)

    # Nobody would see a vehicle ask for its autopilot.
    lacking = {kind for kind, autopilot in simulated_autopilots().items() if not autopilot.path()}
    vehicles = [kind for kind in simulated_kinds() if kind not in lacking]
    return Branching(tuple(policies), tuple(vehicles), fly, Probing(_PROBE_BUDGET, probe))


def _address(source: Source) -> str:
    return f"{source.path.absolute()}#{source.name}"


def _run_command(*arguments: str) -> None:
    """Run one of SkyTwin's commands in a process of its own, and raise with its error."""
    command = [sys.executable, "-m", "skytwin", *arguments]
    done = subprocess.run(command, capture_output=True, text=True, stdin=subprocess.DEVNULL)
    if done.returncode not in (0, 1):
        raise SkyTwinError(done.stderr.strip()[-600:] or f"`skytwin {arguments[0]}` was killed.")


def announce(viewer: Server, host: str, browser: bool, what: str = "viewer") -> None:
    print(f"The {what} is at {viewer.url} (Ctrl-C stops it)", flush=True)
    if not is_loopback(host):
        log.warning("Anyone with that address can connect, and the traffic is not encrypted.")
    elif tunnel := tunnel_command(host, viewer.port):
        print(f"To reach it, run this on your own computer:\n  {tunnel}", flush=True)
    if browser and has_own_screen():
        threading.Thread(target=webbrowser.open, args=[viewer.url], daemon=True).start()


def tunnel_command(host: str, port: int) -> str | None:
    """Return the SSH command that brings the viewer to the user's computer, if under SSH."""
    if not _under_ssh():
        return None
    address = os.environ.get("SSH_CONNECTION", "").split()[2:]
    server, ssh_port = address if len(address) == 2 else (socket.gethostname(), "22")
    flags = f"-N -L {port}:{f'[{host}]' if ':' in host else host}:{port}"
    return (
        f"ssh {flags}{'' if ssh_port == '22' else f' -p {ssh_port}'} {getpass.getuser()}@{server}"
    )


def _under_ssh() -> bool:
    return any(os.environ.get(name) for name in ("SSH_CONNECTION", "SSH_CLIENT", "SSH_TTY"))


def has_own_screen() -> bool:
    """Return whether there is a screen. Without one, `webbrowser` may start a text browser."""
    named = any(os.environ.get(name) for name in ("DISPLAY", "WAYLAND_DISPLAY", "BROWSER"))
    return not _under_ssh() and (named or not sys.platform.startswith("linux"))
