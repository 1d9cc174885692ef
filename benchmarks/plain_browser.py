"""A Chromium that nothing inspects, for measuring its memory.

Playwright records each page's network traffic, and Chromium then keeps every picture that the page
has ever shown, at about 6 kB each. A user's browser does not.
"""

import json
import subprocess
import tempfile
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from urllib.request import urlopen

import psutil
from websockets.sync.client import connect

from tests.support.browser import chromium, drawing_flags
from tests.support.samples import wait_for

_FLAGS = ["--headless", "--no-sandbox", "--no-first-run", "--disable-background-networking"]
_PATIENCE_S = 600


class Page:
    def __init__(self, socket, process):
        self._socket, self._numbers, self._process = socket, count(), process

    def send(self, method, **parameters):
        """One command of the DevTools protocol."""
        number = next(self._numbers)
        self._socket.send(json.dumps({"id": number, "method": method, "params": parameters}))
        while (reply := json.loads(self._socket.recv())).get("id") != number:
            pass
        return reply.get("result", {})

    def evaluate(self, script):
        reply = self.send("Runtime.evaluate", expression=script, returnByValue=True)
        return reply.get("result", {}).get("value")

    def wait_for(self, selector):
        found = f"!!document.querySelector({json.dumps(selector)})"
        wait_for(lambda: self.evaluate(found), _PATIENCE_S)

    def processes(self):
        return [self._process, *self._process.children(recursive=True)]


@contextmanager
def opened(url, size, first_script):
    """A browser of its own, with one page. The script runs before the page's."""
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as profile:
        flags = [*_FLAGS, *drawing_flags(), f"--user-data-dir={profile}", f"--window-size={size}"]
        command = [chromium(), *flags, "--remote-debugging-port=0", "about:blank"]
        with psutil.Popen(command, stderr=subprocess.DEVNULL) as process:
            try:
                with connect(_address(Path(profile)), ping_interval=None) as socket:
                    page = Page(socket, process)
                    page.send("Page.enable")
                    page.send("Page.addScriptToEvaluateOnNewDocument", source=first_script)
                    page.send("Page.navigate", url=url)
                    yield page
            finally:
                process.terminate()


def _address(profile):
    def pages():
        file = profile / "DevToolsActivePort"
        if not (lines := file.read_text().split() if file.exists() else []):
            return []
        with urlopen(f"http://127.0.0.1:{lines[0]}/json") as reply:
            return [target for target in json.load(reply) if target["type"] == "page"]

    wait_for(pages, _PATIENCE_S)
    return pages()[0]["webSocketDebuggerUrl"]
