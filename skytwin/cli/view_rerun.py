"""`view --rerun`: serving episodes to Rerun's viewer until the user has finished with it."""

import logging
import socket
import subprocess
import sys
import time
from collections.abc import Sequence
from contextlib import closing, suppress
from urllib.parse import quote

from skytwin.cli import view_server
from skytwin_core.utils.errors import SkyTwinError
from skytwin_replay.runs.run import Run
from skytwin_viewer.app.options import Options
from skytwin_viewer.model.catalog import WATCH_PERIOD_S, Catalog
from skytwin_viewer.rerun.streaming import HOST, Streamer

log = logging.getLogger("skytwin")


def serve(runs: Sequence[Run], options: Options, browser: bool) -> None:
    """Serve the runs to Rerun's viewer until Ctrl-C, or until its window is closed."""
    _refuse_what_rerun_lacks(options)
    catalog = Catalog(runs)
    web_port, relay_port = _free_port(options.port or 0), _free_port(0)
    with closing(Streamer(relay_port, options.splat_budget)) as streamer:
        streamer.start(catalog.snapshot, web_port)
        with suppress(KeyboardInterrupt):
            _announce(streamer.url, web_port, relay_port)
            window = (
                _open_window(streamer.url) if browser and view_server.has_own_screen() else None
            )
            _follow(catalog, streamer, window)


def _announce(url: str, web_port: int, relay_port: int) -> None:
    address = f"http://{HOST}:{web_port}/?url={quote(url, safe='')}"
    print(f"Rerun's viewer is at {address} (Ctrl-C stops it)", flush=True)
    if tunnel := view_server.tunnel_command(HOST, web_port):
        tunnel = tunnel.replace("-N", f"-N -L {relay_port}:{HOST}:{relay_port}", 1)
        print(f"To reach it, run this on your own computer:\n  {tunnel}", flush=True)


def _refuse_what_rerun_lacks(options: Options) -> None:
    if options.host not in (HOST, "localhost"):
        raise SkyTwinError(
            f"Rerun has no login, so --rerun serves on {HOST} only. Remove --host, and use SSH."
        )
    for flag, given in (("--policy", options.branching), ("--present", options.present)):
        if given:
            raise SkyTwinError(f"{flag} needs SkyTwin's own viewer. Remove it, or --rerun.")


def _free_port(wanted: int) -> int:
    try:
        with socket.create_server((HOST, wanted)) as probe:
            return int(probe.getsockname()[1])
    except OSError as error:
        raise SkyTwinError(
            f"Port {wanted} cannot be used: {error.strerror}. Change --port."
        ) from None


def _open_window(url: str) -> subprocess.Popen[bytes]:
    # As a module, it is found whether or not the environment's scripts are on the PATH.
    flags = ["--connect", url, "--bind", HOST, "--hide-welcome-screen"]
    command = [sys.executable, "-m", "rerun_cli", *flags]
    return subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)


def _follow(catalog: Catalog, streamer: Streamer, window: subprocess.Popen[bytes] | None) -> None:
    while window is None or window.poll() != 0:
        if window and window.returncode:
            log.warning("Rerun's window failed. Open the address above in a browser.")
            window = None
        search_s = 0.0 if streamer.is_done else _send_new(catalog, streamer)
        # A large run is looked at less often, to leave the processor to the flights.
        time.sleep(max(WATCH_PERIOD_S, 10 * search_s))


def _send_new(catalog: Catalog, streamer: Streamer) -> float:
    """Send what is new, and say how long it took to find."""
    began_s = time.thread_time()
    with suppress(SkyTwinError, OSError):
        catalog.refresh()
    search_s = time.thread_time() - began_s
    streamer.follow(catalog.snapshot)
    return search_s
