"""What one browser is looking at, and every action that changes it. Nothing here draws."""

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from skytwin_core.utils.errors import SkyTwinError
from skytwin_viewer.app.address import Address, link_to, linked_entry, linked_name
from skytwin_viewer.app.layers import LAYERS, layers_of
from skytwin_viewer.app.playback import SPEEDS, Playback
from skytwin_viewer.model.catalog import CatalogSnapshot
from skytwin_viewer.model.entries import Entry
from skytwin_viewer.model.episode.events import SIGNS, TimelineEvent
from skytwin_viewer.model.episode.ghosts import ghost_entries
from skytwin_viewer.model.episode.view import EpisodeView
from skytwin_viewer.model.probes import AskedStep, EpisodeProbes
from skytwin_viewer.model.query import PAGE_ROWS, Listing, Query, query_index_of

CAMERAS = ("orbit", "chase", "onboard")
TABS = ("flight", "why")


class ViewState:
    """One browser's query, episode, playhead, camera and layers."""

    def __init__(self, snapshot: CatalogSnapshot, with_ghosts: bool = True) -> None:
        self.snapshot, self._with_ghosts = snapshot, with_ghosts
        self.query = Query()
        self._listing: Listing | None = None
        self.view: EpisodeView | None = None
        self.ghosts: tuple[EpisodeView, ...] = ()
        """Other flights of the same task, drawn beside the selected one."""
        self.playback = Playback()
        self.camera = "orbit"
        self.layers = frozenset(LAYERS) - {"mesh", "mismatch", "sent", "failures"}
        self.hidden_topics: frozenset[str] = frozenset()
        """The topics of events that the user has hidden."""
        self.framings = 0
        """Goes up whenever the camera should frame the flight anew."""
        self.message = ""
        self.errors: dict[str, str] = {}
        """Why a branch or a probe failed, by its episode's id. Only that episode shows it."""
        self.tab = "flight"
        self.probes = EpisodeProbes()
        self.asked: AskedStep | None = None
        """The probed step that the Why panel and the 3D view show."""
        self._link = ""
        self._awaited: Address | None = None
        """An address whose episode is not on show yet."""
        self._keeps_moment = False
        """Whether an address gave the moment, which the episode's first probes must not move."""

    @property
    def listing(self) -> Listing:
        if self._listing is None:
            self._listing = query_index_of(self.snapshot).arrange(self.query)
        return self._listing

    @property
    def offered_layers(self) -> list[str]:
        """Return the layers that have something to show."""
        return layers_of(self.view, bool(self.ghosts)) if self.view else []

    @property
    def events(self) -> list[TimelineEvent]:
        """Return the events whose topics are not hidden."""
        events = self.view.events if self.view else []
        return [event for event in events if event.topic not in self.hidden_topics]

    @property
    def is_moving(self) -> bool:
        """Whether the playhead moves, or waits for a live flight to grow."""
        playback = self.playback
        if playback.following and self.view:
            return playback.t_s < playback.end_s or self.view.entry.is_live()
        return playback.playing

    @property
    def address(self) -> Address:
        """The address of what is shown. With no moment in it, a live flight is followed."""
        is_timed = self.view and not (self.playback.following and self.is_moving)
        return Address(self._link, self.playback.t_s if is_timed else None, self.query, self.tab)

    def open(self, address: Address) -> None:
        """Show what an address holds. If its episode is not on show, say so and wait for it."""
        self._ask(address.query)
        if address.tab != self.tab:
            self.apply("tab", address.tab)
        if self._open_episode(address):
            return
        why = self.message
        self.open_most_relevant()
        if address.episode:
            name = f"an episode {linked_name(address.episode)}".strip()
            instead = " Another is shown in its place." if self.view else ""
            self._awaited = address
            self.message = why or f"The link is to {name} that this viewer was not given.{instead}"

    def _open_episode(self, address: Address) -> bool:
        self.message = ""
        if (entry := linked_entry(self.snapshot, address.episode)) is None:
            return False
        if address.t_s is None or not (self.view and self.view.entry.id == entry.id):
            self.select(entry)
        if not (self.view and self.view.entry.id == entry.id):
            return False
        self._pause_at(address.t_s)
        self._keeps_moment = address.t_s is not None and not self.probes.steps
        return True

    def open_most_relevant(self) -> None:
        """Select the newest flight that is under way, or else the worst episode."""
        if live := self.snapshot.live():
            self.select(live[-1])
        elif worst := query_index_of(self.snapshot).arrange(Query(group="")).entries:
            self.select(worst[0])

    def select(self, entry: Entry) -> None:
        if not self._load(entry) or self.view is None:
            return
        self.playback.seek(self.view.time_of("fault") or self.view.span_s[0])
        self.playback.playing, self.playback.following = False, entry.is_live()
        self.framings += 1
        self._awaited, self._keeps_moment = None, False

    def update_probes(self, probes: EpisodeProbes) -> None:
        """Take in the open episode's probes. The Why panel shows a step as soon as it is new."""
        before, self.probes = self.probes, probes
        if self.tab == "why" and probes.steps != before.steps:
            new = [step for step in probes.steps if step not in before.steps]
            t_s = self.playback.t_s
            self._show_asked(new if before.steps and new else probes.steps)
            self._pause_at(t_s if self._keeps_moment else None)
        self._keeps_moment = False

    def update(self, snapshot: CatalogSnapshot) -> None:
        """Take in what has been written since."""
        before, self.snapshot = self.snapshot, snapshot
        self._ask(self.query)
        if self._awaited and linked_entry(snapshot, self._awaited.episode):
            self._open_episode(self._awaited)
        if self.view is None:
            awaited, message = self._awaited, self.message
            self.open_most_relevant()
            self._awaited, self.message = awaited, message if awaited else self.message
            return
        entry = snapshot.entries.get(self.view.entry.id)
        started = [live for live in snapshot.live() if live.id not in before.entries]
        if started and self.playback.following and not (entry and entry.is_live()):
            self.select(started[-1])
        elif entry is not None:
            self._load(entry)

    def apply(self, action: str, value: str) -> None:
        """Apply an action. It comes from a browser, so one that makes no sense is ignored."""
        with suppress(ValueError, KeyError):
            self._apply_to_list(action, value)
            self._apply_to_playback(action, value)
            self._apply_to_view(action, value)

    def _apply_to_list(self, action: str, value: str) -> None:
        match action:
            case "select":
                self.select(self.snapshot.entries[value])
            case "episode" if listed := self.listing.entries:
                current = self.listing.place_of(self.view.entry.id) if self.view else None
                place = 0 if current is None else current + int(value)
                self.select(listed[place % len(listed)])
            case "more":
                self.query = replace(self.query, rows=self.query.rows + 2 * PAGE_ROWS)
            case _ if (query := self.query.after(action, value)) != self.query:
                self._ask(query)

    def _apply_to_playback(self, action: str, value: str) -> None:
        playback, view = self.playback, self.view
        if view is None:
            return
        match action:
            case "seek" if math.isfinite(float(value)):
                playback.seek(float(value))
            case "play":
                playback.following &= self.is_moving
                playback.toggle()
            case "speed" if float(value) in SPEEDS:
                playback.speed = float(value)
            case "faster":
                playback.change_speed(int(value))
            case "step":
                self._pause_at(view.stepped_s(playback.t_s, int(value)))
            case "fault":
                self._pause_at(view.time_of("fault"))
            case "event":
                times = [event.t_s for event in self.events]
                later = [t_s for t_s in times if playback.t_s + 1e-6 < t_s <= playback.end_s]
                self._pause_at(next(iter(later + times), None))
            case "live":
                playback.following, playback.playing = True, False

    def _apply_to_view(self, action: str, value: str) -> None:
        match action:
            case "camera":
                following = CAMERAS[(CAMERAS.index(self.camera) + 1) % len(CAMERAS)]
                self.camera = value if value in CAMERAS else following
                self.framings += 1
            case "layer" if value in LAYERS:
                self.layers ^= {value}
                self.framings += value == "failures"
            case "topic" if value in SIGNS:
                self.hidden_topics ^= {value}
            case "tab":
                self.tab = value if value in TABS else TABS[self.tab == "flight"]
                self._show_asked(self.probes.steps if self.tab == "why" else ())
            case "asked" if self.tab == "why":
                self._show_asked([dict(enumerate(self.probes.steps))[int(value)]])
            case "dismiss":
                self.message, self._awaited = "", None
                self.errors.pop(self.view.entry.id if self.view else "", None)

    def _show_asked(self, steps: Sequence[AskedStep]) -> None:
        """Go to the one of these that is nearest to the playhead, or show none."""
        before, t_s = self.asked, self.playback.t_s
        self.asked = min(steps, key=lambda step: abs(step.probed.t_s - t_s), default=None)
        self.framings += bool(before or self.asked)
        if self.asked and self.view:
            self._pause_at(self.view.stepped_s(self.view.step_times_s[0], self.asked.probed.step))

    def _pause_at(self, t_s: float | None) -> None:
        if t_s is not None:
            self.playback.seek(t_s)
            self.playback.playing = False

    def _ask(self, query: Query) -> None:
        self.query, self._listing = query, None

    def _load(self, entry: Entry) -> bool:
        try:
            view = self._read(entry)
        except (SkyTwinError, OSError) as error:
            self.message = str(error)
            return False
        if self.view is None or self.view.entry.id != entry.id:
            self.probes, self.asked, self.message = EpisodeProbes(), None, ""
        self.view, self.ghosts = view, self._ghosts_of(view) if self._with_ghosts else ()
        self._link = link_to(entry)
        self.playback.set_span(*view.whole_span_s)
        return True

    def _ghosts_of(self, view: EpisodeView) -> tuple[EpisodeView, ...]:
        ghosts = []
        for other in ghost_entries(self.snapshot, view):
            with suppress(SkyTwinError, OSError):
                ghosts.append(self._read(other))
        return tuple(ghost for ghost in ghosts if ghost.episode.flown is not None)

    def _read(self, entry: Entry) -> EpisodeView:
        for known in (self.view, *self.ghosts):
            if known is None or known.entry.id != entry.id:
                continue
            if known.entry.result == entry.result and known.entry.latest_read is entry.latest_read:
                return known
        return EpisodeView.of(entry)
