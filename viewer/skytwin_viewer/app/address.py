"""What the page's address holds: the episode, the moment, the tab and the list's filters."""

import hashlib
import math
import re
from contextlib import suppress
from dataclasses import dataclass, field
from urllib.parse import parse_qsl, urlencode

from skytwin_viewer.model.catalog import CatalogSnapshot
from skytwin_viewer.model.entries import Entry
from skytwin_viewer.model.query import FACETS, Query

_TAIL_BYTES = 65_536


@dataclass(frozen=True)
class Address:
    """It is written as `?episode=…&t=…#cause=…`.

    The filters hold any text, so they go after the `#`, which viser's page never reads.
    """

    episode: str = ""
    """As `link_to` gives it."""
    t_s: float | None = None
    query: Query = field(default_factory=Query)
    tab: str = "flight"

    @staticmethod
    def read(text: str) -> "Address":
        """Return an address. A part that makes no sense is left out."""
        parts = dict(parse_qsl(text.removeprefix("?").replace("#", "&"), keep_blank_values=True))
        t_s, query = math.nan, Query()
        with suppress(ValueError):
            t_s = float(parts.get("t", ""))
        for name, value in parts.items():
            query = query.after(*("only", f"{name}:{value}") if name in FACETS else (name, value))
        tab = "why" if parts.get("tab") == "why" else "flight"
        return Address(parts.get("episode", ""), t_s if math.isfinite(t_s) else None, query, tab)

    def __str__(self) -> str:
        parts = {"episode": self.episode}
        if self.t_s is not None:
            # An event counts as reached from a microsecond before, so this is never short of one.
            parts["t"] = f"{self.t_s:.6f}".rstrip("0").rstrip(".")
        usual = Address()._choices()
        choices = urlencode({k: v for k, v in self._choices().items() if usual.get(k) != v})
        return f"?{urlencode(parts)}#{choices}".removesuffix("#")

    def _choices(self) -> dict[str, str]:
        query = self.query
        shown = {"group": query.group, "sort": query.sort, "tab": self.tab}
        return {"search": query.text, **dict(query.only), **shown}


def link_to(entry: Entry) -> str:
    """Return `NAME.PLACE.CONTENT`: a name to read, and digests of the file's path and bytes."""
    return f"{_slug(entry.result.name)}.{entry.id}.{_content_digest(entry)}"


def linked_entry(snapshot: CatalogSnapshot, link: str) -> Entry | None:
    """Return the episode that is still at the link's place, or else the same one elsewhere.

    A link that is only an entry's id is found too.
    """
    parts = link.split(".")
    name, place, content = parts if len(parts) == 3 else ("", link, "")
    if place in snapshot.entries or not name:
        return snapshot.entries.get(place)
    entries = snapshot.entries
    named = (entries.at(row) for row, own in enumerate(entries.table.name) if _slug(own) == name)
    return next((entry for entry in named if _content_digest(entry) == content), None)


def linked_name(link: str) -> str:
    """Return the name in a link, or "" if it has none."""
    return link.rpartition(".")[0].rpartition(".")[0]


def _slug(name: str) -> str:
    return re.sub(r"[^A-Za-z0-9_]+", "-", name)[-60:]


def _content_digest(entry: Entry) -> str:
    """Return a digest of the task and the file's end, which tells two flights of a task apart."""
    result, path = entry.result, entry.source.path
    digest = hashlib.sha256(ascii((result.key, result.name)).encode())
    with suppress(OSError), path.open("rb") as file:
        if entry.is_finished:
            file.seek(max(path.stat().st_size - _TAIL_BYTES, 0))
            digest.update(file.read(_TAIL_BYTES))
    return digest.hexdigest()[:8]
