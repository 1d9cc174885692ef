"""Episodes streamed to a Rerun viewer, and followed while they are still being written."""

import logging
from dataclasses import dataclass

import rerun as rr

from skytwin_replay.summary import worst_first
from skytwin_scene.errors import SkyTwinError
from skytwin_scene.files import fingerprint
from skytwin_viewer.library import Entry, Shelf
from skytwin_viewer.rerun_view.recording import Recording
from skytwin_viewer.rerun_view.saving import ghosts_of, splats_each
from skytwin_viewer.shown import Shown

log = logging.getLogger("skytwin")

HOST = "127.0.0.1"


def start_servers(relay_port: int, web_port: int) -> tuple[rr.RecordingStream, str]:
    """The relay, which lasts as long as the stream, and its address."""
    host = rr.RecordingStream("skytwin", send_properties=False)
    url = host.serve_relay(bind_ip=HOST, grpc_port=relay_port, server_memory_limit="25%")
    rr.serve_web_viewer(bind_ip=HOST, web_port=web_port, open_browser=False)
    return host, url


@dataclass(frozen=True)
class _Sent:
    recording: Recording
    files_key: str
    shown: Shown


class Streamer:
    """It shows the worst episodes, and then every flight that begins later."""

    def __init__(self, url: str, shelf: Shelf, most_episodes: int, most_splats: int) -> None:
        entries = shelf.entries.values()
        ranked = sorted(entries, key=lambda entry: (not entry.is_live(), worst_first(entry.result)))
        self.left_out = {entry.id for entry in ranked[most_episodes:]}
        self._first = [entry.id for entry in ranked[:most_episodes]]
        self._url, self._most_splats = url, splats_each(most_splats, len(self._first))
        self._sent: dict[str, _Sent] = {}

    def send(self, shelf: Shelf) -> None:
        for id in dict.fromkeys([*self._first, *shelf.entries]):
            if id in shelf.entries and id not in self.left_out:
                try:
                    self._send(shelf.entries[id], shelf)
                except (SkyTwinError, OSError) as error:
                    log.warning("Skipped: %s", error)
                    self.left_out.add(id)

    def _send(self, entry: Entry, shelf: Shelf) -> None:
        sent, files_key = self._sent.get(entry.id), fingerprint(entry.source.files)
        if sent and (sent.files_key, sent.shown.entry.result) == (files_key, entry.result):
            return
        shown = Shown.of(entry)
        if sent and (sent.files_key == files_key or _continues(shown, sent.shown)):
            recording, ghosts = sent.recording, []
        else:
            recording = Recording(entry, self._most_splats, listed=len(shelf.entries) > 1)
            ghosts = ghosts_of(entry, shelf)
            recording.stream.connect_grpc(self._url)
        recording.send(shown, ghosts)
        self._sent[entry.id] = _Sent(recording, files_key, shown)

    def close(self) -> None:
        for sent in self._sent.values():
            sent.recording.stream.disconnect()


def _continues(shown: Shown, earlier: Shown) -> bool:
    """Otherwise the file was replaced by another flight's."""
    return not earlier.episode.finished and shown.span_s[1] >= earlier.span_s[1]
