"""What a report is about: its runs, how they compare, and which episodes get its room.

All of it comes from the results alone, so no episode is read here.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from os.path import commonpath
from pathlib import Path

from skytwin_core.utils.errors import SkyTwinError
from skytwin_replay.analysis.result import Result
from skytwin_replay.episode.scoring_config import ScoringConfig
from skytwin_replay.runs.comparison.compare import Comparison, compare
from skytwin_replay.runs.comparison.counterparts import counterpart, parts_of, under_same_rules
from skytwin_replay.runs.comparison.task_change import TaskRecord
from skytwin_replay.runs.run import Run
from skytwin_replay.runs.summary import (
    Summary,
    cause_of,
    counted,
    is_undecided,
    summarise,
    worst_first,
)
from skytwin_viewer.model.entries import Entry

FACETS = ("task", "split", "scene")
"""What episodes are told apart by."""


@dataclass(frozen=True, eq=False)
class Group:
    """A run, under the name that the report gives it."""

    name: str
    run: Run
    entries: list[Entry]

    def judged_as(self, run: Run) -> "Group":
        """Return the group for the same episodes under other rules. Those get no rows or cards."""
        if run is self.run:
            return self
        entries = [Entry(f"again-{at}", self.name, run, at) for at in range(len(run.results))]
        return Group(self.name, run, entries)

    @cached_property
    def results(self) -> list[Result]:
        return [entry.result for entry in self.entries]

    @cached_property
    def judged(self) -> list[Result]:
        return list(filter(has_task, self.results))

    @cached_property
    def summary(self) -> Summary:
        """Return the summary of the episodes that have a task."""
        return summarise(self.judged)

    @cached_property
    def faults(self) -> Counter[str]:
        """Return the number of faults by cause. A flight with no task can have one too."""
        return Counter(map(cause_of, filter(has_fault, counted(self.results))))

    @property
    def has_undecided(self) -> bool:
        return any(map(is_undecided, counted(self.results)))

    def find(self, side: TaskRecord) -> Entry:
        """Return the flight that a comparison took as typical."""
        found = (self._by_place.get((path, side.name, side.cause)) for path in side.paths)
        return next(filter(None, found))

    @cached_property
    def _by_place(self) -> dict[tuple[str, str, str], Entry]:
        return {(e.result.path, e.result.name, cause_of(e.result)): e for e in self.entries}


@dataclass(frozen=True, eq=False)
class Versus:
    """A later run compared with the first, or a variant with its counterpart in the first."""

    before: Group
    after: Group
    comparison: Comparison
    remark: str | None = None

    @staticmethod
    def of(before: Group, after: Group) -> "Versus":
        alike = under_same_rules(before.run, after.run)
        before, after = before.judged_as(alike.before), after.judged_as(alike.after)
        return Versus(before, after, compare(before.judged, after.judged), alike.remark)

    @cached_property
    def changes(self) -> dict[str, list[tuple[Entry, Entry]]]:
        """Return the flights before and after, for each task whose outcome differs, worst first."""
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
    def baselines(self) -> set[str]:
        """Return the names of the runs that others are compared with."""
        return {each.before.name for each in self.versus if each.before.entries}

    @property
    def total(self) -> int:
        return sum(len(group.entries) for group in self.groups)


def contents_of(runs: Sequence[Run], most_rows: int) -> Contents:
    groups = groups_of(runs)
    versus = list(_versus(groups))
    changes, partners = {}, {}
    for each in versus:
        for kind, pairs in each.changes.items():
            for before, after in pairs:
                changes[after], partners[after], partners[before] = kind, before, after
    broke = [entry for each in versus for pair in each.changes["broke"] for entry in pair[::-1]]
    ranked = _interleaved_by_cause([entry for group in reversed(groups) for entry in group.entries])
    kept = set(ranked) if broke else ()
    broke = [entry for entry in broke if entry in kept]
    # What broke leads, after one example of every cause.
    causes = {cause_of(entry.result) for entry in ranked if has_fault(entry.result)}
    listed = dict.fromkeys([*ranked[: len(causes)], *broke, *ranked])
    return Contents(
        _title(runs, groups), groups, versus, list(listed)[:most_rows], changes, partners
    )


def by_whole_run(runs: Sequence[Run]) -> list[list[int]]:
    """Return the places of the runs, with the variants of one suite's run together."""
    places = defaultdict(list)
    for place, run in enumerate(runs):
        places[run.variant_of or place].append(place)
    return list(places.values())


