"""Other commands on a suite's run: they take each variant by itself, unless asked to pool."""

import re
import shutil
from xml.etree import ElementTree

import pytest
from typer.testing import CliRunner

from skytwin import SkyTwinError
from skytwin.cli.main import app
from tests.conftest import ROOT
from tests.eval.suites.suites import command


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


def test_gates_pool_the_variants_only_when_asked(run, tmp_path):
    flags = "--gate", "success>=0.5", "--junit", tmp_path / "o.xml"
    assert command("score", run, "--by-variant", *flags, tmp_path=tmp_path)[0] == 1
    status, _, content = command("score", run, "--pool", *flags, tmp_path=tmp_path)
    assert (status, content["gates"]["checks"][0]["value"]) == (0, 0.5)
    assert [s.get("name") for s in ElementTree.parse(tmp_path / "o.xml").iter("testsuite")] == [
        "run"
    ]


def test_a_pooled_comparison_has_one_entry_for_each_later_run_and_still_shows_each_variant(
    run, swapped, tmp_path
):
    status, output, content = command("compare", run, swapped, "--pool", tmp_path=tmp_path)
    (pooled,) = content["comparisons"]
    assert (status, pooled["pairs"], pooled["broke"]) == (0, 4, [])
    assert output.splitlines()[-2].split() == ["swapped/expert", "0", "4", "0", "0"]


def test_results_name_their_policy_and_variant_and_each_variant_has_its_means(run, tmp_path):
    _, output, content = command("score", run, tmp_path=tmp_path)
    assert {(e["policy"], e["variant"], e["success"]) for e in content["episodes"]} == {
        ("expert", "expert", True),
        ("mine", "mine", False),
    }
    assert {name: own["passed"] for name, own in content["by_variant"].items()} == {
        "mine": 0,
        "expert": 4,
    }
    assert re.search(r"(?m)^ *expert +4 +1\.0+ ", output)
    assert not re.search(r"(?m)^ *all ", output)


@pytest.mark.parametrize("change", ["a stray episode", "no index"])
def test_variants_stay_apart_in_a_run_that_was_rearranged(run, tmp_path, change):
    if change == "no index":
        (copy := tmp_path / "flat").mkdir()
        for episode in run.rglob("*.mcap"):
            shutil.copy(episode, copy)
    else:
        copy = shutil.copytree(run, tmp_path / "copy")
        shutil.copy(ROOT / "tests/stored/v1/search.mcap", copy)
    content = command("score", copy, "--gate", "success>=0.4", tmp_path=tmp_path)[2]
    passed = {name: own["passed"] for name, own in content["gates"]["by_variant"].items()}
    assert (passed["expert"], passed["mine"]) == (True, False)


def test_a_variant_whose_name_has_grown_is_matched_by_what_it_flew(run, tmp_path):
    for name in ("mine", "expert"):
        shutil.copytree(run / name, tmp_path / "grown" / f"{name}+none")
    status, _, content = command("compare", run, tmp_path / "grown", tmp_path=tmp_path)
    pairs = {(c["variant_before"], c["variant_after"]) for c in content["comparisons"]}
    assert (status, pairs) == (0, {("mine", "mine+none"), ("expert", "expert+none")})


def test_a_report_of_two_suites_sets_each_variant_against_its_counterpart(run, swapped, tmp_path):
    words = ["export", str(run), str(swapped), "--to", str(tmp_path / "a.html")]
    assert CliRunner().invoke(app, words, catch_exceptions=False).exit_code == 0
    found = re.findall(r"(?s)<h2>(\S+) against (\S+) .*?▼ (\d)", (tmp_path / "a.html").read_text())
    assert found == [("swapped/expert", "run/expert", "4"), ("swapped/mine", "run/mine", "0")]


def test_a_flight_is_not_held_to_a_pool_of_variants(run, yard, tmp_path):
    words = ["fly", "--scene", yard.source, "--task", "landing", "--out", str(tmp_path / "f")]
    words += ["--baseline", str(run), "--gate", "no-worse:avg_tcr"]
    with pytest.raises(SkyTwinError, match=r"several variants.*mine, expert"):
        CliRunner().invoke(app, words, catch_exceptions=False)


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
    assert command("compare", run, other, "--pool", tmp_path=tmp_path)[0] == 0
    flags = "--gate", "no-worse:success:1", "--baseline", run, "--pool"
    assert command("score", other, *flags, tmp_path=tmp_path)[0] == 0


def test_a_bad_variant_cannot_hide_behind_a_good_one(run, tmp_path):
    flags = "--gate", "success>=0.5", "--gate", "collision<=1", "--junit", tmp_path / "o.xml"
    status, output, content = command("score", run, *flags, tmp_path=tmp_path)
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
    status, output, content = command("compare", run, swapped, tmp_path=tmp_path)
    assert (status, len(content["runs"])) == (0, 2)
    assert [
        (c["after"], c["variant_before"], c["variant_after"], len(c["fixed"]), len(c["broke"]))
        for c in content["comparisons"]
    ] == [(1, "expert", "expert", 0, 4), (1, "mine", "mine", 4, 0)]
    assert output.splitlines()[-2].split() == ["swapped/expert", "0", "4", "0", "0"]


def test_a_variant_is_held_to_its_namesake_or_to_a_baseline_of_one_piece(run, swapped, tmp_path):
    def changes(scored, baseline):
        flags = "--gate", "no-worse:success", "--baseline", baseline
        gates = command("score", scored, *flags, tmp_path=tmp_path)[2]["gates"]
        return [own["checks"][0]["value"] for own in gates.get("by_variant", {"": gates}).values()]

    assert changes(swapped, run) == [-1, 1]
    assert changes(swapped / "mine", run) == [1]
    assert changes(swapped, run / "expert") == [-1, 0]


def test_a_variant_with_no_namesake_is_never_passed_over_in_silence(run, swapped, tmp_path):
    (swapped / "mine").rename(swapped / "other")
    status, _, content = command("compare", run, swapped, tmp_path=tmp_path)
    assert (status, [c["pairs"] for c in content["comparisons"]]) == (1, [4, 0])
    flags = "--gate", "no-worse:ntp", "--baseline", run
    with pytest.raises(SkyTwinError, match=r"no variant `other`.*mine, expert"):
        command("score", swapped, *flags, tmp_path=tmp_path)
