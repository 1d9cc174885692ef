"""The viewer's server: viser, behind a guard, inside our own page."""

import asyncio
import contextlib
import errno
import io
import logging
import secrets
import socket
import threading
import warnings
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable
from functools import cache
from http import HTTPStatus
from importlib.resources import files
from typing import Any, Protocol
from unittest import mock

import numpy as np
import viser
import websockets.asyncio.server
from typing_extensions import Self
from viser import _messages
from websockets.asyncio.server import ServerConnection
from websockets.http11 import Request, Response

from skytwin_core.utils.errors import SkyTwinError
from skytwin_core.utils.redaction import leave_visible
from skytwin_viewer.app.auth import RequestGuard, is_loopback
from skytwin_viewer.app.frames.layer import FrameLayer
from skytwin_viewer.app.frames.process import DrawingProcess
from skytwin_viewer.app.options import Options
from skytwin_viewer.app.scene3d.splat_display import SplatDisplay
from skytwin_viewer.app.session import Exploration, Presentation, Session, prepare
from skytwin_viewer.app.websocket import PanelLink
from skytwin_viewer.model.catalog import Catalog

DEFAULT_PORT = 8080
_LINKS = "/link/"
_IN_EVERY_PAGE = ("colours.css", "page.css", "precision.js", "frames.js", "rejoin.js")

_Handler = Callable[[ServerConnection], Awaitable[None]]


class Closable(Protocol):
    def close(self) -> None: ...


class Server(ABC):
    """Serves in background threads until `stop`. Each browser gets a session of its own."""

    def __init__(self, options: Options, page: str) -> None:
        # A session finishes its turn after its browser has gone.
        warnings.filterwarnings("ignore", "Queued a .* on a closed connection")
        logging.getLogger("websockets.server").addFilter(_is_worth_logging)
        self._options, self._page = options, page
        self._guard = RequestGuard(None if is_loopback(options.host) else secrets.token_urlsafe(24))
        self._sessions: dict[int, Closable] = {}
        self._links: dict[str, PanelLink] = {}
        self._stopped = threading.Event()
        self._drawing = DrawingProcess(self._is_flying)
        self._viser = self._start_viser(_free_port(options.host, options.port))
        self._viser.gui.configure_theme(dark_mode=True, show_logo=False, show_share_button=False)
        _light(self._viser.scene)
        # The page takes three.js's class of textures from this one, which it never draws.
        self._viser.scene.set_background_image(np.zeros((1, 1, 3), np.uint8))
        self._viser.on_client_connect(self._connect)
        self._viser.on_client_disconnect(self._disconnect)

    @abstractmethod
    def _start_session(
        self, client: viser.ClientHandle, link: PanelLink, splats: SplatDisplay
    ) -> Closable: ...

    def _is_flying(self) -> bool:
        """Return whether a flight is under way, which drawing must leave room for."""
        return False

    @property
    def port(self) -> int:
        return self._viser.get_port()

    @property
    def url(self) -> str:
        host = self._options.host
        name = socket.gethostname() if host in ("0.0.0.0", "::") else host
        if self._guard.token:
            leave_visible(self._guard.token)
        query = f"?token={self._guard.token}" if self._guard.token else ""
        return f"http://{f'[{name}]' if ':' in name else name}:{self.port}/{query}"

    def stop(self) -> None:
        self._stopped.set()
        for session in list(self._sessions.values()):
            session.close()
        self._drawing.close()
        with contextlib.redirect_stdout(io.StringIO()):
            self._viser.stop()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *details: object) -> None:
        self.stop()

    def _start_viser(self, port: int) -> viser.ViserServer:
        """Start viser behind the guard. It has no hook for requests, so its `serve` is wrapped."""
        serve = websockets.asyncio.server.serve

        def guarded_serve(scene_handler: _Handler, *address: Any, **settings: Any) -> Any:
            async def route(connection: ServerConnection) -> None:
                path = connection.request.path if connection.request else ""
                if not path.startswith(_LINKS):
                    await scene_handler(connection)
                elif link := self._links.pop(path.removeprefix(_LINKS), None):
                    await link.serve(connection)

            # No pings: a browser that is busy with splats may not answer for a long time.
            settings |= {"process_request": self._answer, "ping_interval": None}
            return serve(route, *address, **settings)

        wrapped = mock.patch.object(websockets.asyncio.server, "serve", guarded_serve)
        with wrapped, contextlib.redirect_stdout(io.StringIO()):
            return viser.ViserServer(self._options.host, port, verbose=False)

    def _answer(self, connection: ServerConnection, request: Request) -> Response | None:
        """Return the response to a request, or None to let a websocket through."""
        if refusal := self._guard.refusal(request):
            return connection.respond(HTTPStatus.FORBIDDEN, refusal + "\n")
        if "Upgrade" in request.headers:
            return None
        if request.path == "/running":
            return connection.respond(HTTPStatus.OK, "Yes.\n")
        if request.path.partition("?")[0] != "/":
            return connection.respond(HTTPStatus.NOT_FOUND, "Not found.\n")
        response = connection.respond(HTTPStatus.OK, self._page)
        del response.headers["Content-Type"]
        response.headers["Content-Type"] = "text/html; charset=utf-8"
        response.headers["X-Frame-Options"] = "DENY"
        response.headers["Cache-Control"] = "no-store"
        if cookie := self._guard.cookie(request):
            response.headers["Set-Cookie"] = cookie
        return response

    async def _connect(self, client: viser.ClientHandle) -> None:
        link, frame_link = PanelLink(read_only=self._options.present), PanelLink()
        frames = FrameLayer(client.client_id, frame_link, self._drawing)
        splats = SplatDisplay(client, frames, self._options)
        self._sessions[client.client_id] = self._start_session(client, link, splats)
        self._offer(client, link, "skytwin")
        self._offer(client, frame_link, "skytwinFrames")

    def _offer(self, client: viser.ClientHandle, link: PanelLink, script_name: str) -> None:
        """Have one of the page's scripts connect to a link, by a key that works once."""
        key = secrets.token_hex(16)
        self._links[key] = link
        asyncio.get_running_loop().call_later(600, self._links.pop, key, None)
        script = _messages.RunJavascriptMessage(f"{script_name}.connect('{_LINKS}{key}')")
        client._websock_connection.queue_message(script)

    async def _disconnect(self, client: viser.ClientHandle) -> None:
        if session := self._sessions.pop(client.client_id, None):
            session.close()
        self._drawing.cancel(client.client_id)


