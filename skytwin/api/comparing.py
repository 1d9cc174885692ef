"""Comparing runs from Python."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from skytwin.api.messages import SCORING, in_python_terms
from skytwin.api.results import Results
from skytwin.api.scoring import score
from skytwin_core.utils.errors import SkyTwinError
from skytwin_replay.runs.comparison.compare import Comparison
from skytwin_replay.runs.comparison.run_pairs import matches_of

log = logging.getLogger("skytwin")


@dataclass(frozen=True, kw_only=True)
class RunComparison(Comparison):
    """A later run, or one of its variants, compared with its counterpart in the first run."""

    before: str
    after: str
    """Their names, such as `run/mine`."""
    problem: str | None
    """Why they could not be compared in full, if they could not."""
    remark: str | None
    """Which rules judged both, if they were flown under different ones."""


@in_python_terms(SCORING)
def compare(
    *runs: Results | str | Path,
    pool: bool = False,
    gaps: int = 50,
    scene: str | Path | None = None,
    scenes: str | Path | None = None,
    stages: str | Path | None = None,
    tasks: str | Path | None = None,
    rules: Mapping[str, Any] | None = None,
) -> list[RunComparison]:
    """Compare each later run with the first, task by task, as `skytwin compare` does.

    A run is a path, or what `score` or `evaluate` returned. The other arguments say how to read
    the paths. There is a comparison for each variant of each later run, unless they are pooled.
    The distance between the two flights is measured for the first `gaps` tasks.
    """
    if len(runs) < 2 or not all(isinstance(run, Results | str | Path) for run in runs):
        raise SkyTwinError(
            "Give two or more runs, each a path or all that `score` or `evaluate` returned."
        )
    scored = (
        run
        if isinstance(run, Results)
        else score(run, scene=scene, scenes=scenes, stages=stages, tasks=tasks, rules=rules)
        for run in runs
    )
    pairs = [pair.with_gaps(max(gaps, 0)) for pair in matches_of([e.run for e in scored], pool)]
    problems = list(dict.fromkeys(pair.problem for pair in pairs if pair.problem))
    if not any(pair.comparison.pairs for pair in pairs):
        raise SkyTwinError("\n".join(problems))
    for problem in problems:
        log.warning("%s", problem)
    return [
        RunComparison(
            **vars(pair.comparison),
            before=pair.before.name,
            after=pair.after.name,
            problem=pair.problem,
            remark=pair.remark,
        )
        for pair in pairs
    ]
