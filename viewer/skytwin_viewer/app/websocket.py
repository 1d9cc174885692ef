"""The websocket between one browser's panels and its session.

It is apart from viser's own, so the panels never wait behind a large batch of splats.
"""

import asyncio
import json
import queue
import threading
from contextlib import suppress
from typing import Any

from websockets.asyncio.server import ServerConnection
from websockets.exceptions import ConnectionClosed

Action = tuple[str, str]
"""What to do, and its value."""


class PanelLink:
    """Sends values to a page, and queues its actions.

    Only the newest value of each key is kept, so a slow browser costs no memory.
    """

    def __init__(self, read_only: bool = False) -> None:
        self._read_only = read_only
        self.actions: queue.SimpleQueue[Action] = queue.SimpleQueue()
        self._lock = threading.Lock()
        self._unsent: dict[str, Any] = {}
        self._latest: dict[str, Any] = {}

    def show(self, values: dict[str, Any]) -> None:
        """Send those that differ from what the browser has."""
        with self._lock:
            changed = {key: new for key, new in values.items() if self._latest.get(key) != new}
            self._latest |= changed
            self._unsent |= changed

    async def serve(self, connection: ServerConnection) -> None:
        sender = asyncio.create_task(self._send(connection))
        try:
            with suppress(ConnectionClosed):
                async for message in connection:
                    if not self._read_only:
                        self._receive(message)
        finally:
            sender.cancel()

    def _receive(self, message: str | bytes) -> None:
        with suppress(ValueError, TypeError):
            name, value = json.loads(message)
            self.actions.put((str(name), str(value)))

    async def _send(self, connection: ServerConnection) -> None:
        with suppress(ConnectionClosed):
            while True:
                with self._lock:
                    unsent, self._unsent = self._unsent, {}
                if unsent:
                    await connection.send(json.dumps(unsent))
                await asyncio.sleep(1 / 60)
