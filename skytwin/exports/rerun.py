"""A Rerun recording."""

import re
from collections.abc import Sequence
from pathlib import Path

from skytwin.exports import Choices
from skytwin_replay.run import Run
from skytwin_scene.outputs import Content
from skytwin_viewer.options import Options
from skytwin_viewer.rerun_view.saving import write_rrd


def export(runs: Sequence[Run], file: Path, choices: Choices) -> None:
    write_rrd(file, runs[0], Options().splat_budget)


def is_export(content: Content) -> bool:
    """Return whether its application id ends as `Recording` has it, in four hex digits."""
    return bool(re.match(rb"(?s)RRF.{0,300} \[[0-9a-f]{4}\]", content))
