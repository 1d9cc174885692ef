"""Joining a summary with the console log of the same run, so that a flight is one episode."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from difflib import SequenceMatcher
from pathlib import Path

from skytwin_replay.readers.aerialdojo.outputs import Attempt, EvaluatorRun, read_output
from skytwin_replay.readers.base import Skipped


def find_evaluations(outputs: Sequence[Path]) -> Iterator[EvaluatorRun | Skipped]:
    """Yield the runs in the given files, each summary joined with its console log.

    The other half is looked for among the files, and in their folders.
    """
    found = [item for path in outputs for item in read_output(path)]
    yield from (item for item in found if isinstance(item, Skipped))
    named = [item for item in found if isinstance(item, EvaluatorRun)]
    partners = _partners(named + list(_beside(outputs)))
    given = set(named)
    for evaluation in named:
        partner = partners.get(evaluation)
        if partner is None:
            yield evaluation
        elif evaluation.log is None:
            yield _joined(evaluation, partner)
        elif partner not in given:
            yield _joined(partner, evaluation)


def _beside(outputs: Sequence[Path]) -> Iterator[EvaluatorRun]:
    given = set(outputs)
    for folder in dict.fromkeys(path.parent for path in outputs):
        with suppress(OSError):
            for path in sorted(folder.iterdir()):
                if path not in given and not path.name.startswith("."):
                    yield from (
                        item for item in read_output(path) if isinstance(item, EvaluatorRun)
                    )


def _partners(evaluations: Sequence[EvaluatorRun]) -> dict[EvaluatorRun, EvaluatorRun]:
    """Map each summary to its log, and each log to its summary.

    If two runs had the same outcomes, the one with the more similar name is taken.
    """
    summaries = [item for item in evaluations if item.log is None]
    logs = [item for item in evaluations if item.log is not None and item.outcomes]
    pairs = [
        (summary, log)
        for summary in summaries
        for log in logs
        if log.outcomes <= summary.outcomes or summary.outcomes <= log.outcomes
    ]
    partners: dict[EvaluatorRun, EvaluatorRun] = {}
    for summary, log in sorted(pairs, key=lambda pair: _distance(*pair)):
        if summary not in partners and log not in partners:
            partners |= {summary: log, log: summary}
    return partners


def _distance(summary: EvaluatorRun, log: EvaluatorRun) -> tuple[int, bool, float, Path, Path]:
    unshared, apart = len(summary.outcomes ^ log.outcomes), summary.path.parent != log.path.parent
    likeness = SequenceMatcher(None, str(summary.path), str(log.path), autojunk=False).ratio()
    return unshared, apart, -likeness, summary.path, log.path


def _joined(summary: EvaluatorRun, log: EvaluatorRun) -> EvaluatorRun:
    attempts = {attempt.index: attempt for attempt in log.attempts}
    for attempt in summary.attempts:
        logged = attempts[attempt.index].logged if attempt.index in attempts else []
        attempts[attempt.index] = Attempt(attempt.index, attempt.line, logged)
    return replace(summary, attempts=tuple(attempts[i] for i in sorted(attempts)), log=log.path)
