"""An outsider's CI passes without the conformance data, and nothing else may skip there."""

import pytest

from tests.conftest import ROOT

TESTS = """
import pytest

def test_plain(): pass
def test_conformance(data): assert data.is_dir()
"""
OTHER_SKIPS = """
def test_browser(): pytest.skip("no browser")

@pytest.mark.skipif(True, reason="no library")
def test_library(): pass
"""


@pytest.fixture
def run(pytester, monkeypatch):
    """Run tests in a checkout whose `../shared/data` is beneath `pytester.path`."""
    support = pytester.path / "checkout/tests/support"
    support.mkdir(parents=True)
    (support / "conftest.py").write_text((ROOT / "tests/support/skips.py").read_text())
    monkeypatch.delenv("SKYTWIN_TEST_DATA", raising=False)
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    monkeypatch.setenv("CI", "true")

    def run(source):
        (support / "test_some.py").write_text(source)
        return pytester.runpytest_subprocess(support)

    return run


def test_without_the_data_only_conformance_tests_skip_and_it_is_said(run):
    done = run(TESTS)
    done.assert_outcomes(passed=1, skipped=1)
    assert done.ret == 0
    assert "Conformance tests skipped: 1." in done.stdout.str()


def test_with_the_data_any_skip_fails(run, pytester):
    (pytester.path / "shared/data").mkdir(parents=True)
    run(TESTS + OTHER_SKIPS).assert_outcomes(passed=2, failed=1, errors=1)


def test_a_whole_file_may_not_skip_either(run):
    run("import pytest; pytest.importorskip('no_such_library')").assert_outcomes(errors=1)


def test_a_mistyped_folder_is_not_taken_for_absent_data(run, monkeypatch):
    monkeypatch.setenv("SKYTWIN_TEST_DATA", "no/such/folder")
    run(TESTS).assert_outcomes(passed=1, errors=1)
