"""What `compare` sets side by side: each later run with the first, whole or by variant."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from skytwin.variants import counterpart, parts_of
from skytwin_replay.comparison import Comparison, compare
from skytwin_replay.rivals import variants_apart
from skytwin_replay.run import Run
from skytwin_scene.errors import SkyTwinError
from skytwin_scene.validation import plain

log = logging.getLogger("skytwin")

_NO_PAIRS = (
    "{}: no task in common with {}. Compare runs of the same tasks, and pass --tasks for "
    "AerialDojo's."
)


@dataclass(frozen=True)
class Part:
    """One variant of a run, or all of a run that has none."""

    number: int
    """Its run's place among those given."""
    run_name: str
    variant: str
    run: Run

    @property
    def name(self) -> str:
        return f"{self.run_name}/{self.variant}" if self.variant else self.run_name


@dataclass(frozen=True)
class Match:
    before: Part
    after: Part
    comparison: Comparison
    problem: str | None
    """Why nothing pairs."""

    def as_json(self) -> dict[str, Any]:
        parts = {"before": self.before, "after": self.after}
        numbers = {side: part.number for side, part in parts.items()}
        variants = {f"variant_{side}": part.variant for side, part in parts.items() if part.variant}
        return numbers | variants | dict(plain(self.comparison))


def names_of(runs: Sequence[Run]) -> list[str]:
    names = [run.name for run in runs]
    return names if len(set(names)) == len(names) else [str(run.paths[0]) for run in runs]


def pooled_in(runs: Sequence[Run]) -> list[Match]:
    """What comparing the runs whole leaves unsaid, if any has variants."""
    has_variants = any(len(variants_apart(run)) > 1 for run in runs)
    return list(matches_of(runs, by_variant=True)) if has_variants else []


def matches_of(runs: Sequence[Run], by_variant: bool) -> Iterator[Match]:
    names, first = names_of(runs), runs[0]
    parts = parts_of(first, by_variant)
    earlier = {name: Part(0, names[0], name, own) for name, own in parts.items()}
    for number, run in enumerate(runs[1:], start=1):
        variants = parts_of(run, by_variant)
        for variant, own in variants.items():
            after = Part(number, names[number], variant, own)
            try:
                before = earlier[counterpart(variant or run.name, earlier, first.paths[0])]
                problem = _NO_PAIRS.format(run.paths[0] / variant, first.paths[0] / before.variant)
            except SkyTwinError as error:
                before, problem = Part(0, names[0], "", first.only([], [])), str(error)
            comparison = compare(before.run.results, own.results)
            yield Match(before, after, comparison, None if comparison.pairs else problem)
        dropped = [name for name in earlier if name and name not in variants]
        if dropped and "" not in variants:
            log.warning(
                "%s lacks these variants of %s: %s.", names[number], names[0], ", ".join(dropped)
            )
