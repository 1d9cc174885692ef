"""A card for each episode, for as long as the room lasts. Only these episodes are ever read."""

import base64
import gzip
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from markupsafe import Markup

from skytwin_core.utils.errors import SkyTwinError
from skytwin_core.utils.progress import progress
from skytwin_replay.analysis.causes import CAUSES
from skytwin_replay.episode.trajectory import Trajectory
from skytwin_viewer.model.entries import Entry
from skytwin_viewer.model.episode.scores import score_table
from skytwin_viewer.model.episode.view import EpisodeView
from skytwin_viewer.report.contents import Contents
from skytwin_viewer.report.frames import Strip, has_strip, strip_of
from skytwin_viewer.report.html import render
from skytwin_viewer.report.limits import ReportLimits
from skytwin_viewer.report.map_tiles import Atlas
from skytwin_viewer.report.maps import Map, map_of
from skytwin_viewer.report.timeline import card_timeline

PLAIN_CARDS = 12
"""So many stand in the page as they are: they print, and need no script. The rest are packed."""
_PACKED_TOGETHER = 25
_MAPS_KEPT = len(CAUSES)
"""Enough for the example of every cause."""


@dataclass
class Cards:
    """The cards that have been drawn, and what they have used of the report's limits."""

    atlas: Atlas
    plain: list[Markup] = field(default_factory=list)
    packs: list[str] = field(default_factory=list)
    """Cards, gzipped together and then in base64."""
    pack_of: dict[Entry, int | None] = field(default_factory=dict)
    """It has every episode that has a card. None for a plain one."""
    maps: dict[Entry, Map] = field(default_factory=dict)
    flown_by: dict[str, None] = field(default_factory=dict)
    synthetic: set[str] = field(default_factory=set)
    """The names of the scenes that are made up."""
    unreadable: list[str] = field(default_factory=list)
    framed: int = 0
    unframed: int = 0
    """Cards that had frames to show, but no room for them."""
    frame_bytes: int = 0


def draw_cards(contents: Contents, limits: ReportLimits) -> Cards:
    cards, listed = Cards(Atlas(limits.map_bytes)), contents.listed
    with progress(f"Drawing {len(listed):,} episodes", len(listed), len(listed) < 10) as advance:

        def drawn(entries: list[Entry], pack: int | None) -> list[Markup]:
            found = {entry: _card(entry, contents, cards, limits) for entry in entries}
            cards.pack_of |= {entry: pack for entry, card in found.items() if card}
            advance(len(entries))
            return list(filter(None, found.values()))

        cards.plain = drawn(listed[:PLAIN_CARDS], None)
        for first in range(PLAIN_CARDS, len(listed), _PACKED_TOGETHER):
            spent = sum(map(len, [*cards.plain, *cards.packs])) - cards.frame_bytes
            if spent >= limits.card_bytes:
                break
            text = "".join(drawn(listed[first : first + _PACKED_TOGETHER], len(cards.packs)))
            packed = gzip.compress(text.encode(errors="replace"), mtime=0)
            cards.packs.append(base64.b64encode(packed).decode())
    return cards


def _card(entry: Entry, contents: Contents, cards: Cards, limits: ReportLimits) -> Markup | None:
    try:
        view = EpisodeView.of(entry)
    except (SkyTwinError, OSError) as error:
        cards.unreadable.append(str(error))
        return None
    partner = contents.partners.get(entry)
    map = map_of(view, view.episode.original or _track_of(partner), cards.atlas)
    if map and len(cards.maps) < _MAPS_KEPT:
        cards.maps[entry] = replace(map, other="", trail="")
    cards.flown_by[view.flown_by] = None
    if (scene := view.scene) and scene.synthetic:
        cards.synthetic.add(scene.name)
    card = render(
        "card",
        view=view,
        map=map,
        history=card_timeline(view),
        strip=_strip(view, cards, limits),
        scores=score_table(entry.result),
        place=_place(entry),
        partner=partner,
        change=contents.changes.get(entry),
    )
    return Markup(card)


def _place(entry: Entry) -> str:
    """Return an episode's path from its run's folder. The rest means nothing to other readers."""
    path = Path(entry.result.path).absolute()
    roots = (root.absolute().parent for root in entry.run.paths)
    return next((str(path.relative_to(r)) for r in roots if path.is_relative_to(r)), path.name)


def _track_of(entry: Entry | None) -> Trajectory | None:
    with suppress(SkyTwinError, OSError):
        return entry.source.read().flown if entry else None
    return None


def _strip(view: EpisodeView, cards: Cards, limits: ReportLimits) -> Strip | None:
    if not has_strip(view):
        return None
    if cards.framed >= limits.framed_episodes or cards.frame_bytes >= limits.frame_bytes:
        cards.unframed += 1
        return Strip([], "Its frames were left out, to keep the file small.", exact=True)
    strip = strip_of(view)
    cards.framed += bool(strip.pictures)
    cards.frame_bytes += strip.size_bytes
    return strip
