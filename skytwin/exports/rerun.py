"""A Rerun recording."""

from collections.abc import Sequence
from pathlib import Path

from skytwin.exports import Choices
from skytwin_replay.run import Run
from skytwin_viewer.options import Options
from skytwin_viewer.rerun_view.saving import write_rrd


def export(runs: Sequence[Run], file: Path, choices: Choices) -> None:
    write_rrd(file, runs[0], Options().splat_budget)
