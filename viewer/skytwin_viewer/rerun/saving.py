"""An episode as an .rrd file. Rerun opens a file with one layout, so it holds one episode."""

from pathlib import Path

import rerun as rr

from skytwin_replay.runs.run import Run
from skytwin_viewer.model.catalog import CatalogSnapshot
from skytwin_viewer.model.episode.view import EpisodeView
from skytwin_viewer.rerun.recording import Recording


def write_rrd(path: Path, run: Run, most_splats: int) -> None:
    (entry,) = CatalogSnapshot((run,)).entries.values()
    recording = Recording(entry, most_splats, listed=False)
    # Python does the writing, so that a full disk is an ordinary error.
    sink = rr.binary_stream(recording.stream)
    try:
        recording.send(EpisodeView.of(entry))
        path.write_bytes(sink.read() or b"")
    finally:
        recording.stream.disconnect()
