"""What follows a suite's flights: the papers' tables, the gates and the exit status."""

from dataclasses import dataclass
from pathlib import Path

from skytwin.cli.options.gates import Gating
from skytwin.cli.output.paper_tables import print_paper_tables
from skytwin.cli.output.suite import print_outcome, print_tallies
from skytwin_core.utils.errors import SkyTwinError
from skytwin_eval.suites.checks import SuiteChecks
from skytwin_eval.suites.progress import Tallies
from skytwin_eval.suites.suite import Suite
from skytwin_replay.episode.autopilot_logs import FLIGHT_SUFFIXES
from skytwin_replay.readers.base import LoadOptions
from skytwin_replay.readers.index.file import INDEX, LEDGER, RULES, SETTINGS
from skytwin_replay.runs.run import Run, load_run


@dataclass(frozen=True)
class SuiteGates:
    """The gates of a suite and of the command line, with the baseline that they need."""

    gating: Gating
    checks: SuiteChecks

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
        checked = SuiteChecks.of(suite, out, gates, baseline)
        return SuiteGates(Gating(checked.gates, junit, force), checked)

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
        gated, baselines = [], self.checks.baselines
        for name, run in runs.items():
            earlier = _opened(baselines[name], suite) if baselines else None
            gated.append(self.gating.check(run.name, run.results, run.skipped, earlier))
        is_whole = self.checks.is_whole(tallies, (r for run in runs.values() for r in run.results))
        return self.gating.conclude(*gated) or int(not is_whole)


def check_not_the_runs(out: Path, files: dict[str, Path | None]) -> None:
    """Refuse an output, given by its flag, that has the name of one of the run's own files."""
    for flag, file in files.items():
        if file and file.resolve().is_relative_to(out.resolve()) and _is_a_runs_name(file):
            raise SkyTwinError(f"{file}: the run needs this name. Give {flag} another file.")


def _is_a_runs_name(path: Path) -> bool:
    return path.name in (INDEX, LEDGER, RULES, SETTINGS) or path.suffix in FLIGHT_SUFFIXES


def _opened(path: Path, suite: Suite) -> Run:
    return load_run([path], LoadOptions(rules=suite.file.rules))
