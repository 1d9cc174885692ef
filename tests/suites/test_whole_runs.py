"""Other commands on a suite's run: they pool its variants unless asked, and say so."""

import json
import shutil
from xml.etree import ElementTree

import pytest
from typer.testing import CliRunner

from skytwin import SkyTwinError
from skytwin.cli import app
from tests.suites.suites import evaluate, policy, write_suite

APART = "--by-variant"


def command(*words, tmp_path):
    """The exit status, the output and the JSON."""
    file = tmp_path / "out.json"
    words = [*map(str, words), "--json", str(file)]
    done = CliRunner().invoke(app, words, catch_exceptions=False, env={"COLUMNS": "200"})
    return done.exit_code, done.stdout, json.loads(file.read_text())


@pytest.fixture
def run(flown):
    """`expert` passes its four tasks, and `mine` fails them."""
    return flown[1]


@pytest.fixture
def swapped(run, tmp_path):
    """Pooled, it is the same as `run`."""
    for theirs, ours in (("expert", "mine"), ("mine", "expert")):
        shutil.copytree(run / theirs, tmp_path / "swapped" / ours)
    return tmp_path / "swapped"


def test_gates_pool_the_variants_and_warn_of_it(run, tmp_path, here, caplog):
    flags = "--gate", "success>=0.5", "--junit", tmp_path / "o.xml"
    status, _, content = command("score", run, *flags, tmp_path=tmp_path)
    assert (status, content["gates"]["checks"][0]["value"]) == (0, 0.5)
    assert [s.get("name") for s in ElementTree.parse(tmp_path / "o.xml").iter("testsuite")] == [
        "run"
    ]
    assert "add --by-variant" in caplog.text


def test_compare_has_one_entry_for_each_later_run_and_still_shows_each_variant(
    run, swapped, tmp_path
):
    status, output, content = command("compare", run, swapped, tmp_path=tmp_path)
    (pooled,) = content["comparisons"]
    assert (status, pooled["pairs"], pooled["broke"]) == (0, 4, [])
    assert output.splitlines()[-2].split() == ["swapped/expert", "0", "4", "0", "0"]


def test_a_report_sets_the_variants_against_the_suites_first(run, tmp_path):
    def order():
        words = ["export", str(copy), "--to", str(tmp_path / "a.html")]
        assert CliRunner().invoke(app, words, catch_exceptions=False).exit_code == 0
        page = (tmp_path / "a.html").read_text()
        return sorted(["expert", "mine"], key=lambda name: page.index(f"<tr><th>{name}<"))

    copy = shutil.copytree(run, tmp_path / "copy")
    assert order() == ["mine", "expert"]
    (copy / "run.json").write_text("[]")
    assert order() == ["expert", "mine"]


def test_a_pooled_baseline_needs_no_namesake(run, swapped, tmp_path):
    other = (swapped / "mine").rename(tmp_path / "other")
    assert command("compare", run, other, tmp_path=tmp_path)[0] == 0
    flags = "--gate", "no-worse:success:1", "--baseline", run
    assert command("score", other, *flags, tmp_path=tmp_path)[0] == 0


def test_a_bad_variant_cannot_hide_behind_a_good_one(run, tmp_path):
    flags = "--gate", "success>=0.5", "--gate", "collision<=1", "--junit", tmp_path / "o.xml"
    status, output, content = command("score", run, APART, *flags, tmp_path=tmp_path)
    gates = content["gates"]
    assert (status, gates["passed"]) == (1, False)
    assert output.endswith("The gates failed on 1 of 2: mine.\n")
    assert [check["passed"] for check in gates["checks"]] == [False, True]
    assert gates["checks"][0]["text"] == "mine: The mean of 4 episodes is 0."
    assert {name: own["passed"] for name, own in gates["by_variant"].items()} == {
        "expert": True,
        "mine": False,
    }
    suites = ElementTree.parse(tmp_path / "o.xml").iter("testsuite")
    assert {s.get("name"): s.get("failures") for s in suites} == {"expert": "0", "mine": "1"}


def test_compare_pairs_each_variant_with_its_namesake(run, swapped, tmp_path):
    status, output, content = command("compare", run, swapped, APART, tmp_path=tmp_path)
    assert (status, len(content["runs"])) == (0, 2)
    assert [
        (c["after"], c["variant_before"], c["variant_after"], len(c["fixed"]), len(c["broke"]))
        for c in content["comparisons"]
    ] == [(1, "expert", "expert", 0, 4), (1, "mine", "mine", 4, 0)]
    assert output.splitlines()[-2].split() == ["swapped/expert", "0", "4", "0", "0"]


def test_a_variant_is_held_to_its_namesake_or_to_a_baseline_of_one_piece(run, swapped, tmp_path):
    def changes(scored, baseline):
        flags = "--gate", "no-worse:success", "--baseline", baseline, APART
        gates = command("score", scored, *flags, tmp_path=tmp_path)[2]["gates"]
        return [own["checks"][0]["value"] for own in gates.get("by_variant", {"": gates}).values()]

    assert changes(swapped, run) == [-1, 1]
    assert changes(swapped / "mine", run) == [1]
    assert changes(swapped, run / "expert") == [-1, 0]


def test_a_variant_with_no_namesake_is_never_passed_over_in_silence(run, swapped, tmp_path):
    (swapped / "mine").rename(swapped / "other")
    status, _, content = command("compare", run, swapped, APART, tmp_path=tmp_path)
    assert (status, [c["pairs"] for c in content["comparisons"]]) == (1, [4, 0])
    flags = "--gate", "no-worse:ntp", "--baseline", run, APART
    with pytest.raises(SkyTwinError, match=r"no variant `other`.*mine, expert"):
        command("score", swapped, *flags, tmp_path=tmp_path)


def test_scoring_by_other_rules_than_the_suites_is_pointed_out(yard, tmp_path, here, caplog):
    text = policy("a", "Wanderer") + "[rules]\ntcr_thresholds_m = [900]"
    out = tmp_path / "lax"
    evaluate(write_suite(tmp_path, yard, text), out)
    content = command("score", out, "--rules", out / "rules.toml", tmp_path=tmp_path)[2]
    assert content["episodes"][0]["metrics"]["tcr@900"] == 1
    assert "usual rules" not in caplog.text
    content = command("score", out, tmp_path=tmp_path)[2]
    assert content["episodes"][0]["metrics"]["tcr@1"] < 1
    assert f"For those: --rules {out / 'rules.toml'}" in caplog.text
