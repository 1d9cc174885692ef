from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from skytwin_core.utils.errors import SkyTwinError
from skytwin_replay.analysis.metrics.registry import all_scores
from skytwin_replay.analysis.verdict import Diagnosis
from skytwin_replay.episode.scoring_config import ScoringConfig
from skytwin_replay.readers.base import Skipped
from skytwin_replay.runs.gates.check import check_run
from skytwin_replay.runs.gates.definition import parse_gate
from skytwin_replay.runs.gates.junit import suite_of, write_junit
from tests.support.made_results import result, search


def gate(text, **rules):
    return parse_gate(text, ScoringConfig(**rules), "--gate")


def check(text, results, baseline=()):
    return check_run([gate(text)], results, baseline=baseline).checks[0]


def scoring(name, values):
    return [result(str(n), metrics={name: value}) for n, value in enumerate(values)]


def junit(folder, gates, results, skipped=(), run="run"):
    checked = check_run([gate(text) for text in gates], results, skipped)
    write_junit(folder / "out.xml", [suite_of(run, checked, results)])
    return ElementTree.parse(folder / "out.xml").getroot()


def outcomes(root):
    return {case.get("name"): case[0].tag for case in root.iter("testcase")}


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        (" avg_tcr >= .9 ", "avg_tcr>=0.9"),
        ("metrics.TCR@1>0.5", "tcr@1>0.5"),
        ("every: collision == 0", "every:collision==0"),
        ("official.dts_m<12", "official.dts_m<12"),
        ("no-worse:ndtw", "no-worse:ndtw:0"),
        ("no-worse:dts_m:2.5", "no-worse:dts_m:2.5"),
    ],
)
def test_a_gate_reads_back_from_its_own_text(typed, meant):
    assert (str(gate(typed)), gate(meant)) == (meant, gate(typed))


@pytest.mark.parametrize(
    ("typed", "complaint"),
    [
        ("avg_trc>=0.9", "Did you mean `avg_tcr`. Choose from: success, .*official.cspl"),
        ("sr>=0.5", "Did you mean `official.sr`"),
        ("tcr@3>=0.5", "no score `tcr@3`"),
        ("avg_tcr", "keep the quotes"),
        ("avg_tcr>=nan", "not a gate"),
        ("no-worse:ndtw:-0.1", "not a gate"),
        ("collision<=5", "from 0 to 1"),
    ],
)
def test_a_mistake_is_refused_with_the_way_to_mend_it(typed, complaint):
    with pytest.raises(SkyTwinError, match=complaint):
        gate(typed)


def test_the_rules_say_which_tcrs_there_are():
    assert gate("tcr@0.5>=1", tcr_thresholds_m=(0.5,)).score == "tcr@0.5"


def test_the_mean_may_pass_where_an_episode_does_not():
    results = scoring("ndtw", [1.0, 0.7, 0.6, 1.0])
    mean, every = check("ndtw>=0.8", results), check("every:ndtw>=0.8", results)
    assert (mean.passed, mean.value, mean.episodes) == (True, pytest.approx(0.825), ())
    assert (every.passed, every.value) == (False, 0.6)
    assert [episode.name for episode in every.episodes] == ["2", "1"]


def test_rounding_decides_no_gate_and_hides_no_miss():
    assert check("ndtw>=0.7", scoring("ndtw", [0.7] * 3)).passed
    assert not check("ndtw>0.1", scoring("ndtw", [0.1] * 3)).passed
    near = check("ndtw>=0.9", scoring("ndtw", [0.89999]))
    assert (near.passed, "0.89999" in near.text) == (False, True)


@pytest.mark.parametrize("text", ["success>=0", "every:success>=0", "no-worse:success:1"])
def test_a_gate_on_an_unknown_value_or_on_no_episodes_fails(text):
    known = [result("a"), result("b"), result("c")]
    assert check(text, known, known).passed
    unknown = check(text, [*known[:2], result("c", None)], known)
    assert (unknown.passed, unknown.value, unknown.episodes[0].name) == (False, None, "c")
    assert "--scene" in unknown.text
    for nothing in ([], [result("a", None, diagnosis=None)]):
        assert not check(text, nothing, known).passed


def test_a_score_is_asked_only_of_the_kind_of_task_that_has_it():
    route = result("a", metrics={"avg_tcr": 1.0}, official={"spl": 0.25})
    both = [route, search("b", False, metrics={"spl": 0.0})]
    texts = "avg_tcr>=0", "spl>=0", "official.spl>=0", "success>=0"
    assert [check(text, both).value for text in texts] == [1.0, 0.0, 0.25, 0.5]
    assert not check("spl>=0", [route]).passed


