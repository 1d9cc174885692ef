"""The table of episodes: its rows, and the columns that say something about them."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from skytwin_replay.analysis.metrics.built_in import TASK_DONE
from skytwin_replay.analysis.metrics.registry import shown_in
from skytwin_replay.analysis.result import Result
from skytwin_viewer.model.entries import Entry
from skytwin_viewer.report.contents import FACETS, Contents, severity

_MOST_SUMMARY_CHARACTERS, _MOST_DETAIL_CHARACTERS = 240, 80


@dataclass(frozen=True)
class Table:
    rows: list[Entry]
    facets: list[str]
    metrics: dict[str, str]
    """Headings by key."""
    has_task_done: bool
    details: dict[Entry, str]
    """What tells each row from the others, for a screen with no room for those columns."""

    @staticmethod
    def words_of(result: Result) -> str:
        """Return what a search finds a row by, beside its cells and its instruction."""
        if (diagnosis := result.diagnosis) is None:
            return ""
        cause = "" if diagnosis.cause == "none" else diagnosis.cause
        words = cause, diagnosis.layer, result.target, diagnosis.summary[:_MOST_SUMMARY_CHARACTERS]
        return " ".join(filter(None, words))


def table_of(contents: Contents) -> Table:
    rows = sorted(contents.listed, key=lambda entry: severity(entry.result))
    results = [entry.result for entry in rows]
    values = {facet: {getattr(r, facet) for r in results} - {None, ""} for facet in FACETS}
    # The task is worth knowing even where all have the same.
    facets = [facet for facet in FACETS if len(values[facet]) > (facet != "task")]
    listed = shown_in("list", (name for result in results for name in result.metrics))
    listed.sort(key=lambda metric: ("routes", "searches", "flights").index(metric.applies_to))
    metrics = {metric.name: metric.heading for metric in listed if metric is not TASK_DONE}
    differing = [facet for facet in FACETS if len(values[facet]) > 1]
    details = _details(rows, differing, is_of_several=len(contents.groups) > 1)
    return Table(rows, facets, metrics, TASK_DONE in listed, details)


def _details(rows: Sequence[Entry], facets: Sequence[str], is_of_several: bool) -> dict[Entry, str]:
    """Return each row's run and facets, with its target or instruction where those repeat."""
    parts = {
        row: (row.run_name * is_of_several, *(getattr(row.result, facet) for facet in facets))
        for row in rows
    }
    alike = Counter((row.result.name, parts[row]) for row in rows)

    def detail(row: Entry) -> str:
        result = row.result
        about = result.instruction if alike[result.name, parts[row]] > 1 else result.target
        return " · ".join(filter(None, [*parts[row], (about or "")[:_MOST_DETAIL_CHARACTERS]]))

    return {row: detail(row) for row in rows}
