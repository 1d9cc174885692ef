"""One browser. One loop moves its state on, and redraws what changed."""

import logging
import queue
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import suppress
from functools import partial

import viser

from skytwin_core.utils.errors import SkyTwinError
from skytwin_viewer.app import panels
from skytwin_viewer.app.address import Address
from skytwin_viewer.app.options import Options
from skytwin_viewer.app.panels.captions import captions, inset
from skytwin_viewer.app.panels.why import why_panels
from skytwin_viewer.app.presentation import Presenter
from skytwin_viewer.app.scene3d import Scene3d
from skytwin_viewer.app.scene3d.splat_display import SplatDisplay
from skytwin_viewer.app.state import ViewState
from skytwin_viewer.app.websocket import PanelLink
from skytwin_viewer.app.worker import BackgroundJob
from skytwin_viewer.model.catalog import Catalog, CatalogSnapshot
from skytwin_viewer.model.episode.view import EpisodeView, refreshed_views
from skytwin_viewer.model.probes import EpisodeProbes, probes_of
from skytwin_viewer.model.query import Query, query_index_of

log = logging.getLogger("skytwin")

FRAME_S = 1 / 30


def prepare(snapshot: CatalogSnapshot) -> object:
    """Do the slow work on a new snapshot beforehand, so that no browser's loop stalls."""
    snapshot.index()
    query_index_of(snapshot).arrange(Query())
    return [(view, view.traces, view.other_tracks) for view in refreshed_views(snapshot)]


class Session(ABC):
    """The thread that updates and redraws one browser."""

    def __init__(
        self,
        client: viser.ClientHandle,
        link: PanelLink,
        splats: SplatDisplay,
        catalog: Catalog,
        options: Options,
    ) -> None:
        self._client, self._link, self._catalog, self._options = client, link, catalog, options
        self._splats, self._closed = splats, threading.Event()
        self._observations = BackgroundJob()
        self._failure = ""
        threading.Thread(target=self._run, name="viewer session", daemon=True).start()

    def close(self) -> None:
        self._closed.set()

    def _run(self) -> None:
        self._begin()
        self._scene3d = Scene3d(self._client, self._link, self._splats)
        last_s = time.monotonic()
        while not self._closed.wait(max(0.002, last_s + FRAME_S - time.monotonic())):
            elapsed_s, last_s = time.monotonic() - last_s, time.monotonic()
            try:
                self._turn(min(elapsed_s, 0.25))
            except Exception as error:
                self._report(error)

    @abstractmethod
    def _begin(self) -> None:
        """Set up, on the loop's own thread."""

    @abstractmethod
    def _turn(self, elapsed_s: float) -> None: ...

    def _report(self, error: Exception) -> None:
        """Log an error once. One episode that cannot be drawn must not end the session."""
        message = str(error) if isinstance(error, SkyTwinError) else f"Cannot draw this: {error!r}"
        if message != self._failure and not self._closed.is_set():
            log.error("%s", message, exc_info=log.level == logging.DEBUG)
        self._failure = message


class Presentation(Session):
    """A session that plays the episodes in a loop, and ignores the browser's actions."""

    def _begin(self) -> None:
        self._presenter = Presenter(self._catalog.snapshot)

    def _turn(self, elapsed_s: float) -> None:
        presenter = self._presenter
        elapsed_s = 0.0 if self._scene3d.is_loading else elapsed_s
        presenter.advance(elapsed_s, self._catalog.snapshot, self._client.camera.aspect)
        state, clip = presenter.state, presenter.clip
        if clip is None or (view := presenter.view) is None:
            self._closed.wait(0.5)
            return
        # New splats make a browser stutter, so they are chosen once for each episode.
        camera_view, finest_from = clip.view_at(presenter.clock_s), clip.closest_view
        self._link.show(captions(presenter, clip, view))
        self._scene3d.present(state, view, camera_view, finest_from)
        seen_s = panels.seen_at_s(view, state.playback.t_s)
        shown = view, seen_s, view.has_crashed_by(state.playback.t_s)
        self._observations.offer(shown, lambda: self._link.show(inset(*shown)))


