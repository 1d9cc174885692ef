"""Exporting an episode as a Rerun recording."""

import re
from collections.abc import Sequence
from pathlib import Path

from skytwin.export import Choices, Exporter
from skytwin_core.files.outputs import Content
from skytwin_replay.runs.run import Run
from skytwin_viewer.app.options import Options
from skytwin_viewer.rerun.saving import write_rrd


def export(runs: Sequence[Run], file: Path, choices: Choices) -> None:
    write_rrd(file, runs[0], Options().splat_budget)


def is_export(content: Content) -> bool:
    """Return whether its application id ends as `Recording` has it, in four hex digits."""
    return bool(re.match(rb"(?s)RRF.{0,300} \[[0-9a-f]{4}\]", content))


EXPORTER = Exporter(what="a Rerun file", write=export, is_export=is_export, holds_one=True)
