"""One page for many tests. Loading it takes seconds, so it rejoins each test's viewer instead."""

import select
import socket
import socketserver
import threading
from contextlib import contextmanager, suppress
from urllib.parse import urlsplit

from playwright.sync_api import expect

from skytwin_viewer.app.options import Options
from skytwin_viewer.app.server import Viewer
from tests.support.browser import visit

# It is one script, or the page's timer could put the old address back between its steps.
_RESET = """
    document.activeElement.blur();
    history.pushState(null, '', '?');
    dispatchEvent(new PopStateEvent('popstate'));
"""


class _Relay(socketserver.BaseRequestHandler):
    def handle(self):
        with suppress(OSError), socket.create_connection(self.server.far_address) as far:
            other = {far: self.request, self.request: far}
            while data := (ready := select.select(list(other), [], [])[0][0]).recv(1 << 16):
                other[ready].sendall(data)


@contextmanager
def tunnel():
    """Like `ssh -L`: the same bytes, on another port. Set its `far_address`."""
    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), _Relay) as server:
        server.daemon_threads = True
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


class SharedPage:
    """A page behind a tunnel, which leads to one viewer after another."""

    def __init__(self, browser, tunnel):
        self._browser, self._tunnel, self.page = browser, tunnel, None

    def visit(self, url, width=900, height=560):
        """Return the page, once it shows the viewer at `url`. The one before must have stopped."""
        page = self.page
        if page:
            expect(page.locator("#message")).to_contain_text("has stopped")
            page.set_viewport_size({"width": width, "height": height})
            page.mouse.move(0, 0)
            page.evaluate(_RESET)
        self._tunnel.far_address = "127.0.0.1", urlsplit(url).port
        near_url = f"http://localhost:{self._tunnel.server_address[1]}/"
        page = self.page = page or visit(self._browser, near_url, width, height)
        expect(page.locator("#message")).not_to_contain_text("has stopped")
        expect(page.locator(".episode.on")).to_be_attached()
        return page

    @contextmanager
    def viewing(self, catalog, **size):
        """Yield the page and the viewer of a catalog."""
        with Viewer(catalog, Options(port=0)) as viewer:
            yield self.visit(viewer.url, **size), viewer
