"""An episode file, from any source."""

from collections.abc import Sequence
from pathlib import Path

from skytwin.exports import Choices
from skytwin_replay.recording.rewriting import write_episode
from skytwin_replay.run import Run


def export(runs: Sequence[Run], file: Path, choices: Choices) -> None:
    write_episode(file, runs[0].sources[0].read())
