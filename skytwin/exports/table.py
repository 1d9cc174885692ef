"""A track as CSV."""

from collections.abc import Sequence
from pathlib import Path

from skytwin.exports import Choices
from skytwin_replay.csv_writer import is_our_header, write_csv
from skytwin_replay.run import Run
from skytwin_scene.outputs import Content


def export(runs: Sequence[Run], file: Path, choices: Choices) -> None:
    write_csv(file, runs[0].replay(0), runs[0].rules_of(0))


def is_export(content: Content) -> bool:
    return is_our_header(content.readline())
