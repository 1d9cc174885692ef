"""What one browser is looking at, and every action that changes it. Nothing here draws."""

import math
from contextlib import suppress
from dataclasses import replace

from skytwin_core.utils.errors import SkyTwinError
from skytwin_viewer.app.playback import SPEEDS, Playback
from skytwin_viewer.model.catalog import CatalogSnapshot, Entry
from skytwin_viewer.model.episode.events import SIGNS, TimelineEvent
from skytwin_viewer.model.episode.view import EpisodeView
from skytwin_viewer.model.query import FACETS, PAGE_ROWS, SORTS, Listing, Query, catalogue_of

CAMERAS = ("orbit", "chase", "onboard")
LAYERS = (
    "splats",
    "mesh",
    "mismatch",
    "route",
    "flown",
    "estimated",
    "commanded",
    "sent",
    "plan",
    "fence",
    "ghosts",
    "labels",
    "failures",
)
MAX_GHOSTS = 4


class ViewState:
    def __init__(self, shelf: CatalogSnapshot, with_ghosts: bool = True) -> None:
        self.shelf, self._with_ghosts = shelf, with_ghosts
        self.query = Query()
        self._listing: Listing | None = None
        self.shown: EpisodeView | None = None
        self.ghosts: tuple[EpisodeView, ...] = ()
        self.playback = Playback()
        self.camera = "orbit"
        self.layers = frozenset(LAYERS) - {"mesh", "mismatch", "sent", "failures"}
        self.hidden_topics: frozenset[str] = frozenset()
        """Of the events."""
        self.framings = 0
        """Goes up whenever the camera should frame the flight anew."""
        self.message = ""

    @property
    def listing(self) -> Listing:
        if self._listing is None:
            self._listing = catalogue_of(self.shelf).arrange(self.query)
        return self._listing

    @property
    def offered_layers(self) -> list[str]:
        """Those that have something to show."""
        if (shown := self.shown) is None:
            return []
        scene = shown.replay.scene
        has = {name: name in shown.other_tracks for name in ("estimated", "commanded", "sent")} | {
            "splats": bool(scene and scene.splats_path),
            "mesh": bool(scene and scene.mesh_path),
            "mismatch": bool(scene and scene.splats_path and scene.mesh_path),
            "route": shown.episode.task.route is not None,
            "plan": any(decision.plan_m for decision in shown.episode.decisions),
            "fence": shown.fence is not None,
            "ghosts": bool(self.ghosts),
        }
        return [layer for layer in LAYERS if has.get(layer, True)]

    @property
    def moments(self) -> list[TimelineEvent]:
        """Those whose topics are not hidden."""
        moments = self.shown.moments if self.shown else []
        return [moment for moment in moments if moment.topic not in self.hidden_topics]

    def open_on_the_answer(self) -> None:
        """The newest flight under way, else the worst."""
        if live := self.shelf.live():
            self.select(live[-1])
        elif worst := catalogue_of(self.shelf).arrange(Query(group="")).entries:
            self.select(worst[0])

    def select(self, entry: Entry) -> None:
        if not self._load(entry) or self.shown is None:
            return
        self.playback.seek(self.shown.time_of("fault") or self.shown.span_s[0])
        self.playback.playing, self.playback.following = False, entry.is_live()
        self.framings += 1

    def update(self, shelf: CatalogSnapshot) -> None:
        """Take in what has been written since."""
        before, self.shelf = self.shelf, shelf
        self._ask(self.query)
        if self.shown is None:
            self.open_on_the_answer()
            return
        entry = shelf.entries.get(self.shown.entry.id)
        started = [live for live in shelf.live() if live.id not in before.entries]
        if started and self.playback.following and not (entry and entry.is_live()):
            self.select(started[-1])
        elif entry is not None:
            self._load(entry)

    def apply(self, action: str, value: str) -> None:
        """Actions come from a browser, so one that makes no sense is ignored."""
        with suppress(ValueError, KeyError):
            self._apply_to_list(action, value)
            self._apply_to_playback(action, value)
            self._apply_to_view(action, value)

    def _apply_to_list(self, action: str, value: str) -> None:
        query, (facet, _, wanted) = self.query, value.partition(":")
        match action:
            case "select":
                self.select(self.shelf.entries[value])
            case "episode" if listed := self.listing.entries:
                current = self.shelf.entries.get(self.shown.entry.id) if self.shown else None
                place = listed.index(current) + int(value) if current and current in listed else 0
                self.select(listed[place % len(listed)])
            case "search":
                self._ask(replace(query, text=value))
            case "only" if facet in FACETS:
                only = dict(query.only) | {facet: wanted}
                self._ask(replace(query, only=tuple(pair for pair in only.items() if pair[1])))
            case "group":
                self._ask(replace(query, group=value))
            case "sort" if value in SORTS:
                self._ask(replace(query, sort=value))
            case "more":
                self.query = replace(query, rows=query.rows + 2 * PAGE_ROWS)

    def _apply_to_playback(self, action: str, value: str) -> None:
        playback, shown = self.playback, self.shown
        if shown is None:
            return
        match action:
            case "seek" if math.isfinite(float(value)):
                playback.seek(float(value))
            case "play":
                playback.toggle()
            case "speed" if float(value) in SPEEDS:
                playback.speed = float(value)
            case "faster":
                playback.change_speed(int(value))
            case "step":
                self._pause_at(shown.stepped_s(playback.t_s, int(value)))
            case "fault":
                self._pause_at(shown.time_of("fault"))
            case "event":
                times = [moment.t_s for moment in self.moments]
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
            case "dismiss":
                self.message = ""

    def _pause_at(self, t_s: float | None) -> None:
        if t_s is not None:
            self.playback.seek(t_s)
            self.playback.playing = False

    def _ask(self, query: Query) -> None:
        self.query, self._listing = query, None

    def _load(self, entry: Entry) -> bool:
        try:
            shown = self._read(entry)
        except (SkyTwinError, OSError) as error:
            self.message = str(error)
            return False
        self.shown, self.ghosts = shown, self._ghosts_of(entry) if self._with_ghosts else ()
        self.playback.set_span(*shown.whole_span_s)
        return True

    def _ghosts_of(self, entry: Entry) -> tuple[EpisodeView, ...]:
        ghosts = []
        for other in self.shelf.others(entry)[-MAX_GHOSTS:]:
            with suppress(SkyTwinError, OSError):
                ghosts.append(self._read(other))
        return tuple(ghost for ghost in ghosts if ghost.episode.flown is not None)

    def _read(self, entry: Entry) -> EpisodeView:
        for known in (self.shown, *self.ghosts):
            if known is None or known.entry.id != entry.id:
                continue
            if known.entry.result == entry.result and known.entry.snapshot is entry.snapshot:
                return known
        return EpisodeView.of(entry)
