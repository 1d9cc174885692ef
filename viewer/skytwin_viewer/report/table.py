"""The table of episodes: its rows, and the columns that say something about them."""

from dataclasses import dataclass

from skytwin_replay.analysis.metrics.built_in import TASK_DONE
from skytwin_replay.analysis.metrics.registry import shown_in
from skytwin_viewer.model.catalog import Entry
from skytwin_viewer.report.contents import FACETS, Contents, severity


@dataclass(frozen=True)
class Table:
    rows: list[Entry]
    facets: list[str]
    metrics: dict[str, str]
    """Headings by key."""
    has_task_done: bool


def table_of(contents: Contents) -> Table:
    rows = sorted(contents.listed, key=lambda entry: severity(entry.result))
    results = [entry.result for entry in rows]
    values = {facet: {getattr(r, facet) for r in results} - {None, ""} for facet in FACETS}
    # The task is worth knowing even where all have the same.
    facets = [facet for facet in FACETS if len(values[facet]) > (facet != "task")]
    listed = shown_in("list", (name for result in results for name in result.metrics))
    listed.sort(key=lambda metric: ("routes", "searches", "flights").index(metric.applies_to))
    metrics = {metric.name: metric.heading for metric in listed if metric is not TASK_DONE}
    return Table(rows, facets, metrics, has_task_done=TASK_DONE in listed)
