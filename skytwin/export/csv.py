"""A track as CSV."""

from collections.abc import Sequence
from pathlib import Path

from skytwin.export import Choices, Exporter
from skytwin.export.csv_writer import is_our_header, write_csv
from skytwin_core.files.outputs import Content
from skytwin_replay.runs.run import Run


def export(runs: Sequence[Run], file: Path, choices: Choices) -> None:
    write_csv(file, runs[0].replay(0), runs[0].rules_of(0))


def is_export(content: Content) -> bool:
    return is_our_header(content.readline())


EXPORTER = Exporter(what="a CSV track", write=export, is_export=is_export, holds_one=True)
