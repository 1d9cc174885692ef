"""The table of episodes: its rows, and the columns that say something about them."""

from dataclasses import dataclass

from skytwin_viewer.model.catalog import Entry
from skytwin_viewer.report.contents import FACETS, Contents, gravity

_METRICS = {"avg_tcr": "Avg. TCR", "ntp": "Progress", "dts_m": "To goal, m", "spl": "SPL"}


@dataclass(frozen=True)
class Table:
    rows: list[Entry]
    facets: list[str]
    metrics: dict[str, str]
    """Headings by key."""
    has_task_done: bool


def table_of(contents: Contents) -> Table:
    rows = sorted(contents.listed, key=lambda entry: gravity(entry.result))
    results = [entry.result for entry in rows]
    values = {facet: {getattr(r, facet) for r in results} - {None, ""} for facet in FACETS}
    # The task is worth knowing even where all have the same.
    facets = [facet for facet in FACETS if len(values[facet]) > (facet != "task")]
    scored = {key for result in results for key in result.metrics}
    metrics = {key: label for key, label in _METRICS.items() if key in scored}
    return Table(rows, facets, metrics, has_task_done="task_done" in scored)
