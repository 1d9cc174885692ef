"""Episodes served to Rerun's viewers, and followed while they are still being written."""

import logging
from collections.abc import Iterable
from dataclasses import dataclass

import rerun as rr

from skytwin_core.files.access import fingerprint
from skytwin_core.utils.errors import SkyTwinError
from skytwin_core.utils.progress import progress
from skytwin_replay.analysis.result import Result
from skytwin_replay.runs.summary import worst_first
from skytwin_viewer.model.catalog import CatalogSnapshot
from skytwin_viewer.model.entries import Entry
from skytwin_viewer.model.episode.view import EpisodeView
from skytwin_viewer.rerun.recording import Recording

log = logging.getLogger("skytwin")

HOST = "127.0.0.1"

MOST_AT_FIRST, MOST_LATER = 20, 20
"""Rerun's relay keeps all that it is sent, and no recording can be taken back."""
_LEAST_SPLATS = 200_000
_MOST_GHOSTS = 4


@dataclass(frozen=True)
class _Sent:
    """What was last sent of an episode. Keeping its entry would keep the whole old run alive."""

    recording: Recording
    files_key: str
    result: Result
    finished: bool
    end_s: float

    def is_continued_by(self, view: EpisodeView, files_key: str) -> bool:
        """Return whether this is still the same flight, and not another that replaced its file."""
        has_grown = not self.finished and view.whole_span_s[1] >= self.end_s
        return has_grown or files_key == self.files_key


class Streamer:
    """Serves the live and the worst episodes, and then the first flights that begin later."""

    def __init__(self, relay_port: int, most_splats: int) -> None:
        self.url = f"rerun+http://{HOST}:{relay_port}/relay"
        self._relay_port, self._most_splats = relay_port, most_splats
        self._streams: list[rr.RecordingStream] = []
        self._sent: dict[str, _Sent] = {}
        self._left_out: set[str] = set()
        self._first_count = 0

    @property
    def is_done(self) -> bool:
        """Return whether there is no room for another episode, and those that it has are over."""
        return self._room == 0 and all(sent.finished for sent in self._sent.values())

    def start(self, snapshot: CatalogSnapshot, web_port: int) -> None:
        rr.serve_web_viewer(bind_ip=HOST, web_port=web_port, open_browser=False)
        ranked = _ranked(snapshot.entries.values())
        chosen, self._left_out = ranked[:MOST_AT_FIRST], {e.id for e in ranked[MOST_AT_FIRST:]}
        self._first_count = len(chosen)
        if self._left_out:
            log.warning(
                "Rerun gets the worst %d of the %d episodes. Give others by their own paths.",
                len(chosen),
                len(ranked),
            )
        with progress("Recording for Rerun", len(chosen)) as advance:
            # Rerun opens on the one that came last.
            for entry in reversed(chosen):
                self._send(entry, snapshot)
                advance(1)

    def follow(self, snapshot: CatalogSnapshot) -> None:
        had_room = self._room > 0
        for entry in _ranked(e for e in snapshot.entries.values() if e.id not in self._left_out):
            try:
                if self._room > 0 or entry.id in self._sent:
                    self._send(entry, snapshot)
            except (SkyTwinError, OSError) as error:
                log.warning("No longer followed: %s", error)
                self._drop(entry)
        if had_room and self._room == 0:
            log.warning(
                "Rerun has %d episodes and gets no more, as each stays in memory. Run this again "
                "for the worst so far, or leave out --rerun to see them all.",
                len(self._streams),
            )

    def close(self) -> None:
        for stream in reversed(self._streams):
            stream.disconnect()

    @property
    def _room(self) -> int:
        return self._first_count + MOST_LATER - len(self._streams)

    def _send(self, entry: Entry, snapshot: CatalogSnapshot) -> None:
        sent, files_key = self._sent.get(entry.id), fingerprint(entry.source.files)
        if sent and (sent.files_key, sent.result) == (files_key, entry.result):
            return
        view = EpisodeView.of(entry)
        if sent and sent.is_continued_by(view, files_key):
            recording = sent.recording
            recording.send(view)
        elif self._room > 0:
            recording = self._new_recording(entry, listed=len(snapshot.entries) > 1)
            recording.send(
                view, [EpisodeView.of(other) for other in snapshot.others(entry)[:_MOST_GHOSTS]]
            )
        else:
            self._drop(entry)
            return
        state = view.episode.finished, view.whole_span_s[1]
        self._sent[entry.id] = _Sent(recording, files_key, entry.result, *state)

    def _drop(self, entry: Entry) -> None:
        self._left_out.add(entry.id)
        self._sent.pop(entry.id, None)

    def _new_recording(self, entry: Entry, listed: bool) -> Recording:
        # Every recording holds its own copy of the scene, so they share the budget.
        share = self._most_splats // max(self._first_count, len(self._streams) + 1)
        recording = Recording(entry, min(self._most_splats, max(share, _LEAST_SPLATS)), listed)
        # The first hosts the relay: a stream for that alone would show as an empty recording.
        if self._streams:
            recording.stream.connect_grpc(self.url)
        else:
            recording.stream.serve_relay(
                bind_ip=HOST, grpc_port=self._relay_port, server_memory_limit="25%"
            )
        self._streams.append(recording.stream)
        return recording


def _ranked(entries: Iterable[Entry]) -> list[Entry]:
    return sorted(entries, key=lambda entry: (not entry.is_live(), worst_first(entry.result)))
