"""`--gate`, `--baseline` and `--junit`, for every command that ends with results."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from skytwin.cli.options.outputs import check_json
from skytwin_core.utils.errors import SkyTwinError

if TYPE_CHECKING:
    from skytwin_replay.analysis.result import Result
    from skytwin_replay.episode.scoring_config import RuleChoice
    from skytwin_replay.readers.base import Skipped
    from skytwin_replay.runs.gates.check import GateReport
    from skytwin_replay.runs.gates.definition import Gate
    from skytwin_replay.runs.run import Run

log = logging.getLogger("skytwin")

_GATE = (
    "Exit with status 1 unless this condition holds. Examples: `'avg_tcr>=0.9'` for the mean, "
    "`'every:collision<=0'` for each episode, and `no-worse:avg_tcr:0.02` against the baseline. "
    "Repeat it for several."
)
_JUNIT = (
    "Write a JUnit report for CI. It has a test for each gate or, without gates, for each episode."
)
_POOL = (
    "Judge all of a suite's variants (its policies, vehicles and faults) as one run. By default "
    "each is judged by itself, as in `eval`."
)
_BASELINE = "The earlier run that `no-worse` gates compare with."

PoolOption = Annotated[bool, Option("--pool/--by-variant", help=_POOL)]
GateOption = Annotated[list[str] | None, Option("--gate", metavar="GATE", help=_GATE)]
JunitOption = Annotated[Path | None, Option("--junit", metavar="FILE", help=_JUNIT)]
BaselineOption = Annotated[Path | None, Option("--baseline", metavar="RUN", help=_BASELINE)]


@dataclass(frozen=True)
class GatedRun:
    """A run's results, and how they did against the gates."""

    name: str
    results: Sequence["Result"]
    checked: "GateReport"


@dataclass(frozen=True)
class Gating:
    """The gates that a command checks, and the JUnit report that it writes."""

    gates: tuple["Gate", ...]
    junit: Path | None
    force: bool = False

    @staticmethod
    def of(
        texts: Sequence[str] | None,
        junit: Path | None,
        rules: "RuleChoice",
        json: Path | None = None,
        force: bool = False,
    ) -> "Gating":
        """Parse the gates.

        Call it before any work, to refuse a typo or a file that must be kept.
        """
        from skytwin_replay.runs.gates.definition import parse_gate

        if junit:
            from skytwin_core.files.outputs import Output
            from skytwin_replay.runs.gates.junit import JUNIT

            Output(junit, JUNIT, force).check()
            if json and json.resolve() == junit.resolve():
                raise SkyTwinError(f"{junit}: --json and --junit name the same file. Give two.")
        with Gating((), junit).reporting_errors():
            check_json(json, force)
            gates = tuple(parse_gate(text, rules, "--gate") for text in texts or ())
            return Gating(gates, junit, force)

    def baseline_paths(self, baseline: Path | None) -> list[list[Path]]:
        """Return the earlier run's path, as `open_runs` takes it, if the gates need one."""
        from skytwin_replay.runs.gates.definition import check_baseline

        check_baseline(self.gates, baseline)
        return [[baseline]] if baseline else []

    @contextmanager
    def reporting_errors(self) -> Iterator[None]:
        """Write an error that ends the command to the JUnit report, so no stale report is left."""
        try:
            yield
        except (SkyTwinError, OSError) as error:
            if self.junit:
                from skytwin_replay.runs.gates.junit import suite_of_error, write_junit

                with suppress(SkyTwinError):
                    write_junit(self.junit, [suite_of_error(str(error))])
            raise

    def check(
        self,
        name: str,
        results: Sequence["Result"],
        skipped: Sequence["Skipped"] = (),
        baseline: "Run | None" = None,
    ) -> GatedRun:
        from skytwin_replay.runs.gates.check import check_run
        from skytwin_replay.runs.index_trust import JUDGED_EARLIER

        earlier, unread = (baseline.results, baseline.skipped) if baseline else ((), ())
        if outdated := sum(JUDGED_EARLIER in result.notes for result in earlier):
            log.warning("Note (%d in the baseline of %s): %s", outdated, name, JUDGED_EARLIER)
        return GatedRun(name, results, check_run(self.gates, results, [*skipped, *unread], earlier))

    def check_names(self, runs: Sequence["Run"]) -> None:
        """Refuse a gate on a TCR that the runs' rules do not have, now that those are known."""
        from skytwin_replay.runs.gates.definition import parse_gate

        for rules in {run.rules for run in runs if run.sources}:
            for gate in self.gates:
                parse_gate(str(gate), rules, "--gate")

    def check_variants(self, run: "Run", baseline: "Run | None", pool: bool) -> list[GatedRun]:
        """Check each variant, or the whole run if pooled, against its like in the baseline."""
        if not (self.gates or self.junit):
            return []
        from skytwin_replay.runs.comparison.counterparts import counterpart, parts_of
        from skytwin_replay.runs.comparison.variants import split_by_variant

        variants = {"": run} if pool else split_by_variant(run)
        self.check_names(list(variants.values()))
        earlier = {} if baseline is None else {"": baseline} if pool else split_by_variant(baseline)
        ours, theirs, gated = parts_of(variants, run.name), parts_of(earlier), []
        for name, own in zip(ours, variants.values(), strict=True):
            like = baseline and earlier[counterpart(name, ours, theirs, baseline.paths[0])]
            like = like.judged_by(own.rules) if like and own.sources else like
            gated.append(self.check(name, own.results, own.skipped, like))
        return gated

    def as_json(self, *runs: GatedRun) -> dict[str, Any]:
        """Return the JSON's optional key `gates`, for a run or for its variants."""
        if not self.gates:
            return {}
        from skytwin_core.utils.validation import plain
        from skytwin_replay.runs.gates.check import worst_of

        if len(runs) == 1:
            return {"gates": plain(runs[0].checked)}
        variants = {run.name: run.checked for run in runs}
        each = {name: plain(checked) for name, checked in variants.items()}
        return {"gates": plain(worst_of(self.gates, variants)) | {"by_variant": each}}

    def conclude(self, *runs: GatedRun) -> int:
        """Print the gates, write the JUnit report, and return the gates' exit status."""
        if not (self.gates or self.junit):
            return 0
        from skytwin.cli.output.gates import print_gates, print_overall

        for run in runs if self.gates else ():
            print_gates(run.name, run.checked, run.results)
        if self.gates and len(runs) > 1:
            print_overall([(run.name, run.checked) for run in runs])
        if self.junit:
            from skytwin_replay.runs.gates.junit import NO_GATES, suite_of, write_junit

            suites = (suite_of(run.name, run.checked, run.results) for run in runs)
            episodes = (Path(result.path) for run in runs for result in run.results)
            write_junit(self.junit, suites, self.force, episodes)
            if not self.gates:
                log.info("%s: %s Only --gate sets the exit status.", self.junit, NO_GATES)
        return int(not all(run.checked.passed for run in runs))


def require_one_variant(baselines: Sequence["Run"]) -> None:
    """Refuse a baseline of several variants for flights that are of no variant."""
    from skytwin_replay.runs.comparison.variants import split_by_variant

    for baseline in baselines:
        if len(variants := split_by_variant(baseline)) > 1:
            raise SkyTwinError(
                f"{baseline.paths[0]}: it has several variants. Give a folder with only one as "
                f"the baseline: {', '.join(variants)}."
            )
