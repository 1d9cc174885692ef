"""Several episodes as an .rrd file."""

import shutil
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import IO

import rerun as rr

from skytwin_replay.run import Run
from skytwin_replay.summary import worst_first
from skytwin_scene.errors import SkyTwinError
from skytwin_scene.progress import progress
from skytwin_viewer.library import Entry, Shelf
from skytwin_viewer.rerun_view import RERUN
from skytwin_viewer.rerun_view.recording import Recording
from skytwin_viewer.shown import Shown

_LEAST_SPLATS = 200_000
_MOST_GHOSTS = 4


def splats_each(most_splats: int, episodes: int) -> int:
    """Every recording holds its own copy of the scene, so they share the budget."""
    return max(most_splats // max(episodes, 1), min(most_splats, _LEAST_SPLATS))


def ghosts_of(entry: Entry, shelf: Shelf) -> list[Shown]:
    return [Shown.of(other) for other in shelf.others(entry)[:_MOST_GHOSTS]]


def write_rrd(path: Path, runs: Sequence[Run], most_splats: int) -> None:
    """Python does the writing, because Rerun's own file sink only logs a full disk."""
    shelf = Shelf(tuple(runs))
    entries = sorted(shelf.entries.values(), key=lambda entry: worst_first(entry.result))
    most_splats = splats_each(most_splats, len(entries))
    if len(entries) == 1:
        path.write_bytes(_encoded(entries[0], shelf, most_splats))
        return
    with tempfile.TemporaryFile() as parts, path.open("wb") as file:
        with progress(f"Recording {len(entries)} episodes", len(entries)) as advance:
            for entry in entries:
                parts.write(_encoded(entry, shelf, most_splats))
                advance(1)
        parts.seek(0)
        _merge(parts, file)


def _encoded(entry: Entry, shelf: Shelf, most_splats: int) -> bytes:
    recording = Recording(entry, most_splats, listed=len(shelf.entries) > 1)
    sink = rr.binary_stream(recording.stream)
    try:
        recording.send(Shown.of(entry), ghosts_of(entry, shelf))
        return sink.read() or b""
    finally:
        recording.stream.disconnect()


def _merge(parts: IO[bytes], file: IO[bytes]) -> None:
    """Recordings that lie end to end need one index."""
    command, pipe = [*RERUN, "rrd", "merge"], subprocess.PIPE
    with (
        tempfile.TemporaryFile() as said,
        subprocess.Popen(command, stdin=parts, stdout=pipe, stderr=said) as process,
    ):
        assert process.stdout is not None
        shutil.copyfileobj(process.stdout, file)
        if process.wait():
            said.seek(0)
            last = said.read().decode(errors="replace").strip().rpartition("\n")[2]
            raise SkyTwinError(f"Rerun could not join the recordings: {last} Export fewer at once.")
