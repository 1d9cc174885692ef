import json

import numpy as np
import pytest
from scipy import stats

from skytwin_core.utils.validation import plain, validated
from skytwin_replay.episode.conventions.huge_bench import TASK_KINDS
from skytwin_replay.episode.scene_resolver import SceneResolver
from skytwin_replay.readers.base import LoadOptions
from skytwin_replay.runs.run import load_run
from skytwin_replay.runs.statistics import difference_of, mean_of, weighted_mean_of
from skytwin_replay.runs.summary import Summary, summarise
from tests.support.made_results import result, search


@pytest.mark.parametrize(("hits", "n"), [(0, 1), (0, 20), (3, 20), (20, 20), (480, 1000)])
def test_a_rate_gets_wilsons_interval(hits, n):
    expected = stats.binomtest(hits, n).proportion_ci(method="wilson")
    assert mean_of("success", np.arange(n) < hits).interval == pytest.approx(expected)


def test_other_scores_get_students_interval_over_the_known_values():
    values = np.random.default_rng(0).uniform(10, 20, 12)
    mean = mean_of("dts_m", np.append(values, np.nan))
    assert (mean.n, mean.unknown) == (12, 1)
    assert mean.interval == pytest.approx(stats.ttest_1samp(values, 0).confidence_interval())


def test_a_few_equal_shares_do_not_claim_certainty():
    assert mean_of("spl", np.zeros(5)).interval[1] > 0.4
    assert difference_of("success", np.zeros(5)).interval[1] > 0.3


def test_paired_and_weighted_intervals_hold_the_truth_about_95_times_in_100():
    random = np.random.default_rng(1)

    def paired():
        differences = random.choice([-1.0, 0.0, 1.0], 40, p=[0.05, 0.75, 0.2])
        low, high = difference_of("success", differences).interval
        return low <= 0.15 <= high

    def weighted():
        strata = [random.normal(10, 1, 200), random.normal(30, 5, 40)]
        low, high = weighted_mean_of("dts_m", strata, [0.5, 0.5]).interval
        return low <= 20 <= high

    for covers in (paired, weighted):
        assert 0.93 <= np.mean([covers() for _ in range(1500)]) <= 0.98


def test_flying_every_task_again_leaves_each_interval_as_it_was():
    random = np.random.default_rng(2)
    once = [
        search(
            str(n),
            n % 3 > 0,
            scene=f"U_{'AB'[n % 2]}_0",
            metrics={"dts_m": m},
            official={"a": m / 9},
        )
        for n, m in enumerate(random.uniform(1, 9, 8))
    ]

    def means(results):
        summary = summarise(results)
        groups = summary.search.overall, summary.search.by_scene["U_A_0"]
        sets = [own for group in groups for own in (group.metrics, group.official)]
        sets.append(summary.paper_average["semantic-goal"].overall)
        return [mean for own in sets for mean in own.values()]

    for single, repeated in zip(means(once), means(once * 7), strict=True):
        assert repeated.interval == pytest.approx(single.interval)
        assert (repeated.n, repeated.tasks) == (7 * single.n, single.n)


@pytest.mark.parametrize("flights", [[10] * 12, [40, 20] + [1] * 10, [1, 2, 3, 4] * 5])
def test_intervals_hold_the_truth_however_often_each_task_is_flown(flights):
    random, tasks = np.random.default_rng(3), np.repeat(np.arange(len(flights)), flights)

    def covers():
        distances_m = random.normal(20, 3, len(flights))[tasks] + random.normal(0, 1, len(tasks))
        found = mean_of("dts_m", distances_m, tasks), mean_of("success", distances_m > 20, tasks)
        return [
            m.interval[0] <= truth <= m.interval[1]
            for m, truth in zip(found, (20, 0.5), strict=True)
        ]

    assert np.mean([covers() for _ in range(600)], axis=0).min() >= 0.93


def test_two_repeated_tasks_that_changed_alike_prove_nothing():
    low, high = difference_of("success", np.array([0.1, 0.1])).interval
    assert low < 0 < high


def test_unknown_verdicts_give_bounds_and_no_rate():
    summary = summarise([result(success=s) for s in (False, False, None, None, True)])
    success = summary.route.overall.metrics["success"]
    assert (summary.passed, summary.failed, summary.unknown) == (1, 2, 2)
    assert (success.mean, success.interval, success.bounds) == (None, None, (0.2, 0.6))


def test_routes_and_searches_are_averaged_apart():
    summary = summarise(
        [
            result(metrics={"collision": False, "ntp": 1.0}),
            search(success=False, metrics={"collision": True, "dts_m": 4.0}),
        ]
    )
    means = [
        {name: mean.mean for name, mean in part.overall.metrics.items()}
        for part in (summary.route, summary.search)
    ]
    assert means == [
        {"success": 1, "collision": 0, "ntp": 1},
        {"success": 0, "collision": 1, "dts_m": 4},
    ]


def test_the_papers_average_weighs_maps_and_then_families_equally():
    outcomes = {"U_A_0": [True] * 6, "U_B_0": [True, False], "D_C_1": [False], "demo": [True]}
    results = [search(success=s, scene=name) for name, found in outcomes.items() for s in found]
    summary = summarise(results)
    success = summary.paper_average["semantic-goal"].overall["success"]
    assert (success.mean, success.n) == (((1 + 0.5) / 2 + 0) / 2, 9)
    assert summary.search.overall.metrics["success"].mean == 0.8


def test_failures_are_counted_by_cause_task_stage_and_split():
    failures = summarise(
        [
            result(),
            result(success=False, cause="collision", task="landing", split="unseen"),
            result(success=False, stage=3),
            result(success=False, stage=3, split=None),
        ]
    ).failures
    assert list(failures.by_cause.items()) == [("drift", 2), ("collision", 1)]
    assert failures.by_task == {"orbit-h": {"drift": 2}, "landing": {"collision": 1}}
    assert failures.by_stage == {"orbit": {"drift": 2}}
    assert set(failures.by_split) == {"seen", "unseen", "unknown"}


@pytest.mark.parametrize("results", [[], [result(metrics={"ntp": None}), search(scene="U_A_0")]])
def test_a_summary_survives_strict_json(results):
    summary = summarise(results)
    text = json.dumps(plain(summary), allow_nan=False)
    assert validated(Summary, json.loads(text), "the test") == summary


def test_official_means_equal_those_of_the_released_scorer(data):
    folder = data / "huge-bench"
    expected = json.loads((folder / "expected.json").read_text())
    options = LoadOptions(SceneResolver(folder=folder / "data_3d"), folder / "stage_annotations")
    means = summarise(load_run([folder / "rollouts"], options).results).route
    pairs = [
        (means.overall, expected["overall"]),
        *((means.by_split[name], row) for name, row in expected["by_split"].items()),
        *((means.by_task[TASK_KINDS[name]], row) for name, row in expected["by_task"].items()),
    ]
    for group, row in pairs:
        found = {name: group.official[name].mean for name in row if name != "n"}
        assert found | {"n": group.episodes} == pytest.approx(row, abs=1e-6)
