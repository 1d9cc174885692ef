"""One browser. Its actions are queued, and one loop applies them and redraws what changed."""

import logging
import queue
import threading
import time
from contextlib import suppress
from functools import partial

import viser

from skytwin_scene.errors import SkyTwinError
from skytwin_viewer import panels
from skytwin_viewer.drawing import Drawing
from skytwin_viewer.library import Library
from skytwin_viewer.link import Link
from skytwin_viewer.options import Options
from skytwin_viewer.shown import Shown
from skytwin_viewer.sight import latest_frames
from skytwin_viewer.state import ViewState
from skytwin_viewer.worker import Worker

log = logging.getLogger("skytwin")

FRAME_S = 1 / 30


class Session:
    def __init__(
        self, client: viser.ClientHandle, link: Link, library: Library, options: Options
    ) -> None:
        self._client, self._link, self._library, self._options = client, link, library, options
        self._closed = threading.Event()
        self._sights, self._branches = Worker(), Worker()
        self._panels_of: object = None
        threading.Thread(target=self._run, name="viewer session", daemon=True).start()

    def close(self) -> None:
        self._closed.set()

    def _run(self) -> None:
        self._state = ViewState(self._library.shelf)
        self._drawing = Drawing(self._client, self._link, self._options.splat_budget)
        last_s = time.monotonic()
        while not self._closed.wait(max(0.002, last_s + FRAME_S - time.monotonic())):
            elapsed_s, last_s = time.monotonic() - last_s, time.monotonic()
            try:
                self._turn(min(elapsed_s, 0.25))
            except Exception as error:
                self._report(error)

    def _turn(self, elapsed_s: float) -> None:
        state = self._state
        with suppress(queue.Empty):
            while True:
                self._apply(*self._link.actions.get_nowait())
        if self._panels_of is None:
            return  # The page has not said where it wants to open.
        if state.shelf is not self._library.shelf:
            state.update(self._library.shelf)
        state.playback.advance(elapsed_s)
        self._show_panels()
        if state.shown:
            self._offer_sight(state.shown, state.playback.t_s)
            self._drawing.draw(state, state.shown)

    def _apply(self, action: str, value: str) -> None:
        if action == "open":
            self._state.apply("select", value)
            if self._state.shown is None:
                self._state.open_on_the_answer()
            self._panels_of = ()
        elif action == "branch":
            self._branch(*value.partition(":")[::2])
        else:
            self._state.apply(action, value)

    def _show_panels(self) -> None:
        state, branching = self._state, self._options.branching
        inputs = (state.shelf, state.query, state.shown, state.ghosts, state.layers)
        if inputs != self._panels_of:
            self._panels_of = inputs
            self._link.show(panels.slow_panels(state, branching))
        self._link.show({"now": panels.now(state, self._branches.busy)})

    def _offer_sight(self, shown: Shown, t_s: float) -> None:
        frames = latest_frames(shown.episode, t_s)
        seen_s = frames[-1].t_s if frames else float(shown.step_times_s[shown.step_at(t_s)])
        key = (shown.entry.id, seen_s, shown.decision_at(t_s))
        self._sights.offer(key, lambda: self._link.show(panels.sight_panel(shown, t_s, seen_s)))

    def _branch(self, policy_number: str, vehicle: str) -> None:
        branching, shown = self._options.branching, self._state.shown
        policies = dict(enumerate(branching.policies)) if branching else {}
        policy = policies.get(int(policy_number)) if policy_number.isdecimal() else None
        if branching and shown and policy and vehicle in branching.vehicles:
            step = shown.step_at(self._state.playback.t_s)
            fly = partial(branching.fly, shown.entry.source, step, policy, vehicle)
            self._branches.offer(object(), partial(self._reporting, fly))

    def _reporting(self, job: partial[None]) -> None:
        try:
            job()
        except SkyTwinError as error:
            self._state.message = str(error)

    def _report(self, error: Exception) -> None:
        """One episode that cannot be drawn must not end the session."""
        message = str(error) if isinstance(error, SkyTwinError) else f"Cannot draw this: {error!r}"
        if message != self._state.message and not self._closed.is_set():
            self._state.message = message
            log.error("%s", message, exc_info=log.level == logging.DEBUG)
