"""Exporting runs as an HTML report."""

import re
from collections.abc import Sequence
from pathlib import Path

from skytwin.export import Choices, Exporter
from skytwin_core.files.outputs import Content
from skytwin_replay.runs.run import Run
from skytwin_viewer.report import report

_START = re.compile(rb"\s*<!doctype html>[^\0]{0,999}<title>[^<]* SkyTwin report</title>")


def export(runs: Sequence[Run], file: Path, choices: Choices) -> None:
    # A file's name may hold bytes that are not text.
    file.write_text(report(runs), encoding="utf-8", errors="replace")


def is_export(content: Content) -> bool:
    return bool(_START.match(content))


EXPORTER = Exporter(what="a report", write=export, is_export=is_export)
