import numpy as np
import pytest
from scipy import stats

from skytwin_replay.analysis.verdict import Diagnosis
from skytwin_replay.runs.comparison.compare import compare
from tests.support.made_results import result, search


def keys(items):
    return [item.key for item in items]


def test_tasks_are_sorted_into_fixed_broken_and_changed_whatever_their_order():
    before = [result("a", False), result("b"), result("c", False), result("d"), result("e")]
    after = [
        result("f"),
        result("d"),
        result("c", False, "shortcut"),
        result("b", False),
        result("a"),
    ]
    found = compare(before, after)
    assert (keys(found.fixed), keys(found.broke), keys(found.cause_changed)) == (
        ["a"],
        ["b"],
        ["c"],
    )
    assert (found.pairs, found.still_passing, found.still_failing) == (4, 1, 1)
    assert (keys(found.only_before), keys(found.only_after)) == (["e"], ["f"])


def test_differences_are_paired():
    random = np.random.default_rng(0)
    before = random.uniform(0.1, 0.8, 15)
    after = before + random.normal(0.02, 0.01, 15)
    runs = [[result(str(n), metrics={"ndtw": v}) for n, v in enumerate(r)] for r in (before, after)]
    ndtw = compare(runs[0], runs[1][::-1]).route.metrics["ndtw"]
    assert ndtw.change.interval == pytest.approx(
        stats.ttest_rel(after, before).confidence_interval()
    )
    assert (ndtw.before, ndtw.after) == pytest.approx((before.mean(), after.mean()))


def test_repeated_flights_count_as_one_task():
    before = [result("a", False), result("b"), result("a", False), result("a", True)]
    found = compare(before, [result("a"), result("b")])
    (fixed,) = found.fixed
    assert (found.pairs, found.repeated, fixed.before.passed, fixed.before.flights) == (2, 1, 1, 3)
    assert found.route.metrics["success"].change.mean == pytest.approx((2 / 3 + 0) / 2)


def test_a_fix_shows_without_a_mesh_and_is_marked_unchecked():
    found = compare([result("a", False)], [result("a", None)])
    assert (keys(found.fixed), found.unchecked) == (["a"], 1)


def crashed(key="a", cause="collision"):
    return result(key, False, cause, metrics={"collision": True})


def unchecked(key="a"):
    return result(key, None, metrics={"collision": None}, why_unchecked="It is underground.")


CLEAN = result(metrics={"collision": False})
DRIFTED = result("a", False, metrics={"collision": False})


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ([crashed()], [unchecked()]),
        ([crashed(cause="tracking_error")], [unchecked()]),
        ([crashed(), crashed()], [unchecked(), CLEAN]),
        ([DRIFTED], [unchecked()]),
        ([CLEAN], [unchecked()]),
        ([unchecked()], [unchecked()]),
        ([unchecked()], [crashed()]),
    ],
)
def test_an_outcome_that_depends_on_an_unchecked_collision_is_not_known(before, after):
    found = compare(before, after)
    assert (found.fixed, found.broke, found.still_passing, found.losses) == ((), (), 0, ())
    assert (keys(found.unknown), found.unchecked_reasons) == (["a"], ["It is underground."])
    assert found.route.metrics["success"].change.mean is None


def test_a_new_fault_broke_the_task_even_if_the_earlier_flight_was_unchecked():
    assert keys(compare([unchecked()], [DRIFTED]).broke) == ["a"]


def test_spl_is_not_compared_on_the_failures_alone():
    before = [search(key, False, metrics={"spl": 0.0}) for key in "ab"]
    after = [before[0], search("b", True, metrics={"spl": None})]
    change = compare(before, after).search.metrics["spl"].change
    assert (change.mean, change.unknown) == (None, 1)


def test_unfinished_episodes_are_left_out():
    found = compare([result("a"), result("b")], [result("a"), result("b", None, diagnosis=None)])
    assert (found.pairs, found.left_out, keys(found.only_before)) == (1, 1, ["b"])


def test_another_vehicle_keeps_a_share_of_each_score_and_its_losses_have_layers():
    def flown(key, vehicle, avg_tcr, cause="none", layer=None):
        metrics = {"avg_tcr": avg_tcr, "collision": cause == "collision"}
        diagnosis = Diagnosis(cause, "", layer)
        return result(key, cause == "none", metrics=metrics, diagnosis=diagnosis, vehicle=vehicle)

    before = [flown(key, "kinematic", 1.0) for key in "abcd"]
    before.append(flown("e", "kinematic", 0.0, "collision", "policy"))
    after = [
        flown("a", "px4", 0.5, "tracking_error", "link"),
        flown("b", "px4", 0.6, "collision", "link"),
        flown("c", "px4", 0.9),
        flown("d", "px4", 1.0),
        flown("e", "px4", 0.0, "collision", "policy"),
    ]
    found = compare(before, after)
    kept = {name: difference.kept for name, difference in found.route.metrics.items()}
    assert kept == {"success": 0.5, "avg_tcr": pytest.approx(0.75), "collision": None}
    assert (found.vehicles_before, found.vehicles_after) == (("kinematic",), ("px4",))
    assert [(loss.layer, loss.tasks, loss.broke, loss.avg_tcr) for loss in found.losses] == [
        ("link", 2, 2, pytest.approx(0.9 / 5)),
        (None, 1, 0, pytest.approx(0.1 / 5)),
    ]


def test_a_dry_run_fixes_nothing():
    found = compare([result("a", False)], [result("a", None, started=False)])
    assert (found.pairs, found.fixed, found.left_out) == (0, (), 1)
