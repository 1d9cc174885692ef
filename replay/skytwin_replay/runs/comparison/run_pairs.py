"""What `compare` sets side by side: each later run with the first, by variant or pooled."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

from skytwin_core.utils.errors import SkyTwinError
from skytwin_core.utils.validation import plain
from skytwin_replay.runs.comparison.compare import Comparison, compare
from skytwin_replay.runs.comparison.counterparts import counterpart, parts_of, under_same_rules
from skytwin_replay.runs.comparison.gaps import task_gaps
from skytwin_replay.runs.comparison.variants import split_by_variant
from skytwin_replay.runs.run import Run

log = logging.getLogger("skytwin")

_NO_SERVER = "{}: no task can be compared with {}, because the policy's server failed. Fly again."
_NO_PAIRS = (
    "{}: no task in common with {}. Compare runs of the same tasks, and pass --tasks for "
    "AerialDojo's."
)


@dataclass(frozen=True)
class RunVariant:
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
class RunPair:
    """Two runs or variants, and how they compare."""

    before: RunVariant
    after: RunVariant
    comparison: Comparison
    problem: str | None
    """Why no task could be paired, if none could."""
    remark: str | None = None
    """Which rules judged both, if they were flown under different ones."""

    def with_gaps(self, most: int) -> "RunPair":
        """Return it with the gaps of its first tasks."""
        gaps = tuple(islice(task_gaps(self.before.run, self.after.run), most))
        return replace(self, comparison=replace(self.comparison, gaps=gaps))

    def as_json(self) -> dict[str, Any]:
        parts = {"before": self.before, "after": self.after}
        numbers = {side: part.number for side, part in parts.items()}
        variants = {f"variant_{side}": part.variant for side, part in parts.items() if part.variant}
        rules = {"rules": plain(self.after.run.rules), "remark": self.remark}
        return numbers | variants | rules | dict(plain(self.comparison))


def names_of(runs: Sequence[Run]) -> list[str]:
    names = [run.name for run in runs]
    return names if len(set(names)) == len(names) else [str(run.paths[0]) for run in runs]


def pooled_in(runs: Sequence[Run]) -> list[RunPair]:
    """Return the comparisons by variant that pooling hides, if any run has variants."""
    has_variants = any(len(split_by_variant(run)) > 1 for run in runs)
    return list(matches_of(runs, pool=False)) if has_variants else []


def matches_of(runs: Sequence[Run], pool: bool) -> Iterator[RunPair]:
    """Yield a match for each variant of each later run, or for each whole run if pooled."""
    names, first = names_of(runs), runs[0]
    earlier = {"": first} if pool else split_by_variant(first)
    theirs = parts_of(earlier)
    for number, run in enumerate(runs[1:], start=1):
        variants = {"": run} if pool else split_by_variant(run)
        ours, matched = parts_of(variants, run.name), set()
        for variant, own in variants.items():
            after = RunVariant(number, names[number], variant, own)
            try:
                name = counterpart(variant or run.name, ours, theirs, first.paths[0])
            except SkyTwinError as error:
                yield _match(RunVariant(0, names[0], "", first.only([], [])), after, str(error))
                continue
            matched.add(name)
            endings = {result.ending for result in (*own.results, *earlier[name].results)}
            why = _NO_SERVER if "server_error" in endings else _NO_PAIRS
            problem = why.format(run.paths[0] / variant, first.paths[0] / name)
            yield _match(RunVariant(0, names[0], name, earlier[name]), after, problem)
        dropped = [name for name in earlier if name and name not in matched]
        if dropped and "" not in variants:
            log.warning(
                "%s lacks these variants of %s: %s.", names[number], names[0], ", ".join(dropped)
            )


def _match(before: RunVariant, after: RunVariant, problem: str) -> RunPair:
    """Compare two parts under the same rules. `problem` is what to say if no task pairs."""
    alike = under_same_rules(before.run, after.run)
    comparison = compare(alike.before.results, alike.after.results)
    sides = (before.run, alike.before), (after.run, alike.after)
    if unread := [item for was, now in sides for item in now.skipped[len(was.skipped) :]]:
        problem = f"{alike.remark} {unread[0].reason}"
    return RunPair(
        replace(before, run=alike.before),
        replace(after, run=alike.after),
        comparison,
        problem if unread or not comparison.pairs else None,
        alike.remark,
    )
