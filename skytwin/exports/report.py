"""`export --to x.html`."""

from collections.abc import Sequence
from pathlib import Path

from skytwin.exports import Choices
from skytwin_replay.run import Run
from skytwin_viewer.report import report


def export(runs: Sequence[Run], file: Path, choices: Choices) -> None:
    # A file's name may hold bytes that are not text.
    file.write_text(report(runs), encoding="utf-8", errors="replace")