class Exploration(Session):
    """A session that the user controls. Queued actions are applied at the start of each turn."""

    def _begin(self) -> None:
        self._state = ViewState(self._catalog.snapshot)
        self._patterns, self._looks = BackgroundJob(), BackgroundJob()
        self._jobs = {"branch": BackgroundJob(), "probe": BackgroundJob()}
        self._found: queue.SimpleQueue[tuple[str, EpisodeProbes]] = queue.SimpleQueue()
        self._opened = 0
        """How many addresses the page has asked for, so that it can tell a stale answer."""
        self._panels_of: object = None
        self._why_of: object = None

    def _turn(self, elapsed_s: float) -> None:
        state = self._state
        with suppress(queue.Empty):
            while True:
                self._apply(*self._link.actions.get_nowait())
        if not self._opened:
            return  # The page has not said where it wants to open.
        if state.snapshot is not self._catalog.snapshot:
            state.update(self._catalog.snapshot)
        state.playback.advance(elapsed_s)
        self._show_panels()
        if state.view:
            self._offer_probes(state.view)
            self._offer_observation(state.view, state.playback.t_s)
            self._scene3d.draw(state, state.view)

    def _apply(self, action: str, value: str) -> None:
        if action == "open":
            self._opened += 1
            self._state.open(Address.read(value))
        elif action in self._jobs:
            self._start(action, *value.partition(":")[::2])
        else:
            self._state.apply(action, value)

    def _show_panels(self) -> None:
        state, branching = self._state, self._options.branching
        inputs = (
            state.snapshot,
            state.query,
            state.view,
            state.ghosts,
            state.layers,
            state.hidden_topics,
            state.asked,
        )
        if inputs != self._panels_of:
            self._panels_of = inputs
            self._link.show(panels.slow_panels(state, branching))
        if (why := (state.view, state.probes, state.asked)) != self._why_of:
            self._why_of = why
            self._link.show(why_panels(state, branching))
        snapshot, cache = state.snapshot, self._catalog.patterns
        self._patterns.offer(
            snapshot, lambda: self._link.show(panels.patterns_panel(snapshot, cache))
        )
        busy = [action for action, job in self._jobs.items() if job.busy]
        self._link.show({"now": panels.now(state, busy) | {"opened": self._opened}})

    def _offer_observation(self, view: EpisodeView, t_s: float) -> None:
        seen_s = panels.seen_at_s(view, t_s)
        key = (view.entry.id, seen_s, view.decision_at(t_s))
        self._observations.offer(
            key, lambda: self._link.show(panels.observation_panel(view, t_s, seen_s))
        )

    def _offer_probes(self, view: EpisodeView) -> None:
        """Look for the episode's probes once a second, since a command may write one any time."""

        def look() -> None:
            self._found.put((view.entry.id, probes_of(view)))

        self._looks.offer((view.entry.id, int(time.monotonic())), look)
        while not self._found.empty():
            episode, probes = self._found.get()
            if episode == view.entry.id:
                self._state.update_probes(probes)

    def _start(self, action: str, policy_number: str, vehicle: str) -> None:
        """Fly a branch or probe a step. A page can only pick among the user's own policies."""
        branching, view = self._options.branching, self._state.view
        policies = {str(n): each for n, each in enumerate(branching.policies if branching else ())}
        if not (branching and view and (policy := policies.get(policy_number))):
            return
        start = view.entry.source, view.step_at(self._state.playback.t_s), policy
        if action == "branch" and vehicle in branching.vehicles:
            work = partial(branching.fly, *start, vehicle)
        elif action == "probe" and branching.probing:
            work = partial(branching.probing.probe, *start)
        else:
            return
        self._jobs[action].offer(object(), partial(self._attempt, view.entry.id, work))

    def _attempt(self, episode: str, work: Callable[[], None]) -> None:
        self._state.errors.pop(episode, None)
        try:
            work()
        except SkyTwinError as error:
            self._state.errors[episode] = str(error)

    def _report(self, error: Exception) -> None:
        super()._report(error)
        self._state.message = self._failure
