"""An episode file, from any source."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from skytwin.exports import Choices
from skytwin_replay.recording.rewriting import write_episode
from skytwin_replay.run import Run


def export(runs: Sequence[Run], file: Path, choices: Choices) -> None:
    """The file remembers the scene that was given, so it needs no --scene later."""
    replay = runs[0].replay(0)
    source = replay.scene.source if replay.scene else replay.episode.scene_source
    write_episode(file, replace(replay.episode, scene_source=source))
