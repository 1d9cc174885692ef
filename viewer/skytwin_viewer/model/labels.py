"""The sets of scores that a report shows, and their means as text."""

from collections.abc import Iterable
from dataclasses import dataclass

from skytwin_core.utils.arrays import rounded
from skytwin_replay.analysis.metrics.built_in import OFFICIAL_OF_ROUTES, OFFICIAL_OF_SEARCHES
from skytwin_replay.analysis.metrics.definition import Metric
from skytwin_replay.analysis.metrics.registry import shown_in


@dataclass(frozen=True)
class ScoreSet:
    """Our metrics or the official scores, of routes or of searches."""

    kind: str
    """`route` or `search`."""
    which: str
    """`metrics` or `official`."""
    title: str
    origin: str

    def metrics(self, names: Iterable[str]) -> list[Metric]:
        """Return those of the named scores that a report shows, with success first."""
        if self.which == "metrics":
            return shown_in("summary", names)
        official = OFFICIAL_OF_ROUTES if self.kind == "route" else OFFICIAL_OF_SEARCHES
        present, ordered = set(names), {"success": official["success"]} | official
        return [m for m in ordered.values() if m.name in present and "summary" in m.shown_in]


SCORE_SETS = (
    ScoreSet(
        "route", "metrics", "Routes · SkyTwin", "as the papers define them, with Task done added"
    ),
    ScoreSet("route", "official", "Routes · official", "as HUGE-Bench's scorer gives them"),
    ScoreSet("search", "metrics", "Searches · SkyTwin", "pooled over episodes"),
    ScoreSet("search", "official", "Searches · official", "as the evaluator reported"),
)


def mean_text(metric: Metric, value: float | None) -> str:
    """Return a mean of a metric as text, with its unit."""
    if value is None:
        return "unknown"
    if metric.is_rate:
        return percent(value)
    if not metric.unit:
        return f"{value:.2f}"
    return f"{value:.{2 if 0 < abs(value) < 1 else 1}f} {metric.unit}"


def change_text(metric: Metric, change: float) -> str:
    """Return a change of a metric's mean as text, with its sign and unit."""
    if metric.is_rate:
        value, digits, unit = 100 * change, 1, "pts"
    else:
        value, digits, unit = change, 2 if metric.unit else 3, metric.unit
    number = f"{rounded(value, digits):+.{digits}f}".replace("-", "−")
    return f"{number} {unit}".strip()


def percent(share: float) -> str:
    """Return a share as a percentage. Only all is shown as 100 %, and only none as 0 %."""
    if 0 < share < 0.001 or 0.999 < share < 1:
        return "<0.1%" if share < 0.5 else ">99.9%"
    return f"{share:.1%}" if 0 < share < 0.01 or 0.99 < share < 1 else f"{share:.0%}"
