"""Playing the episodes in turn, for ever. Nothing here draws."""

from skytwin_viewer.app.state import ViewState
from skytwin_viewer.model.catalog import CatalogSnapshot
from skytwin_viewer.model.storyboard import Storyboard, programme_of

_LAYERS = frozenset({"splats", "route", "flown", "fence"})
_EXPLAINING = {"vehicle": {"commanded", "estimated"}, "estimator": {"estimated"}}
"""The tracks that show a layer's fault. Otherwise they would only be clutter."""


class Presenter:
    def __init__(self, shelf: CatalogSnapshot) -> None:
        self.state = ViewState(shelf, with_ghosts=False)
        self.programme: Storyboard | None = None
        self.clock_s = 0.0
        self.place = -1
        """Of the episode on show, among the shelf's."""

    def advance(self, elapsed_s: float, shelf: CatalogSnapshot, aspect: float) -> None:
        """What has been written since is taken in between episodes."""
        self.clock_s += elapsed_s
        if self.programme is None or self.clock_s >= self.programme.lasts_s:
            self._begin_next(shelf, aspect)
        if self.programme:
            self.state.playback.seek(self.programme.at(self.clock_s)[1])

    def _begin_next(self, shelf: CatalogSnapshot, aspect: float) -> None:
        """One that cannot be read is left out: the next turn tries its successor."""
        self.programme, self.clock_s = None, 0.0
        self.state = state = ViewState(shelf, with_ghosts=False)
        if not (entries := list(shelf.entries.values())):
            return
        self.place = (self.place + 1) % len(entries)
        entry = entries[self.place]
        state.select(entry)
        if state.shown is not None:
            diagnosis = entry.result.diagnosis
            state.layers = _LAYERS.union(_EXPLAINING.get(str(diagnosis and diagnosis.layer), ()))
            self.programme = programme_of(state.shown, aspect)
