"""Adds the metrics and diagnosis rules of installed plugins to an episode's analysis.

They run last, so they cannot change a score of SkyTwin's own. One that fails leaves a note.
"""

import math
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, redirect_stdout
from dataclasses import replace
from numbers import Real
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from skytwin_core.utils.errors import SkyTwinError
from skytwin_core.utils.registry import PluginError, Registry, installed_entries
from skytwin_replay.analysis.analyse import Analysis
from skytwin_replay.analysis.diagnosis.plugin_rules import DIAGNOSIS_RULES, apply_rule
from skytwin_replay.analysis.metrics.definition import Metric, ScoredFlight, scope_of
from skytwin_replay.analysis.metrics.registry import METRICS, plugin_metrics
from skytwin_replay.episode.episode import Episode

_first_failures: WeakKeyDictionary[object, str] = WeakKeyDictionary()
"""Every flight that a plugin fails on gets the same note, so that it is printed only once."""


def with_plugins(analysis: Analysis, episode: Episode) -> Analysis:
    """Return the analysis with what plugins add. They are not called for a flight with no path."""
    if not installed_entries():
        return analysis
    metrics = [m for m in plugin_metrics() if m.applies_to in (scope_of(episode.task), "flights")]
    scores = analysis.metrics | dict.fromkeys(metric.name for metric in metrics)
    if analysis.flight is None or episode.flown is None:
        return replace(analysis, metrics=scores)
    flight = replace(analysis.flight, episode=episode, success=analysis.success)
    diagnosis, notes = analysis.diagnosis, list(analysis.notes)
    for metric in metrics:
        with _noting_failure(METRICS, metric.name, notes):
            scores[metric.name] = _value_of(metric, flight)
    for name, rule in DIAGNOSIS_RULES.available().items():
        with _noting_failure(DIAGNOSIS_RULES, name, notes):
            diagnosis = diagnosis and apply_rule(rule, flight, diagnosis, analysis.progress)
    return replace(analysis, metrics=scores, diagnosis=diagnosis, notes=tuple(notes))


def failure_notes(notes: Iterable[str]) -> list[str]:
    """Return those of a result's notes that say that a plugin failed."""
    return [note for note in notes if note.startswith("The plugin ")]


def _value_of(metric: Metric, flight: ScoredFlight) -> bool | float | None:
    """Compute a plugin's metric. Raise ValueError if the value does not fit its declaration."""
    if metric.needs_mesh and flight.mesh is None:
        return None
    value: object = metric.compute(flight)
    if value is None:
        return None
    if not isinstance(value, Real | np.bool_) or not math.isfinite(value):
        raise ValueError(f"it returned {value!r:.60}, which is not a finite number or None")
    number, (least, most) = float(value), metric.limits
    if metric.is_rate and number not in (0, 1):
        raise ValueError(f"it returned {number:g}, but a rate is True or False for one flight")
    if not least <= number <= most:
        raise ValueError(f"it returned {number:g}, outside its limits of {least:g} to {most:g}")
    return bool(number) if metric.is_rate else number


@contextmanager
def _noting_failure(registry: Registry[Any], name: str, notes: list[str]) -> Iterator[None]:
    """Leave the block if a plugin fails in it, and add a note that names the plugin."""
    try:
        with registry.blaming(name), redirect_stdout(sys.stderr):  # Stdout may be carrying JSON.
            try:
                yield
            except SkyTwinError as error:  # It would be taken for a fault of the episode's file.
                raise RuntimeError(error) from error
    except PluginError as error:
        notes.append(_first_failures.setdefault(registry[name], str(error)))
