"""A pytest plugin that decides which tests may skip, and says when conformance tests did.

Conformance tests skip if their data is absent. With CI set, any other skip is a failure, so a
missing browser or library cannot pass unnoticed. Slow tests are exempt: some need hardware.
"""

import os
from pathlib import Path

import pytest

_USUAL_DATA = Path(__file__).parents[3] / "shared" / "data"
_NO_DATA = "the conformance data is absent"


@pytest.fixture(scope="session")
def data():
    """Return the folder of conformance data, which is not part of the project."""
    named = os.environ.get("SKYTWIN_TEST_DATA")
    folder = Path(named or _USUAL_DATA)
    if folder.is_dir():
        return folder.resolve()
    if named:
        pytest.fail(f"SKYTWIN_TEST_DATA names {named}, which is not a folder.", pytrace=False)
    pytest.skip(_NO_DATA)


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_makereport(item):
    report = yield
    return report if item.get_closest_marker("slow") else _failed_if_skipped_in_ci(report)


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_make_collect_report():
    return _failed_if_skipped_in_ci((yield))


def pytest_terminal_summary(terminalreporter):
    if skipped := sum(map(_lacks_data, terminalreporter.stats.get("skipped", ()))):
        terminalreporter.write_line(
            f"Conformance tests skipped: {skipped}. They read samples that are not part of "
            "SkyTwin; see SKYTWIN_TEST_DATA in CONTRIBUTING.md.",
            yellow=True,
        )


def _failed_if_skipped_in_ci(report):
    if os.environ.get("CI") and report.skipped and not _lacks_data(report):
        report.outcome, report.longrepr = "failed", f"In CI, this may not skip: {report.longrepr}"
    return report


def _lacks_data(report):
    return _NO_DATA in str(report.longrepr)
