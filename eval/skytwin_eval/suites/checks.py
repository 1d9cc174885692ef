"""The gates that a suite's run must meet, with the baseline that they need."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from skytwin_eval.suites.progress import Tallies
from skytwin_eval.suites.suite import Suite
from skytwin_eval.suites.suite_file import path_in_suite
from skytwin_hil.flight.runner import was_aborted
from skytwin_replay.analysis.result import Result
from skytwin_replay.runs.comparison.baselines import baselines_for
from skytwin_replay.runs.gates.definition import Gate, check_baseline, parse_gate


@dataclass(frozen=True)
class SuiteChecks:
    """What decides whether a suite's run has passed."""

    gates: tuple[Gate, ...]
    baselines: dict[str, Path]
    """For each variant, its part of the earlier run."""

    @staticmethod
    def of(suite: Suite, out: Path, gates: Sequence[str], baseline: Path | None) -> "SuiteChecks":
        """Add a user's gates to the suite's. A user's baseline replaces the suite's."""
        file, path = suite.file, suite.path
        own = [parse_gate(text, file.rules, f"{path}, `gates`:") for text in file.gates]
        parsed = (*own, *(parse_gate(text, file.rules, "--gate") for text in gates))
        if baseline is None and file.baseline is not None:
            baseline = path_in_suite(path, file.baseline)
        check_baseline(parsed, baseline)
        ours = {v.name: (v.policy.name, v.vehicle.name, v.faults) for v in suite.variants}
        return SuiteChecks(parsed, baselines_for(ours, baseline, out) if baseline else {})

    def is_whole(self, tallies: Tallies, results: Iterable[Result]) -> bool:
        """Return whether every episode was flown to its end, or to one that the gates expect."""
        aborted = tallies.overall.aborted
        if self.gates:
            aborted = sum(was_aborted(result, self.gates) for result in results)
        return not (tallies.left or tallies.overall.broken or aborted)
