"""JUnit XML for CI. A failure is the policy's or a gate's, and an error is the set-up's."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path
from xml.etree.ElementTree import Element, ElementTree, SubElement

from skytwin_core.files.outputs import Output, OutputKind
from skytwin_core.utils.progress import printable
from skytwin_replay.analysis.result import Result
from skytwin_replay.runs.gates.check import GateEntry, GateReport, GateResult, why_broken
from skytwin_replay.runs.margins.margin import Margin
from skytwin_replay.runs.summary import counted, is_undecided

NO_GATES = "No gates were given, so each episode is a test, which fails if the flight did."
JUNIT = OutputKind(
    "a JUnit report", "--junit", re.compile(rb'<\?xml[^>]*>\s*<testsuites name="skytwin"').match
)

_MOST_LISTED = 100


def suite_of(run: str, checked: GateReport, results: Sequence[Result]) -> Element:
    """Return a run as a test suite: a test for each gate, or for each episode if it has no gates.

    With gates, episodes cannot fail it: a run may lose some and still be good enough.
    """
    if checked.checks:
        cases = [_gate_case(run, check) for check in checked.checks]
    else:
        cases = [_episode_case(run, r) for r in counted(results) if not why_broken(r)]
    cases += [_broken_case(run, entry) for entry in checked.broken]
    return _suite(run, cases, "One test for each gate." if checked.checks else NO_GATES)


def suite_of_margins(run: str, checked: GateReport, margins: Sequence[Margin]) -> Element:
    """Return a search as a test suite: a test for each of its gates, or else for each margin."""
    if checked.checks:
        return suite_of(run, checked, ())
    known = (margin for margin in margins if not margin.why_unknown)
    checks = (GateResult(each.name, each.holds_at is not None, each.text) for each in known)
    cases = [_gate_case(run, check) for check in checks]
    cases += [_broken_case(run, entry) for entry in checked.broken]
    return _suite(run, cases, "One test for each margin, which fails if the gates never held.")


def suite_of_error(message: str) -> Element:
    """Return a suite with one error, for a command that could do nothing.

    It is written so that CI never reads an earlier run's report.
    """
    return _suite("skytwin", [_broken_case("skytwin", GateEntry("the command", "", message))])


def write_junit(
    path: Path, suites: Iterable[Element], force: bool = False, inputs: Iterable[Path] = ()
) -> None:
    """Write the suites to a file. It never overwrites one of the `inputs`."""
    output = Output(path, JUNIT, force)
    output.check(inputs)
    report = Element("testsuites", name="skytwin")
    report.extend(suites)
    with output.written() as partial, partial.open("wb") as file:
        ElementTree(_with_totals(report)).write(file, "UTF-8", xml_declaration=True)


def _gate_case(run: str, check: GateResult) -> Element:
    lines = [
        f"{entry.name} ({entry.path}): {entry.text}" for entry in check.episodes[:_MOST_LISTED]
    ]
    if len(check.episodes) > _MOST_LISTED:
        lines.append(f"… and {len(check.episodes) - _MOST_LISTED:,} more.")
    outcome = (
        None if check.passed else Element("failure", message=printable(check.text), type="gate")
    )
    return _case(f"{run}.gates", check.gate, outcome, [check.text, *lines])


def _episode_case(run: str, result: Result) -> Element:
    assert result.diagnosis is not None, "only episodes that have ended are counted"
    diagnosis = result.diagnosis
    outcome = None
    if result.success is False or not (diagnosis.cause == "none" or is_undecided(result)):
        outcome = Element("failure", message=printable(diagnosis.summary), type=diagnosis.cause)
    elif result.success is None:
        why = " ".join(filter(None, [diagnosis.summary, result.why_unchecked]))
        outcome = Element("skipped", message=printable(why))
    lines = [diagnosis.summary, *(finding.text for finding in diagnosis.findings)]
    if diagnosis.layer:
        lines.append(f"Layer: {diagnosis.layer}")
    lines.append(result.path)
    group = ".".join(filter(None, (run, result.task, result.split)))
    return _case(group, result.name, outcome, lines)


def _broken_case(run: str, entry: GateEntry) -> Element:
    outcome = Element("error", message=printable(entry.text), type="infrastructure")
    return _case(f"{run}.infrastructure", entry.name, outcome, [entry.text, entry.path])


def _case(group: str, name: str, outcome: Element | None, lines: Sequence[str]) -> Element:
    """Return a test case whose text is safe in XML.

    XML cannot hold most control characters, nor half of a surrogate pair, even escaped.
    """
    case = Element("testcase", name=printable(name), classname=printable(group))
    case.append(Element("system-out") if outcome is None else outcome)
    case[0].text = printable("\n".join(lines))
    return case


def _suite(name: str, cases: Sequence[Element], description: str = "") -> Element:
    """Return a suite. Tests that share a name are numbered, as some CI systems show only one."""
    suite = Element("testsuite", name=printable(name))
    if description:
        SubElement(SubElement(suite, "properties"), "property", name="holds", value=description)
    seen: Counter[tuple[str, str]] = Counter()
    for case in cases:
        key = case.attrib["classname"], case.attrib["name"]
        seen[key] += 1
        if seen[key] > 1:
            case.set("name", f"{key[1]} ({seen[key]})")
    suite.extend(cases)
    return _with_totals(suite)


def _with_totals(parent: Element) -> Element:
    tags = {"tests": "testcase", "errors": "error", "failures": "failure", "skipped": "skipped"}
    parent.attrib |= {name: str(len(parent.findall(f".//{tag}"))) for name, tag in tags.items()}
    parent.set("time", "0")
    return parent