def test_no_worse_goes_by_the_bad_end_of_the_paired_interval():
    random = np.random.default_rng(0)
    before = random.uniform(0.2, 0.8, 12)
    after = before + random.normal(0.005, 0.03, 12)
    low, high = stats.ttest_rel(after, before).confidence_interval()
    for name, worst in (("ndtw", -low), ("collision", high)):
        runs = scoring(name, after)[::-1], scoring(name, before)
        wide, narrow = (check(f"no-worse:{name}:{worst + by:.6f}", *runs) for by in (1e-4, -1e-4))
        assert (wide.passed, narrow.passed) == (True, False)
        assert wide.interval == pytest.approx((low, high))
        assert "fly more tasks" in narrow.text


def test_no_worse_knows_that_nearer_is_better():
    far, near = ([search(k, metrics={"dts_m": m}) for k in "ab"] for m in (9.0, 2.0))
    assert check("no-worse:dts_m", near, far).passed
    assert not check("no-worse:dts_m:5", far, near).passed


def test_no_worse_needs_two_shared_tasks_and_says_what_it_left_out():
    run = scoring("ndtw", [0.5, 0.6, 0.7])
    assert not check("no-worse:ndtw:1", run[:1], run).passed
    assert not check("no-worse:ndtw:1", run[:1], run[1:]).passed
    assert "Left out: 1 task" in check("no-worse:ndtw", run[:2], run).text


def test_every_official_and_search_score_can_be_named():
    names = list(all_scores(ScoringConfig()))
    assert {"official.nsp", "official.oracle_success", "progress@10", "dts_m"} <= set(names)
    assert len(names) == len(set(names))


BROKEN = [
    result("cut", None, diagnosis=None),
    result("lost", False, "link_lost", ending="link_lost"),
    result("grounded", False, "safety_stop", started=False),
    result("halted", False, "unknown", ending="interrupted"),
]
UNREAD = [Skipped(Path("run/junk.mcap"), "Not an episode.")]
ERRORS = dict.fromkeys(["cut", "lost", "grounded", "halted", "junk.mcap"], "error")


def test_junit_tells_broken_infrastructure_from_a_failed_gate(tmp_path):
    results = [result("good"), result("bad", False, "policy_error"), *BROKEN]
    root = junit(tmp_path, ["success>=0.1", "success>=0.9"], results, UNREAD)
    assert outcomes(root) == {"success>=0.1": "system-out", "success>=0.9": "failure"} | ERRORS
    assert [root.get(name) for name in ("tests", "failures", "errors")] == ["7", "1", "5"]


def test_gates_cannot_pass_a_run_with_an_episode_missing():
    checked = check_run([gate("success>=1")], [result("good"), BROKEN[0]])
    assert (checked.checks[0].passed, checked.passed) == (True, False)


def test_with_no_gates_junit_holds_the_episodes_and_says_so(tmp_path):
    results = [result("good"), result("bad", False), result("good", None), *BROKEN]
    root = junit(tmp_path, [], results, UNREAD)
    assert (
        outcomes(root) == {"good": "system-out", "bad": "failure", "good (2)": "skipped"} | ERRORS
    )
    assert "No gates" in root.find(".//property").get("value")


@given(st.text(st.characters(exclude_categories=[]) | st.sampled_from("\0\x1b<&\ud800\uffff")))
def test_junit_is_valid_xml_whatever_the_text(tmp_path_factory, text):
    bad = result(text, False, diagnosis=Diagnosis("drift", f"]]>{text}"), split=text)
    for gates in ([], ["success>=1"]):
        root = junit(tmp_path_factory.mktemp("x"), gates, [bad], [Skipped(Path(text), text)], text)
        assert "]]>" in root.find(".//failure").text


@pytest.mark.parametrize(
    "gate",
    [
        "collision<=0",
        "every:success>=1",
        "min_clearance_m>1",
        "official.cr<=0",
        "no-worse:collision:1",
    ],
)
def test_a_gate_that_needs_collisions_fails_with_the_reason_they_were_not_checked(gate):
    why = "The mesh lies 4 km from the flight."
    metrics = {"collision": None, "min_clearance_m": 4000.0}
    run = [
        result(key, None, metrics=metrics, official={"cr": 0}, why_unchecked=why) for key in "ab"
    ]
    found = check(gate, run, run)
    assert (found.passed, found.text.count(why), why in found.episodes[0].text) == (False, 1, True)
