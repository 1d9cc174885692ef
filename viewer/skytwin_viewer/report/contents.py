"""What a report is about: its runs, how they compare, and which episodes get its room.

All of it comes from the results alone, so no episode is read here.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from os.path import commonpath
from pathlib import Path

from skytwin_replay.comparison import Comparison, Side, compare
from skytwin_replay.result import Result
from skytwin_replay.run import Run
from skytwin_replay.summary import Summary, cause_of, counted, summarise, worst_first
from skytwin_viewer.library import Entry

FACETS = ("task", "split", "scene")
"""What episodes are told apart by."""


@dataclass(frozen=True, eq=False)
class Group:
    """A run, under the name that the report gives it."""

    name: str
    entries: list[Entry]

    @cached_property
    def results(self) -> list[Result]:
        return [entry.result for entry in self.entries]

    @cached_property
    def judged(self) -> list[Result]:
        return list(filter(has_task, self.results))

    @cached_property
    def summary(self) -> Summary:
        """Of the episodes that have a task."""
        return summarise(self.judged)

    @cached_property
    def faults(self) -> Counter[str]:
        """By cause. A flight with no task can have one too."""
        return Counter(map(cause_of, filter(has_fault, counted(self.results))))

    def find(self, side: Side) -> Entry:
        """The flight that a comparison took as typical."""
        found = (self._by_place.get((path, side.name, side.cause)) for path in side.paths)
        return next(filter(None, found))

    @cached_property
    def _by_place(self) -> dict[tuple[str, str, str], Entry]:
        return {(e.result.path, e.result.name, cause_of(e.result)): e for e in self.entries}


@dataclass(frozen=True, eq=False)
class Versus:
    """A later run against the first."""

    before: Group
    after: Group
    comparison: Comparison

    @cached_property
    def changes(self) -> dict[str, list[tuple[Entry, Entry]]]:
        """The flights before and after, of each task that came out differently. Worst first."""
        found = self.comparison
        kinds = {"broke": found.broke, "fixed": found.fixed, "changed": found.cause_changed}
        return {
            kind: sorted(
                ((self.before.find(c.before), self.after.find(c.after)) for c in changes),
                key=lambda pair: worst_first(pair[1].result),
            )
            for kind, changes in kinds.items()
        }


@dataclass(frozen=True, eq=False)
class Contents:
    title: str
    groups: list[Group]
    versus: list[Versus]
    listed: list[Entry]
    """Those that deserve the room most come first."""
    changes: dict[Entry, str]
    """`broke`, `fixed` or `changed`, against the first run."""
    partners: dict[Entry, Entry]
    """The other run's flight of the same task, where the two came out differently."""

    @property
    def total(self) -> int:
        return sum(len(group.entries) for group in self.groups)


def contents_of(runs: Sequence[Run], most_rows: int) -> Contents:
    groups = _groups(runs)
    versus = [Versus(groups[0], g, compare(groups[0].judged, g.judged)) for g in groups[1:]]
    changes, partners = {}, {}
    for each in versus:
        for kind, pairs in each.changes.items():
            for before, after in pairs:
                changes[after], partners[after], partners[before] = kind, before, after
    broke = [entry for each in versus for pair in each.changes["broke"] for entry in pair[::-1]]
    ranked = _dealt_by_cause([entry for group in reversed(groups) for entry in group.entries])
    # What broke leads, after one example of every cause.
    causes = {cause_of(entry.result) for entry in ranked if has_fault(entry.result)}
    listed = dict.fromkeys([*ranked[: len(causes)], *broke, *ranked])
    return Contents(
        _title(runs, groups), groups, versus, list(listed)[:most_rows], changes, partners
    )


def has_task(result: Result) -> bool:
    return result.is_search or "avg_tcr" in result.metrics


def has_fault(result: Result) -> bool:
    return result.diagnosis is not None and (result.success is False or cause_of(result) != "none")


def gravity(result: Result) -> tuple[bool, tuple[int, bool, float]]:
    return not has_fault(result), worst_first(result)


def _dealt_by_cause(entries: Sequence[Entry]) -> list[Entry]:
    """Faults first: the worst of every cause, then the second worst of every cause, and so on."""
    dealt: Counter[str] = Counter()

    def turn(entry: Entry) -> tuple[bool, int]:
        if not has_fault(entry.result):
            return True, 0
        dealt[cause_of(entry.result)] += 1
        return False, dealt[cause_of(entry.result)]

    return sorted(sorted(entries, key=lambda entry: gravity(entry.result)), key=turn)


def _title(runs: Sequence[Run], groups: Sequence[Group]) -> str:
    """Many runs, such as a suite's variants, go by the folder that holds them."""
    if len(groups) <= 2:
        return " → ".join(group.name for group in groups)
    folder = _common_path([path for run in runs for path in run.paths]).name
    return f"{folder}: {len(runs)} runs".removeprefix(": ")


def _common_path(paths: Sequence[Path]) -> Path:
    return Path(commonpath([path.resolve() for path in paths]))


def _groups(runs: Sequence[Run]) -> list[Group]:
    groups = []
    for number, (run, name) in enumerate(zip(runs, _distinct_names(runs), strict=True)):
        label = name if len(runs) > 1 else ""
        entries = [Entry(f"e{number}-{at}", label, run, at) for at in range(len(run.results))]
        groups.append(Group(name, entries))
    return groups


def _distinct_names(runs: Sequence[Run]) -> list[str]:
    """With as many of their parent folders as it takes to tell them apart."""
    parts = [_common_path(run.paths).parts for run in runs]
    for depth in range(1, max(map(len, parts)) + 1):
        names = [str(Path(*each[-depth:])) for each in parts]
        if len(set(names)) == len(names):
            return names
    return [f"{run.name} ({number})" for number, run in enumerate(runs, 1)]
