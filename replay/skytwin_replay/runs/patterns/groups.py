"""Finds the splits, kinds of task or targets on which a policy fails far more than on the rest."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product
from typing import Any, Literal

import numpy as np

from skytwin_core.utils.arrays import Bools, Floats, Ints
from skytwin_core.utils.columns import Labels
from skytwin_replay.analysis.places import the
from skytwin_replay.runs.patterns.chance import log_choose, log_fisher_tail, log_hypergeometric
from skytwin_replay.runs.patterns.pattern import Pattern
from skytwin_replay.runs.patterns.trials import Trials

Label = Literal["split", "task", "target"]
Outcome = Literal["undone", "failed"]

_LABELS: tuple[Label, ...] = ("split", "task", "target")
_OUTCOMES: tuple[Outcome, ...] = ("failed", "undone")
_LEAST_GAP = 0.25
"""Between the two shares of failures. In a large run, a trivial gap is beyond chance too."""
_MOST_NAMES = 5


@dataclass(frozen=True, eq=False)
class _Division:
    """Divides the tasks into a group that fails often, and the rest. The arrays are by task."""

    label: Label
    outcome: Outcome
    names: list[str]
    """Of the splits, kinds or targets that make up the group, largest first."""
    inside: Bools
    outside: Bools
    """A task whose label or outcome is not known is on neither side."""
    bad: Bools
    log_chance: float
    """Corrected for every other group that could have been chosen."""


def failing_groups(trials: Trials, significance: float) -> list[Pattern]:
    """Return the groups that fail most, without any that a clearer one accounts for."""
    found = list(_divisions(trials))
    log_limit = math.log(significance / max(len(found), 1))
    kept: list[_Division] = []
    for division in sorted(filter(None, found), key=lambda each: each.log_chance):
        is_news = all(_holds_despite(division, earlier, significance) for earlier in kept)
        if division.log_chance <= log_limit and is_news:
            kept.append(division)
    return list(map(_pattern, kept))


def _divisions(trials: Trials) -> Iterator[_Division | None]:
    """Yield the clearest division, or None, for each label and outcome that can be tested."""
    results = trials.results
    tasks = results.traits.map(lambda each: each.task)
    labels = {
        "split": _coded(results.split),
        "task": _coded(tasks),
        "target": _coded(results.target),
    }
    outcomes = {"failed": trials.failed.astype(np.float64), "undone": trials.undone}
    for label, outcome in product(_LABELS, _OUTCOMES):
        (names, codes), values = labels[label], outcomes[outcome]
        known = (codes >= 0) & ~np.isnan(values)
        if known.any() and np.ptp(codes[known]) and np.ptp(values[known]):
            yield _clearest(label, outcome, names, np.where(known, codes, -1), values == 1)


def _coded(labels: Labels[Any]) -> tuple[list[str], Ints]:
    """Return the distinct names, commonest first, and each label's index there or else -1."""
    names = [name for name, _ in labels.counts().most_common() if name]
    index: dict[str | None, int] = {name: code for code, name in enumerate(names)}
    return names, np.array([index.get(label, -1) for label in labels.values])[labels.codes]


def _clearest(
    label: Label, outcome: Outcome, names: list[str], codes: Ints, bad: Bools
) -> _Division | None:
    """Rank the names by their share of failures, and cut the ranking where chance is least."""
    known = codes >= 0
    sizes = np.bincount(codes[known], minlength=len(names))
    failures = np.bincount(codes[known & bad], minlength=len(names))
    present = np.flatnonzero(sizes)
    ranked = present[np.argsort(-failures[present] / sizes[present], kind="stable")]
    counts, ofs = failures[ranked].cumsum()[:-1], sizes[ranked].cumsum()[:-1]
    failed, total = int(failures.sum()), int(sizes.sum())
    wide = np.flatnonzero(counts / ofs - (failed - counts) / (total - ofs) >= _LEAST_GAP)
    if len(wide) == 0:
        return None
    log_choices: Floats = math.log(len(ranked) - 1) + log_choose(len(ranked), wide + 1)
    best = np.argmin(log_hypergeometric(counts[wide], ofs[wide], failed, total) + log_choices)
    cut = wide[best]
    log_chance = log_fisher_tail(counts[cut], ofs[cut], failed, total) + float(log_choices[best])
    members = np.sort(ranked[: cut + 1])
    inside = np.isin(codes, members)
    group = [names[code] for code in members]
    return _Division(label, outcome, group, inside, known & ~inside, bad, log_chance)


def _holds_despite(division: _Division, earlier: _Division, significance: float) -> bool:
    """Return whether a division still shows within one side of an earlier one."""
    for side in (earlier.inside, ~earlier.inside):
        inside = division.bad[division.inside & side]
        outside = division.bad[division.outside & side]
        if len(inside) and len(outside) and inside.mean() - outside.mean() >= _LEAST_GAP:
            count, failed = int(inside.sum()), int(inside.sum() + outside.sum())
            log_chance = log_fisher_tail(count, len(inside), failed, len(inside) + len(outside))
            if log_chance <= math.log(significance / 2):
                return True
    return False


def _pattern(division: _Division) -> Pattern:
    inside, outside = division.bad[division.inside], division.bad[division.outside]
    count, of, elsewhere = int(inside.sum()), len(inside), int(outside.sum())
    group, rest = _in_words(division.label, division.names)
    verb = "fails" if division.outcome == "failed" else "leaves undone"
    text = (
        f"It {verb} {count:,} of {of:,} {group}, against {elsewhere:,} of {len(outside):,} {rest}."
    )
    return Pattern(division.label, text, count, of)


def _in_words(label: Label, names: list[str]) -> tuple[str, str]:
    """Return what a sentence calls the tasks of the group, and the rest."""
    if label == "split":
        return f"tasks whose split is {_listed(names)}", "in other splits"
    if label == "task":
        return f"tasks whose kind is {_listed(names)}", "of other kinds"
    targets = _listed(list(map(the, names)))
    return f"tasks whose target is {targets}", "with other targets"


def _listed(names: list[str]) -> str:
    if len(names) > _MOST_NAMES:
        shown = _MOST_NAMES - 1
        names = [*names[:shown], f"{len(names) - shown:,} more"]
    return " or ".join(filter(None, [", ".join(names[:-1]), names[-1]]))
