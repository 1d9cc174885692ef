"""Exporting an episode from any source as an episode file."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from skytwin.export import Choices, Exporter
from skytwin_core.files.outputs import Content
from skytwin_replay.episode.mcap.export import LIBRARY, write_episode
from skytwin_replay.runs.run import Run

_HEADER_BYTES = 64


def export(runs: Sequence[Run], file: Path, choices: Choices) -> None:
    """Write the episode. The file remembers its scene, so it needs no --scene later."""
    replay = runs[0].replay(0)
    source = replay.scene.source if replay.scene else replay.episode.scene_source
    write_episode(file, replace(replay.episode, scene_source=source))


def is_export(content: Content) -> bool:
    """Return whether the header names the exporter. A recorded flight's never does."""
    return content[:5] == b"\x89MCAP" and LIBRARY.encode() in content[:_HEADER_BYTES]


EXPORTER = Exporter(what="an exported episode", write=export, is_export=is_export, holds_one=True)
