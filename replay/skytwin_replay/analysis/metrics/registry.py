"""Finding a metric's declaration, whether it is SkyTwin's own or a plugin's."""

import re
from collections.abc import Iterable

from skytwin_core.utils.registry import Registry
from skytwin_replay.analysis.metrics import Scores
from skytwin_replay.analysis.metrics.built_in import (
    OFFICIAL_OF_ROUTES,
    OFFICIAL_OF_SEARCHES,
    SUCCESS,
    built_in_metrics,
    not_computed,
    tcr_within,
)
from skytwin_replay.analysis.metrics.definition import Metric, Scope, ScoredFlight, View
from skytwin_replay.episode.scoring_config import USUAL, ScoringConfig

_OURS = {metric.name: metric for metric in (SUCCESS, *built_in_metrics(USUAL.tcr_thresholds_m))}
_BUILT_IN = _OURS | {m.name: m for m in OFFICIAL_OF_ROUTES.values() if m.name not in _OURS}
_OFFICIAL = {
    f"official.{metric.name}": metric
    for metric in (*OFFICIAL_OF_SEARCHES.values(), *OFFICIAL_OF_ROUTES.values())
}
ANY_TCR = re.compile(r"tcr@(\d+(\.\d+)?(e[+-]\d+)?)")
"""The names of the TCRs, whose distances the scoring rules choose."""


def _check(name: str, metric: Metric) -> None:
    if metric.name != name:
        raise TypeError(f"its entry point must have its name, `{metric.name}`")
    if not re.fullmatch(r"[a-z][a-z0-9_]*", name):
        raise TypeError("its name must be like `top_speed_m_s`")


METRICS = Registry("metrics", "metric", Metric, _BUILT_IN, _check)


def plugin_metrics() -> list[Metric]:
    """Return the metrics of the installed plugins that work."""
    found = []
    for name in filter(METRICS.plugin_of, METRICS.names()):
        with METRICS.tolerating(name):
            found.append(METRICS[name])
    return found


def metric_named(name: str) -> Metric:
    """Return the declaration of a score by its key in a result, or its name in a gate.

    A stored result may hold the metric of a plugin that is gone. Only its name is known then.
    """
    if metric := _BUILT_IN.get(name) or _OFFICIAL.get(name):
        return metric
    if tcr := ANY_TCR.fullmatch(name):
        return tcr_within(float(tcr[1]))
    if installed := [metric for metric in plugin_metrics() if metric.name == name]:
        return installed[0]
    return Metric(name, name, "From a plugin that is not installed", not_computed, better=None)


def shown_in(view: View, names: Iterable[str]) -> list[Metric]:
    """Return the declarations of the named scores that a view shows, each once."""
    return [m for m in map(metric_named, dict.fromkeys(names)) if view in m.shown_in]


def all_scores(rules: ScoringConfig) -> dict[str, Metric]:
    """Return every score by the name that a gate and the index give it, such as `official.sr`."""
    ours = [SUCCESS, *built_in_metrics(rules.tcr_thresholds_m), *plugin_metrics()]
    return {m.name: m for m in sorted(ours, key=lambda m: m.applies_to)} | _OFFICIAL


def compute_built_in(flight: ScoredFlight, scope: Scope) -> Scores:
    """Return the value of each of SkyTwin's own metrics that applies to the flight."""
    metrics = built_in_metrics(flight.rules.tcr_thresholds_m)
    return {m.name: m.compute(flight) for m in metrics if m.applies_to in (scope, "flights")}


def unknown_scores(scope: Scope, rules: ScoringConfig) -> Scores:
    """Return None for each of SkyTwin's own metrics of a flight that cannot be scored."""
    metrics = built_in_metrics(rules.tcr_thresholds_m)
    return {m.name: None for each in (scope, "flights") for m in metrics if m.applies_to == each}
