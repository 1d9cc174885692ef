"""The editor's server. All its browsers share one state, so reloading a page loses nothing."""

import logging
import queue
import threading
from contextlib import suppress

import numpy as np
import viser

from skytwin_core.utils.errors import SkyTwinError
from skytwin_scene.scene import Scene
from skytwin_viewer.app.options import Options
from skytwin_viewer.app.scene3d.splat_display import SplatDisplay
from skytwin_viewer.app.server import Server, page_of
from skytwin_viewer.app.websocket import PanelLink
from skytwin_viewer.editor import panels
from skytwin_viewer.editor.backdrop import Backdrop
from skytwin_viewer.editor.state import EditorState

log = logging.getLogger("skytwin")

_TURN_S = 0.1


class Editor(Server):
    """The server of `skytwin scene edit`."""

    def __init__(self, scene: Scene, options: Options, just_imported: bool = False) -> None:
        # Both load now, while a terminal can show the progress or the error.
        if (scene.mesh, scene.splats) == (None, None):
            raise SkyTwinError(
                f"{scene.source}: it has neither splats nor a mesh, so there is nothing to click "
                "on. Name one of them in its scene.toml."
            )
        self.state, self.lock = EditorState(scene, just_imported), threading.Lock()
        page = page_of("editor/page.html", "editor/overlay.js", "editor/page.js", "editor/page.css")
        super().__init__(options, page)

    def _start_session(
        self, client: viser.ClientHandle, link: PanelLink, splats: SplatDisplay
    ) -> "_Session":
        return _Session(self, client, link, splats)


class _Session:
    """One browser. Its loop applies the page's actions in order, and shows what changed."""

    def __init__(
        self, editor: Editor, client: viser.ClientHandle, link: PanelLink, splats: SplatDisplay
    ) -> None:
        self._state, self._lock, self._link = editor.state, editor.lock, link
        self._closed = threading.Event()
        self._sent_for: object = None
        self._done = 0
        threading.Thread(target=self._run, args=[client, splats], daemon=True).start()

    def close(self) -> None:
        self._closed.set()

    def _run(self, client: viser.ClientHandle, splats: SplatDisplay) -> None:
        self._backdrop = Backdrop(client, splats, self._state.scene)
        while not self._closed.is_set():
            try:
                self._turn()
            except Exception as error:
                # Unsaved work is worth more than whatever went wrong.
                if (message := f"The editor failed here: {error}") != self._state.message:
                    log.error("%s", message, exc_info=log.level == logging.DEBUG)
                self._state.message, self._state.failed = message, True

    def _turn(self) -> None:
        state = self._state
        with suppress(queue.Empty):
            action, value = self._link.actions.get(timeout=_TURN_S)
            self._done += 1
            with self._lock:
                self._apply(action, value)
        with self._lock:
            if (
                inputs := (state.document, state.scene, state.message, self._done)
            ) != self._sent_for:
                self._sent_for = inputs
                now = panels.now(state) | {"done": self._done}
                self._link.show({"marks": panels.listing(state), "now": now})
        self._link.show(self._backdrop.draw(state.scene))

    def _apply(self, action: str, value: str) -> None:
        document = self._state.document
        if action == "layer":
            self._backdrop.layers ^= {value}
        elif action == "frame":
            chosen = (
                None
                if value == "all" or document.selected is None
                else document.marks[document.selected]
            )
            points_m = np.array(chosen.points_m) if chosen else None
            self._backdrop.frame(points_m, from_above=value == "above")
        else:
            self._state.apply(action, value)
