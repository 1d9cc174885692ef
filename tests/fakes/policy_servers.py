"""Stand-ins for policy servers, on loopback. They share no code with the clients."""

import json
import socket
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import msgpack
import numpy as np
from websockets.exceptions import ConnectionClosed
from websockets.sync.server import serve


def chunk_message(rows):
    rows = np.array(rows, "<f4")
    array = {b"__ndarray__": True, b"data": rows.tobytes(), b"dtype": "<f4", b"shape": rows.shape}
    return msgpack.packb({"actions": array, "server_timing": {"infer_ms": 1.0}})


def _array(entries):
    if b"__ndarray__" not in entries:
        return entries
    return np.ndarray(entries[b"shape"], entries[b"dtype"], entries[b"data"])


@contextmanager
def openpi_server(answer, **options):
    """`answer(number)` gives the message for each request, or None to hang up."""
    log = SimpleNamespace(requests=[], headers=[])

    def handle(connection):
        log.headers.append(connection.request.headers)
        with suppress(ConnectionClosed):
            connection.send(b"\x80")
            for message in connection:
                log.requests.append(msgpack.unpackb(message, object_hook=_array))
                if (reply := answer(len(log.requests) - 1)) is None:
                    return
                connection.send(reply)

    with serve(handle, "127.0.0.1", 0, max_size=None, **options) as server:
        log.url = f"ws://127.0.0.1:{server.socket.getsockname()[1]}"
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield log


@contextmanager
def hanging_up():
    """The port of a service that reads a request and closes."""
    with socket.create_server(("127.0.0.1", 0)) as listener:

        def hang_up():
            with listener.accept()[0] as connection:
                connection.recv(4096)

        threading.Thread(target=hang_up, daemon=True).start()
        yield listener.getsockname()[1]


@contextmanager
def closed_port():
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield held.getsockname()[1]


def said(text):
    return replied(content=text)


def replied(finish_reason="stop", **message):
    choice = {"message": {"role": "assistant", **message}, "finish_reason": finish_reason}
    return 200, {"choices": [choice]}


@contextmanager
def chat_server(answer):
    """`answer(number)` gives each request's status and JSON body, and perhaps headers."""
    log = SimpleNamespace(requests=[], headers=[], paths=[])

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            log.requests.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            log.headers.append(self.headers)
            log.paths.append(self.path)
            status, body, *headers = answer(len(log.requests) - 1)
            with suppress(OSError):
                self.send_response(status)
                for header in headers:
                    self.send_header(*header)
                self.end_headers()
                self.wfile.write(json.dumps(body).encode())

        def log_message(self, *details):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        log.url = f"http://127.0.0.1:{server.server_port}/v1"
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield log
        finally:
            server.shutdown()