def names_by_rules(groups: Sequence[Group]) -> dict[ScoringConfig, list[str]]:
    """Return the names of the runs that each set of rules judged."""
    names = defaultdict(list)
    for group in groups:
        names[group.run.rules].append(group.name)
    return names


def _versus(groups: Sequence[Group]) -> Iterator[Versus]:
    """Yield each later variant against its counterpart. In a lone suite, that is its first."""
    wholes = by_whole_run([group.run for group in groups])
    first, *later = ([groups[place] for place in places] for places in wholes)
    if not later:
        yield from (Versus.of(first[0], group) for group in first[1:])
        return
    earlier = {group.run.name if group.run.variant_of else "": group for group in first}
    theirs = parts_of({name: group.run for name, group in earlier.items()})
    baseline = (first[0].run.variant_of or first[0].run.paths)[0]
    for variants in later:
        ours = parts_of({group.run.name: group.run for group in variants})
        for group in variants:
            try:
                name = counterpart(group.run.name, ours, theirs, baseline)
            except SkyTwinError:
                whole = Group(baseline.resolve().name, first[0].run, [])
                why = f"Not compared, as {whole.name} has no variant like it."
                yield Versus(whole, group, compare([], []), why)
            else:
                yield Versus.of(earlier[name], group)


def has_task(result: Result) -> bool:
    return result.is_scored


def has_fault(result: Result) -> bool:
    if result.diagnosis is None or is_undecided(result):
        return False
    return result.success is False or cause_of(result) != "none"


def outcome_of(result: Result) -> bool | None:
    """Return what to mark a flight as. Any fault fails it, unless that is its server's."""
    return False if has_fault(result) and cause_of(result) != "server_error" else result.success


def severity(result: Result) -> tuple[bool, tuple[int, bool, float]]:
    return not has_fault(result), worst_first(result)


def _interleaved_by_cause(entries: Sequence[Entry]) -> list[Entry]:
    """Return faults first: the worst of every cause, then the second worst of each, and so on."""
    dealt: Counter[str] = Counter()

    def turn(entry: Entry) -> tuple[bool, int]:
        if not has_fault(entry.result):
            return True, 0
        dealt[cause_of(entry.result)] += 1
        return False, dealt[cause_of(entry.result)]

    return sorted(sorted(entries, key=lambda entry: severity(entry.result)), key=turn)


def _title(runs: Sequence[Run], groups: Sequence[Group]) -> str:
    """Return the report's title. Many runs are named by the folder that holds them."""
    if len(groups) <= 2:
        return " → ".join(group.name for group in groups)
    if len(wholes := by_whole_run(runs)) == 2:
        firsts = (runs[places[0]] for places in wholes)
        return " → ".join((run.variant_of or run.paths)[0].resolve().name for run in firsts)
    folder = _common_path([path for run in runs for path in run.paths]).name
    return f"{folder}: {len(runs)} runs".removeprefix(": ")


def _common_path(paths: Sequence[Path]) -> Path:
    return Path(commonpath([path.resolve() for path in paths]))


def groups_of(runs: Sequence[Run]) -> list[Group]:
    groups = []
    for number, (run, name) in enumerate(zip(runs, _distinct_names(runs), strict=True)):
        label = name if len(runs) > 1 else ""
        entries = [Entry(f"e{number}-{at}", label, run, at) for at in range(len(run.results))]
        groups.append(Group(name, run, entries))
    return groups


def _distinct_names(runs: Sequence[Run]) -> list[str]:
    """Return the runs' names, with as many parent folders as it takes to tell them apart."""
    parts = [_common_path(run.paths).parts for run in runs]
    for depth in range(1, max(map(len, parts)) + 1):
        names = [str(Path(*each[-depth:])) for each in parts]
        if len(set(names)) == len(names):
            return names
    return [f"{run.name} ({number})" for number, run in enumerate(runs, 1)]
