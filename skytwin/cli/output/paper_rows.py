"""The rows of HUGE-Bench's and AerialDojo's results tables, from results alone."""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence

import numpy as np

from skytwin.cli.output.console import NOT_KNOWN
from skytwin_core.utils.arrays import Floats
from skytwin_core.utils.columns import Labels
from skytwin_replay.analysis.metrics.registry import metric_named
from skytwin_replay.analysis.result import Result
from skytwin_replay.episode.conventions.aerialdojo import BUDGETS, family_of
from skytwin_replay.runs.statistics import Range, mean_of, weighted_mean_of

Rows = Iterator[tuple[tuple[str, str], list[str]]]
"""Each row's section and label, and then its cells."""

ROUTE_COLUMNS = {
    "Avg. TCR ↑": "avg_tcr",
    "nDTW ↑": "ndtw",
    "NSP ↑": "nsp",
    "CR ↓": "cr",
    "CSPL ↑": "cspl",
}
SEARCH_COLUMNS = {
    "SR 3m": ("success", 3.0),
    "OSR 3m": ("oracle_success", 3.0),
    "SPL 3m": ("spl", 3.0),
    "DTS m": ("dts_m", 3.0),
    "CR": ("collision", 3.0),
    "SR 5m": ("success", 5.0),
    "OSR 5m": ("oracle_success", 5.0),
}
TASK_NAMES: dict[str | None, str] = {
    "landing": "Landing",
    "orbit-h": "Orbit-H",
    "orbit-r": "Orbit-R",
    "inspection-b": "Inspection-B",
    "inspection-r": "Inspection-R",
    "mapping": "Mapping",
    "traversal": "Traversal",
    "spiral-down": "Spiral Down",
}
SETTINGS = {"B": "Base", "S": "Standard", "L": "Long-Horizon", None: "Any length"}

_GOAL_NAMES: dict[str | None, str] = {"semantic-goal": "semantic", "image-goal": "image"}
_LETTERS: dict[int | None, str] = {steps: name[0].upper() for name, steps in BUDGETS.items()}
_PARTITION = re.compile(r"aerialdojo/[^/]+/[^/]+_([BSL])_(?:Train|Test)/")


def route_rows(results: Sequence[Result], intervals: bool = False) -> Rows:
    """Yield HUGE-Bench's rows. As in its scorer, each column is the mean of its known values."""

    def cells(group: Sequence[Result]) -> list[str]:
        scored = [result for result in group if result.official]
        texts = [_share(len(scored), len(group))]
        for name in ROUTE_COLUMNS.values():
            values = np.array([(result.official or {}).get(name) for result in scored], float)
            weights = np.ones(len(values))
            interval = _interval(name, values, weights, scored) if intervals else None
            texts.append(_mean(values, weights, digits=3) + _bracketed(interval, digits=3))
        return texts

    yield ("all", "Overall"), cells(results)
    for split, group in _breakdown(results, lambda result: result.split, {}):
        yield ("split", split.capitalize()), cells(group)
    for task, group in _breakdown(results, lambda result: result.task, TASK_NAMES):
        yield ("task", task), cells(group)


def search_rows(results: Sequence[Result], scored_at_m: float, intervals: bool = False) -> Rows:
    """Yield AerialDojo's rows. `scored_at_m` is the radius that the results were scored at."""

    def cells(group: Sequence[Result], weights: Floats | None = None) -> list[str]:
        weights = _paper_weights(group) if weights is None else weights
        texts = [f"{len(group):,}"]
        for name, radius_m in SEARCH_COLUMNS.values():
            values = np.array([_score(r, name, radius_m, scored_at_m) for r in group], float)
            has_mean = not (metric_named(name).is_outcome and np.isnan(values).any())
            interval = _interval(name, values, weights, group) if intervals and has_mean else None
            scale = 100 if metric_named(name).is_share else 1
            texts.append(_search_cell(name, values, weights) + _bracketed(interval, 1, scale))
        return texts

    letters = [_setting_letter(result) for result in results]
    for letter, setting in SETTINGS.items():
        own = [result for result, its in zip(results, letters, strict=True) if its == letter]
        if not own:
            continue
        yield (setting, setting), cells(own)
        for label, names in ((lambda r: r.task, _GOAL_NAMES), (lambda r: r.split, {})):
            for name, group in _breakdown(own, label, names):
                yield (setting, f"· {name}"), cells(group)
        if len({result.scene for result in own}) > 1:
            yield (setting, "· pooled"), cells(own, np.ones(len(own)))


