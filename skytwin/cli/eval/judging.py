"""What follows a suite's flights: the papers' tables, the gates and the exit status."""

from dataclasses import dataclass
from pathlib import Path

from skytwin.cli.options.gates import Gating
from skytwin.cli.output.paper_tables import print_paper_tables
from skytwin.cli.output.suite import print_outcome, print_tallies
from skytwin_core.utils.errors import SkyTwinError
from skytwin_eval.suites.progress import Tallies
from skytwin_eval.suites.suite import Suite
from skytwin_eval.suites.suite_file import path_in_suite
from skytwin_hil.flight.runner import was_aborted
from skytwin_replay.readers.base import LoadOptions, Skipped
from skytwin_replay.readers.index.file import INDEX, LEDGER, RULES, SETTINGS, read_header
from skytwin_replay.runs.comparison.counterparts import Parts, counterpart
from skytwin_replay.runs.discover import find_episodes
from skytwin_replay.runs.gates.definition import parse_gate
from skytwin_replay.runs.run import Run, load_run


@dataclass(frozen=True)
class SuiteGates:
    """The gates of a suite and of the command line, with the baseline that they need."""

    gating: Gating
    baselines: dict[str, Path]
    """For each variant, its part of the earlier run."""

    @staticmethod
    def of(
        suite: Suite,
        out: Path,
        gates: list[str],
        baseline: Path | None,
        junit: Path | None,
        force: bool = False,
    ) -> "SuiteGates":
        """Add the command line's gates to the suite's. Its baseline replaces the suite's."""
        check_not_the_runs(out, {"--junit": junit})
        file, path = suite.file, suite.path
        own = [parse_gate(text, file.rules, f"{path}, `gates`:") for text in file.gates]
        given = [parse_gate(text, file.rules, "--gate") for text in gates]
        gating = Gating((*own, *given), junit, force)
        if baseline is None and file.baseline is not None:
            baseline = path_in_suite(path, file.baseline)
        if not gating.baseline_paths(baseline):
            return SuiteGates(gating, {})
        assert baseline
        if baseline.resolve() == out.resolve():
            raise SkyTwinError(f"{baseline}: a run cannot be its own baseline. Give another --out.")
        ours = {v.name: (v.policy.name, v.vehicle.name, v.faults) for v in suite.variants}
        theirs = _variants_of(baseline)
        parts = {name: baseline / counterpart(name, ours, theirs, baseline) for name in ours}
        for part in set(parts.values()):
            _check_has_episodes(part)
        return SuiteGates(gating, parts)

    def conclude(self, suite: Suite, out: Path, tallies: Tallies) -> int:
        """Print the results, check the gates, and return the exit status."""
        print_tallies(out, suite, tallies)
        needs_results = suite.file.paper_tables or self.gating.gates or self.gating.junit
        variants = [variant.name for variant in suite.variants] if needs_results else []
        runs = {name: _opened(out / name, suite) for name in variants}
        if suite.file.paper_tables:
            models = {run.name: run.results for run in runs.values()}
            print_paper_tables(models, suite.file.rules, tallies.overall.broken, tallies.left)
        print_outcome(out, suite, tallies)
        gated = []
        for name, run in runs.items():
            earlier = _opened(self.baselines[name], suite) if self.baselines else None
            gated.append(self.gating.check(run.name, run.results, run.skipped, earlier))
        aborted = tallies.overall.aborted
        if gates := self.gating.gates:
            aborted = sum(was_aborted(r, gates) for run in runs.values() for r in run.results)
        is_whole = not (tallies.left or tallies.overall.broken or aborted)
        return self.gating.conclude(*gated) or int(not is_whole)


def check_not_the_runs(out: Path, files: dict[str, Path | None]) -> None:
    """Refuse an output, given by its flag, that has the name of one of the run's own files."""
    for flag, file in files.items():
        if file and file.resolve().is_relative_to(out.resolve()) and _is_a_runs_name(file):
            raise SkyTwinError(f"{file}: the run needs this name. Give {flag} another file.")


def _is_a_runs_name(path: Path) -> bool:
    return path.name in (INDEX, LEDGER, RULES, SETTINGS) or path.suffix in (".mcap", ".ulg")


def _opened(path: Path, suite: Suite) -> Run:
    return load_run([path], LoadOptions(rules=suite.file.rules))


def _check_has_episodes(baseline: Path) -> None:
    """Refuse a baseline that has no episodes now, and not after hours of flying."""
    found = find_episodes(baseline, LoadOptions())
    skipped = [item for item in found if isinstance(item, Skipped)]
    if len(skipped) == len(found):
        raise SkyTwinError(f"The baseline cannot be used. {skipped[0].reason}")


def _variants_of(baseline: Path) -> dict[str, Parts]:
    """Return the parts of each variant by its folder, from the headers of the indexes alone."""
    if not baseline.exists():
        raise SkyTwinError(f"{baseline}: no such run. Check the baseline.")
    indexes = sorted(baseline.glob(f"*/{INDEX}"))
    if not indexes or (len(indexes) == 1 and not (baseline / SETTINGS).exists()):
        return {"": None}
    headers = {index.parent.name: read_header(index) for index in indexes}
    return {name: found[0].parts if found else None for name, found in headers.items()}
