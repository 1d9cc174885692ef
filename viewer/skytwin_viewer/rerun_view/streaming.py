"""Episodes served to Rerun's viewers, and followed while they are still being written."""

import logging
from dataclasses import dataclass

import rerun as rr

from skytwin_replay.summary import worst_first
from skytwin_scene.errors import SkyTwinError
from skytwin_scene.files import fingerprint
from skytwin_scene.progress import progress
from skytwin_viewer.library import Entry, Shelf
from skytwin_viewer.rerun_view.recording import Recording
from skytwin_viewer.shown import Shown

log = logging.getLogger("skytwin")

HOST = "127.0.0.1"

_MOST_EPISODES = 20
_LEAST_SPLATS = 200_000
_MOST_GHOSTS = 4


@dataclass(frozen=True)
class _Sent:
    recording: Recording
    files_key: str
    shown: Shown


class Streamer:
    """It serves the live and the worst episodes, and then every flight that begins later."""

    def __init__(self, relay_port: int, most_splats: int) -> None:
        self.url = f"rerun+http://{HOST}:{relay_port}/relay"
        self._relay_port, self._most_splats = relay_port, most_splats
        self._streams: list[rr.RecordingStream] = []
        self._sent: dict[str, _Sent] = {}
        self._left_out: set[str] = set()

    def start(self, shelf: Shelf, web_port: int) -> None:
        rr.serve_web_viewer(bind_ip=HOST, web_port=web_port, open_browser=False)
        entries = shelf.entries.values()
        ranked = sorted(entries, key=lambda entry: (not entry.is_live(), worst_first(entry.result)))
        chosen, self._left_out = ranked[:_MOST_EPISODES], {e.id for e in ranked[_MOST_EPISODES:]}
        if self._left_out:
            log.warning(
                "Rerun gets the worst %d of the %d episodes. Give others by their own paths.",
                len(chosen),
                len(ranked),
            )
        # Every recording holds its own copy of the scene, so they share the budget.
        share = max(self._most_splats // max(len(chosen), 1), _LEAST_SPLATS)
        self._most_splats = min(self._most_splats, share)
        with progress("Recording for Rerun", len(chosen)) as advance:
            # Rerun opens on the one that came last.
            for entry in reversed(chosen):
                self._send(entry, shelf)
                advance(1)

    def follow(self, shelf: Shelf) -> None:
        for entry in shelf.entries.values():
            if entry.id not in self._left_out:
                try:
                    self._send(entry, shelf)
                except (SkyTwinError, OSError) as error:
                    log.warning("No longer followed: %s", error)
                    self._left_out.add(entry.id)

    def close(self) -> None:
        for stream in reversed(self._streams):
            stream.disconnect()

    def _send(self, entry: Entry, shelf: Shelf) -> None:
        sent, files_key = self._sent.get(entry.id), fingerprint(entry.source.files)
        if sent and (sent.files_key, sent.shown.entry.result) == (files_key, entry.result):
            return
        shown = Shown.of(entry)
        if sent and (sent.files_key == files_key or _continues(shown, sent.shown)):
            recording = sent.recording
            recording.send(shown)
        else:
            recording = Recording(entry, self._most_splats, listed=len(shelf.entries) > 1)
            self._connect(recording.stream)
            recording.send(shown, [Shown.of(other) for other in shelf.others(entry)[:_MOST_GHOSTS]])
        self._sent[entry.id] = _Sent(recording, files_key, shown)

    def _connect(self, stream: rr.RecordingStream) -> None:
        """The first hosts the relay: a stream for that alone would show as an empty recording."""
        if self._streams:
            stream.connect_grpc(self.url)
        else:
            stream.serve_relay(bind_ip=HOST, grpc_port=self._relay_port, server_memory_limit="25%")
        self._streams.append(stream)


def _continues(shown: Shown, earlier: Shown) -> bool:
    """Otherwise the file was replaced by another flight's."""
    return not earlier.episode.finished and shown.whole_span_s[1] >= earlier.whole_span_s[1]
