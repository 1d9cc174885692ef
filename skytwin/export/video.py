"""Exporting a film, and choosing the episodes to show in it."""

import logging
from collections.abc import Sequence
from pathlib import Path

from skytwin.export import Choices, Exporter
from skytwin_core.files.outputs import Content
from skytwin_core.utils.errors import SkyTwinError
from skytwin_replay.runs.run import Run
from skytwin_replay.runs.summary import worst_first
from skytwin_viewer.model.catalog import CatalogSnapshot
from skytwin_viewer.model.entries import Entry
from skytwin_viewer.model.episode.view import EpisodeView
from skytwin_viewer.video import Film
from skytwin_viewer.video.encoder import COMMENT
from skytwin_viewer.video.quality import DRAFT, FULL

log = logging.getLogger("skytwin")


def export(runs: Sequence[Run], file: Path, choices: Choices) -> None:
    flights = [EpisodeView.of(entry) for entry in chosen(runs)]
    Film(flights, choices.camera, DRAFT if choices.draft else FULL).write(file)


def chosen(runs: Sequence[Run]) -> list[Entry]:
    """Return the episodes to film: a run's worst or, of two runs, the worst task that both flew."""
    if len(runs) > 2:
        raise SkyTwinError(
            f"A film shows one flight, or two side by side, but {len(runs)} paths were given. "
            "Give one or two; a folder stands for its worst episode."
        )
    ranked = [_ranked(run) for run in runs]
    entries = [each[0] for each in ranked]
    if len(runs) == 2:
        entries = _worst_pair(*ranked) or entries
        if entries[0].result.key != entries[1].result.key:
            log.warning("The two runs have no task in common, so the film shows different tasks.")
    for entry, others in zip(entries, ranked, strict=True):
        if len(others) > 1:
            which = "the worst" if entry is others[0] else "to match the other run, one"
            name, run = entry.result.name, entry.run.name
            log.info("Filming %s, %s of the %d episodes in %s.", name, which, len(others), run)
    return entries


def _ranked(run: Run) -> list[Entry]:
    """Return the episodes that have a path, worst first."""
    entries = [
        e for e in CatalogSnapshot((run,)).entries.values() if e.result.duration_s is not None
    ]
    if not entries:
        raise SkyTwinError(
            f"{run.paths[0]}: it has no scored path, which is what a film shows. "
            "A report (--to FILE.html) shows what is known."
        )
    return sorted(entries, key=lambda entry: worst_first(entry.result))


def _worst_pair(left: list[Entry], right: list[Entry]) -> list[Entry] | None:
    ours, theirs = ({e.result.key: e for e in reversed(side)} for side in (left, right))
    for entry in sorted(left + right, key=lambda entry: worst_first(entry.result)):
        if (key := entry.result.key) in ours and key in theirs:
            return [ours[key], theirs[key]]
    return None


def is_export(content: Content) -> bool:
    return content[4:8] == b"ftyp" and content.find(COMMENT.encode()) >= 0


EXPORTER = Exporter(what="a film", write=export, is_export=is_export)
