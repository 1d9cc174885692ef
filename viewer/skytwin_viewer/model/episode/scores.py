"""One episode's metrics and official scores, side by side and never mixed."""

from dataclasses import dataclass

from skytwin_replay.analysis.metrics.built_in import OFFICIAL_OF_ROUTES, OFFICIAL_OF_SEARCHES
from skytwin_replay.analysis.metrics.definition import Metric
from skytwin_replay.analysis.metrics.registry import shown_in
from skytwin_replay.analysis.result import Result

_UNKNOWN = {"collision": "not checked", "task_done": "unknown"}


@dataclass(frozen=True)
class ScoreRow:
    label: str
    hint: str
    ours: str
    official: str | None


def score_table(result: Result) -> list[ScoreRow]:
    """Return a row for each of a result's main scores."""
    counterparts = OFFICIAL_OF_SEARCHES if result.is_search else OFFICIAL_OF_ROUTES
    rows, scores = [], result.scores
    for metric in shown_in("summary", scores):
        hint, official = f"{metric.meaning}.", None
        if result.official and (theirs := counterparts.get(metric.name)):
            official = _text(metric, result.official.get(theirs.name))
            if theirs.meaning != metric.meaning:
                hint = f"Ours: {hint} Official: {theirs.meaning}."
        rows.append(ScoreRow(metric.heading, hint, _text(metric, scores[metric.name]), official))
    return rows


def _text(metric: Metric, value: float | None) -> str:
    if value is None:
        return _UNKNOWN.get(metric.name, "–")
    if metric.is_rate:
        return "yes" if value else "no"
    return f"{value:.2f}"
