"""Reading and scoring episodes from Python."""

import logging
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from skytwin.api.loading import load_options
from skytwin.api.messages import READING, SCORING, in_python_terms
from skytwin.api.results import Results
from skytwin_core.files.access import expanded
from skytwin_core.utils.errors import SkyTwinError
from skytwin_core.utils.validation import validated
from skytwin_replay.episode.episode import Episode
from skytwin_replay.episode.scoring_config import ScoringConfig
from skytwin_replay.runs.addresses import source_at
from skytwin_replay.runs.run import load_run

log = logging.getLogger("skytwin")


@in_python_terms(SCORING)
def score(
    *paths: str | Path,
    scene: str | Path | None = None,
    scenes: str | Path | None = None,
    stages: str | Path | None = None,
    tasks: str | Path | None = None,
    rules: Mapping[str, Any] | None = None,
    origin: Sequence[float] | None = None,
    heading: float | None = None,
    heights_from: str | float | None = None,
    reference: str | Path | None = None,
    msgs: str | Path | None = None,
) -> Results:
    """Score and diagnose every episode beneath the paths, as `skytwin score` does.

    Without `rules`, a suite's episodes are judged by the suite's own.
    An episode that cannot be read is skipped with a logged warning. If none can, that is an error.
    """
    options = load_options(
        scene=scene,
        scenes=scenes,
        stages=stages,
        tasks=tasks,
        rules=None if rules is None else validated(ScoringConfig, dict(rules), "rules"),
        origin=origin,
        heading=heading,
        heights_from=heights_from,
        reference=reference,
        msgs=msgs,
    )
    run = load_run([expanded(path) for path in paths], options)
    if not run.results:
        raise SkyTwinError(run.skipped[0].reason if run.skipped else "Give at least one path.")
    for skipped in run.skipped:
        log.warning("Skipped: %s", skipped.reason)
    return Results(run)


@in_python_terms(READING)
def read_episode(
    path: str | Path,
    *,
    stages: str | Path | None = None,
    tasks: str | Path | None = None,
    msgs: str | Path | None = None,
) -> Episode:
    """Read one episode, in any format that SkyTwin knows. `PATH#NAME` picks one of several."""
    _, source = source_at(str(path), load_options(stages=stages, tasks=tasks, msgs=msgs))
    return source.read()
