"""The protocol: over TCP, one JSON object a line, and one reply to each. No pixels cross it."""

import json
import logging
import re
import socket
import socketserver
import threading
from contextlib import suppress
from dataclasses import dataclass
from typing import Annotated, Any

from pydantic import ConfigDict, Field, with_config

from skytwin_core.files.png import png_bytes
from skytwin_core.utils.errors import SkyTwinError
from skytwin_core.utils.validation import validated
from skytwin_eval.benchmarks.huge_bench.render_server.paths import PictureWriter
from skytwin_eval.benchmarks.huge_bench.render_server.render import StateRenderer
from skytwin_replay.episode.trajectory import FARTHEST_M

log = logging.getLogger("skytwin")

MAX_LINE_BYTES = 2**16
MAX_CLIENTS = 64

_LONGEST_ERROR = 1000
_HTTP = re.compile(rb"[A-Z]+ /")
"""Any web page can post lines of JSON to a local port. Its request begins like this."""

_Number = Annotated[float, Field(ge=-FARTHEST_M, le=FARTHEST_M, allow_inf_nan=False)]
Reply = dict[str, Any]


@with_config(ConfigDict(coerce_numbers_to_str=True))
@dataclass(frozen=True)
class _Render:
    state: tuple[_Number, _Number, _Number, _Number]
    out_path: Annotated[str, Field(min_length=1, pattern=r"^[^\x00]*$")]
    env_id: Annotated[str, Field(min_length=1)]
    task_id: str | None = None


class RenderServer(socketserver.ThreadingTCPServer):
    """HUGE-Bench's render server. Unlike the original, it serves many clients, also at once."""

    allow_reuse_address = True
    daemon_threads = True
    request_queue_size = MAX_CLIENTS

    def __init__(
        self,
        host: str,
        port: int,
        renderer: StateRenderer,
        writer: PictureWriter,
        default_task_id: str,
    ) -> None:
        self._renderer, self._writer, self._default_task_id = renderer, writer, default_task_id
        self.client_slots = threading.BoundedSemaphore(MAX_CLIENTS)
        self.address_family = socket.AF_INET6 if ":" in host else socket.AF_INET
        try:
            super().__init__((host, port), _Client)
        except OSError as error:
            raise SkyTwinError(
                f"Cannot listen on {host}:{port}: {error.strerror}. Give another --port."
            ) from None

    @property
    def port(self) -> int:
        return int(self.server_address[1])

    def answer(self, line: bytes) -> tuple[Reply, bool]:
        """Return the reply to a request, and whether the server is to stop."""
        try:
            request = _parsed(line)
            command = request.get("cmd", "")
            if command == "quit":
                return {"ok": True}, True
            if command != "render":
                raise SkyTwinError(f"unknown_cmd: {command}")
            return self._render(validated(_Render, request, "The request")), False
        except Exception as error:  # Whatever a request leads to, the next one is served.
            known = isinstance(error, SkyTwinError)
            return _refusal(str(error) if known else f"{type(error).__name__}: {error}"), False

    def _render(self, request: _Render) -> Reply:
        path = self._writer.checked(request.out_path)
        task_id = self._default_task_id if request.task_id is None else request.task_id
        image = self._renderer.picture(request.env_id, task_id, request.state)
        self._writer.write(path, png_bytes(image))
        return {"ok": True, "out_path": request.out_path}


class _Client(socketserver.StreamRequestHandler):
    server: RenderServer
    disable_nagle_algorithm = True

    def handle(self) -> None:
        with suppress(OSError):  # A client may vanish at any moment.
            if not self.server.client_slots.acquire(blocking=False):
                self._send(_refusal(f"The server has {MAX_CLIENTS} clients already."))
                return
            try:
                self._serve_requests()
            finally:
                self.server.client_slots.release()

    def _serve_requests(self) -> None:
        while (line := self._next_line()) and not _HTTP.match(line):
            reply, stop = self.server.answer(line)
            try:
                self._send(reply)
            finally:
                if stop:
                    self.server.shutdown()

    def _next_line(self) -> bytes:
        """Return the client's next line, or only its start if it is past the limit."""
        line = rest = self.rfile.readline(MAX_LINE_BYTES + 1)
        while rest and not rest.endswith(b"\n"):
            rest = self.rfile.readline(MAX_LINE_BYTES)
        return line

    def _send(self, reply: Reply) -> None:
        self.wfile.write(json.dumps(reply).encode() + b"\n")


def _parsed(line: bytes) -> dict[str, Any]:
    if len(line) > MAX_LINE_BYTES:
        raise SkyTwinError(f"The request is longer than {MAX_LINE_BYTES >> 10} KiB, the limit.")
    with suppress(ValueError, RecursionError):
        if isinstance(request := json.loads(line), dict):
            return request
    raise SkyTwinError("The request is not a JSON object on one line.")


def _refusal(text: str) -> Reply:
    log.warning("Refused: %s", text[:_LONGEST_ERROR])
    return {"ok": False, "err": text[:_LONGEST_ERROR]}
