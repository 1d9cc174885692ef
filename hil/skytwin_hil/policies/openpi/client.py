"""A client of openpi's websocket server, with a deadline."""

import socket
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from websockets.exceptions import ConnectionClosed, InvalidHandshake, InvalidStatus, InvalidURI
from websockets.sync.client import ClientConnection, connect

from skytwin_core.utils.redaction import redacted
from skytwin_hil.policies.openpi.wire import pack, unpack
from skytwin_hil.policies.secrets import KEY_VARIABLE, host_of
from skytwin_hil.vehicles.errors import (
    PolicyError,
    ServerError,
    SilentServerError,
    UnreachableError,
)

MAX_REPLY_BYTES = 64 * 2**20
_GOODBYE_S = 0.2


class OpenPiClient:
    def __init__(self, url: str, key: str | None) -> None:
        self._url, self._key = url, key
        self.host = host_of(url, ("ws", "wss"))
        self._connection: ClientConnection | None = None

    def infer(self, observation: dict[str, Any], timeout_s: float) -> dict[str, Any]:
        """Return the server's reply. The time allowed covers connecting, sending and the reply."""
        request, deadline_s = pack(observation), time.monotonic() + timeout_s
        connection = self._connection
        try:
            if connection is None:
                connection = self._connection = self._connect(timeout_s)
                self._exchange(connection, None, deadline_s)  # The server speaks first.
            return self._exchange(connection, request, deadline_s)
        except BaseException as error:
            # Replies carry no request id, so a late one would pass for the answer to the next.
            if connection is self._connection:
                self.close()
            if isinstance(error, TimeoutError):
                raise SilentServerError(self.host, timeout_s) from None
            raise

    def close(self) -> None:
        connection, self._connection = self._connection, None
        if connection:
            with _cut_after(connection, _GOODBYE_S):
                connection.close()

    def _connect(self, timeout_s: float) -> ClientConnection:
        try:
            return connect(
                self._url,
                additional_headers={"Authorization": f"Api-Key {self._key}"} if self._key else {},
                compression=None,
                proxy=None,
                # The server cannot answer a ping while it infers, which can take minutes.
                ping_interval=None,
                open_timeout=timeout_s,
                max_size=MAX_REPLY_BYTES,
            )
        except TimeoutError:
            raise
        except InvalidStatus as error:
            status = error.response.status_code
            remedy = f"the key in {KEY_VARIABLE}" if status in (401, 403) else "the address"
            problem = f"refused the connection with HTTP {status}. Check {remedy}."
        except (InvalidHandshake, ConnectionClosed, ConnectionResetError, BrokenPipeError):
            problem = (
                "closed the connection during the websocket handshake. Is that the openpi server's "
                "port, has its model loaded, and is ws:// or wss:// right?"
            )
        except (InvalidURI, UnicodeError):
            problem = "is not a valid websocket address."
        except OSError as error:
            problem = f"cannot be reached ({error.strerror or error}). Is the server running?"
        raise UnreachableError(f"{self.host} {problem}")

    def _exchange(
        self, connection: ClientConnection, request: bytes | None, deadline_s: float
    ) -> dict[str, Any]:
        try:
            with _cut_after(connection, deadline_s - time.monotonic()):
                if request is not None:
                    connection.send(request)
                return self._parse(connection.recv(), was_asked=request is not None)
        except ConnectionClosed as error:
            if time.monotonic() >= deadline_s:
                raise TimeoutError from None
            raise ServerError(
                f"The policy server at {self.host} closed the connection without answering "
                f"({error}). See its own log."
            ) from None

    def _parse(self, message: str | bytes, was_asked: bool) -> dict[str, Any]:
        if isinstance(message, str):
            traceback = redacted(message)
            cause = traceback.strip().rpartition("\n")[2][:300]
            if not was_asked:
                raise UnreachableError(f"{self.host} turned the connection away: {cause}")
            raise PolicyError(f"The policy raised on the server at {self.host}: {cause}", traceback)
        with suppress(ValueError):
            if isinstance(content := unpack(message), dict):
                if content.get("error") and "actions" not in content:
                    why = redacted(str(content["error"]))[:300]
                    raise ServerError(f"{self.host} answered with an error: {why}")
                return content
        raise ServerError(f"{self.host} sent something other than an openpi message.")


@contextmanager
def _cut_after(connection: ClientConnection, limit_s: float) -> Iterator[None]:
    """Shut the socket down if the block takes longer than the limit.

    Sending has no timeout of its own, and blocks while the server is too busy to read.
    """

    def cut() -> None:
        with suppress(OSError):
            connection.socket.shutdown(socket.SHUT_RDWR)

    watchdog = threading.Timer(limit_s, cut)
    watchdog.daemon = True
    watchdog.start()
    try:
        yield
    finally:
        watchdog.cancel()