class Viewer(Server):
    """The server of `skytwin view`. It follows the catalog's files as they are written."""

    def __init__(self, catalog: Catalog, options: Options) -> None:
        self._catalog = catalog
        super().__init__(options, _viewer_page(options.present))
        threading.Thread(target=catalog.watch, args=[self._stopped, prepare], daemon=True).start()

    def _start_session(
        self, client: viser.ClientHandle, link: PanelLink, splats: SplatDisplay
    ) -> Session:
        kind = Presentation if self._options.present else Exploration
        return kind(client, link, splats, self._catalog, self._options)

    def _is_flying(self) -> bool:
        return bool(self._catalog.snapshot.live())


def _is_worth_logging(record: logging.LogRecord) -> bool:
    """A browser that leaves while it connects is no error."""
    return record.msg != "opening handshake failed"


def _light(scene: viser.SceneApi) -> None:
    """Light meshes plainly. In software, viser's own lighting takes seconds to set up."""
    scene.configure_environment_map(None)
    scene.configure_default_lights(cast_shadow=False)
    scene.add_light_ambient("/light", intensity=1.5)


def _free_port(host: str, wanted: int | None) -> int:
    """Return a port that can be listened on.

    viser would move on from a busy port without a word, and hang on a wrong address.
    """
    for port in range(DEFAULT_PORT, DEFAULT_PORT + 100) if wanted is None else [wanted]:
        try:
            family = socket.AF_INET6 if ":" in host else socket.AF_INET
            socket.create_server((host, port), family=family).close()
        except OSError as error:
            if error.errno != errno.EADDRINUSE:
                raise SkyTwinError(
                    f"Cannot listen on {host}:{port}: {error.strerror}. Check --host and --port."
                ) from None
        else:
            return port
    raise SkyTwinError(f"Port {wanted or DEFAULT_PORT} is in use. Choose another with --port.")


def _viewer_page(present: bool) -> str:
    if present:
        return page_of("page/present.html", "page/present.js", "page/present.css")
    return page_of("page/body.html", "page/page.js", "page/why.css")


@cache
def page_of(*names: str) -> str:
    """Return viser's one-file page, with its root element placed in the middle of our panels."""

    def read(suffix: str) -> str:
        ours = files("skytwin_viewer")
        every = *(f"page/{name}" for name in _IN_EVERY_PAGE), *names
        return "".join((ours / name).read_text("utf-8") for name in every if name.endswith(suffix))

    style, body, script = read(".css"), read(".html"), read(".js")
    page = (files("viser") / "client" / "build" / "index.html").read_text(encoding="utf-8")
    return page.replace(
        '<div id="root"></div>', f"<style>{style}</style>{body}<script>{script}</script>"
    )
