"""JUnit XML for CI. A failure is the policy's or a gate's, and an error is the set-up's."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path

from junitparser import Error, Failure, JUnitXml, Skipped, TestCase, TestSuite

from skytwin_core.files.outputs import Output, OutputKind
from skytwin_core.utils.progress import printable
from skytwin_replay.analysis.result import Result
from skytwin_replay.runs.gates.check import GateEntry, GateReport, GateResult, why_broken
from skytwin_replay.runs.summary import counted

NO_GATES = "No gates were given, so each episode is a test, which fails if the flight did."
JUNIT = OutputKind(
    "a JUnit report", "--junit", re.compile(rb'<\?xml[^>]*>\s*<testsuites name="skytwin"').match
)

_MOST_LISTED = 100


def suite_of(run: str, checked: GateReport, results: Sequence[Result]) -> TestSuite:
    """Return a run as a test suite: a test for each gate, or for each episode if it has no gates.

    With gates, episodes cannot fail it: a run may lose some and still be good enough.
    """
    suite = TestSuite(printable(run))
    if checked.checks:
        suite.add_property("holds", "One test for each gate.")
        cases = [_gate_case(run, check) for check in checked.checks]
    else:
        suite.add_property("holds", NO_GATES)
        cases = [_episode_case(run, r) for r in counted(results) if not why_broken(r)]
    cases += [_broken_case(run, entry) for entry in checked.broken]
    suite.add_testcases(_named_apart(cases))
    return suite


def suite_of_error(message: str) -> TestSuite:
    """Return a suite with one error, for a command that could do nothing.

    It is written so that CI never reads an earlier run's report.
    """
    suite = TestSuite("skytwin")
    suite.add_testcase(_broken_case("skytwin", GateEntry("the command", "", message)))
    return suite


def write_junit(
    path: Path, suites: Iterable[TestSuite], force: bool = False, inputs: Iterable[Path] = ()
) -> None:
    """Write the suites to a file. It never overwrites one of the `inputs`."""
    output = Output(path, JUNIT, force)
    output.check(inputs)
    report = JUnitXml("skytwin")
    report.extend(suites)  # type: ignore[no-untyped-call]
    report.update_statistics()  # type: ignore[no-untyped-call]
    with output.written() as partial, partial.open("wb") as file:
        report.write(file)


def _gate_case(run: str, check: GateResult) -> TestCase:
    lines = [
        f"{entry.name} ({entry.path}): {entry.text}" for entry in check.episodes[:_MOST_LISTED]
    ]
    if len(check.episodes) > _MOST_LISTED:
        lines.append(f"… and {len(check.episodes) - _MOST_LISTED:,} more.")
    outcome = None if check.passed else Failure(printable(check.text), "gate")
    return _case(f"{run}.gates", check.gate, outcome, [check.text, *lines])


def _episode_case(run: str, result: Result) -> TestCase:
    assert result.diagnosis is not None, "only episodes that have ended are counted"
    diagnosis = result.diagnosis
    outcome: Failure | Skipped | None = None
    if result.success is False or diagnosis.cause != "none":
        outcome = Failure(printable(diagnosis.summary), diagnosis.cause)
    elif result.success is None:
        outcome = Skipped(
            printable(" ".join(filter(None, [diagnosis.summary, result.why_unchecked])))
        )
    lines = [diagnosis.summary, *(finding.text for finding in diagnosis.findings)]
    if diagnosis.layer:
        lines.append(f"Layer: {diagnosis.layer}")
    lines.append(result.path)
    group = ".".join(filter(None, (run, result.task, result.split)))
    return _case(group, result.name, outcome, lines)


def _broken_case(run: str, entry: GateEntry) -> TestCase:
    outcome = Error(printable(entry.text), "infrastructure")
    return _case(f"{run}.infrastructure", entry.name, outcome, [entry.text, entry.path])


def _case(
    group: str, name: str, outcome: Failure | Error | Skipped | None, lines: Sequence[str]
) -> TestCase:
    """Return a test case whose text is safe in XML.

    XML cannot hold most control characters, nor half of a surrogate pair, even escaped.
    """
    case, text = TestCase(printable(name), printable(group)), printable("\n".join(lines))
    if outcome is None:
        case.system_out = text
    else:
        outcome.text = text
        case.result = [outcome]
    return case


def _named_apart(cases: list[TestCase]) -> list[TestCase]:
    """Number the tests that share a name, since some CI systems show only one of them."""
    seen: Counter[tuple[str, str]] = Counter()
    for case in cases:
        key = case.classname, case.name
        seen[key] += 1
        if seen[key] > 1:
            case.name = f"{case.name} ({seen[key]})"
    return cases
