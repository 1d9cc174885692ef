"""Choosing the other flights of a task that are drawn beside the open one."""

from skytwin_replay.runs.addresses import split_address
from skytwin_viewer.model.catalog import CatalogSnapshot
from skytwin_viewer.model.entries import Entry
from skytwin_viewer.model.episode.view import EpisodeView

MAX_GHOSTS = 4


def ghost_entries(snapshot: CatalogSnapshot, view: EpisodeView) -> list[Entry]:
    """Return a branch's parent and the newest flights, so that a new branch is always one.

    They come in the catalog's order, so that each keeps its colour while it is being written.
    """
    others = snapshot.others(view.entry)
    if len(others) <= MAX_GHOSTS:
        return others
    parent = view.episode.metadata.parent
    parent_path = split_address(parent.path)[0] if parent else None

    def rank(entry: Entry) -> tuple[bool, float]:
        return entry.source.path.absolute() == parent_path, entry.written_s()

    chosen = sorted(others, key=rank)[-MAX_GHOSTS:]
    return [entry for entry in others if entry in chosen]