def _breakdown(
    results: Sequence[Result],
    label: Callable[[Result], str | None],
    names: Mapping[str | None, str],
) -> list[tuple[str, list[Result]]]:
    """Group the results by label, in the order of `names`. Return nothing for a single group."""
    groups: dict[str | None, list[Result]] = {}
    for result in results:
        groups.setdefault(label(result), []).append(result)
    order = [*(key for key in names if key in groups), *sorted(groups.keys() - names, key=str)]
    named = [(names.get(key, key or "not known"), groups[key]) for key in order]
    return named if len(named) > 1 else []


def _setting_letter(result: Result) -> str | None:
    match = _PARTITION.match(result.key)
    return match[1] if match else _LETTERS.get(result.step_budget)


def _paper_weights(results: Sequence[Result]) -> Floats:
    """Return weights under which maps count equally in their family, and families equally.

    Scenes that are not AerialDojo's form one family.
    """
    episodes = Counter(result.scene for result in results)
    maps = Counter(map(family_of, episodes))
    weights = {scene: 1 / (n * maps[family_of(scene)]) for scene, n in episodes.items()}
    return np.array([weights[result.scene] for result in results])


def _score(result: Result, name: str, radius_m: float, scored_at_m: float) -> float | None:
    """Return a search's score at `radius_m`, or None if its result does not settle that."""
    metrics = result.metrics
    if not metric_named(name).is_outcome:
        return metrics.get(name)
    final_m, collision = metrics.get("dts_m"), metrics.get("collision")
    if collision or not result.started:
        return 0
    if final_m is None:
        return None
    if name == "oracle_success":
        known = metrics.get(name)
        # A yes holds for any larger radius, and a no for any smaller one.
        if known is not None and (radius_m >= scored_at_m if known else radius_m <= scored_at_m):
            return known
        if result.nearest_m is not None and collision is False:
            return result.nearest_m <= radius_m
        return 1 if final_m <= radius_m and collision is False else None
    if final_m > radius_m or result.ending not in (None, "stop"):
        return 0
    if name == "spl":
        return metrics.get(name) if result.success else None
    return None if collision is None else 1


def _search_cell(name: str, values: Floats, weights: Floats) -> str:
    """Return a mean as text, or bounds if some outcomes are unknown.

    Outcomes are mostly unknown where a flight went well, so a mean of the rest would be biased.
    """
    if not metric_named(name).is_outcome or not np.isnan(values).any():
        return _mean(values * (100 if metric_named(name).is_share else 1), weights, digits=2)
    least, most = (np.average(np.nan_to_num(values, nan=n), weights=weights) for n in (0, 1))
    return f"{100 * least:.0f}–{100 * most:.0f}"


def _mean(values: Floats, weights: Floats, digits: int) -> str:
    known = np.isfinite(values)
    if not known.any():
        return NOT_KNOWN
    mean = np.average(values[known], weights=weights[known])
    return ("" if known.all() else "*") + f"{mean:.{digits}f}"


def _interval(
    name: str, values: Floats, weights: Floats, results: Sequence[Result]
) -> Range | None:
    """Return the 95 % interval of a weighted mean. Flights of one task count as one."""
    known = np.isfinite(values)
    values, weights = values[known], weights[known]
    tasks = Labels.of(result.key for result in results).codes[known]
    strata = [weights == weight for weight in np.unique(weights)]
    if len(strata) < 2:
        return mean_of(name, values, tasks).interval
    shares = [weights[rows].sum() / weights.sum() for rows in strata]
    own = [values[rows] for rows in strata]
    return weighted_mean_of(name, own, shares, [tasks[rows] for rows in strata]).interval


def _bracketed(interval: Range | None, digits: int, scale: float = 1) -> str:
    ends = (f"{scale * end:.{digits}f}" for end in interval or ())
    return f" [{', '.join(ends)}]" if interval else ""


def _share(part: int, whole: int) -> str:
    return f"{whole:,}" if part == whole else f"{part:,} of {whole:,}"
