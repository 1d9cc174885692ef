"""What a run's failures share is stated when it is there, with true counts, and else not."""

import random
from dataclasses import replace
from itertools import combinations

import numpy as np
import pytest
from scipy.stats import binomtest, fisher_exact

from skytwin_replay.analysis.verdict import Diagnosis, StageResult
from skytwin_replay.runs.patterns import patterns_of
from skytwin_replay.runs.patterns.chance import binomial_tail, log_fisher_tail
from skytwin_replay.runs.summary import summarise
from tests.support.made_results import result

PLACES = ["barn", "bridge", "church", "fountain", "mill", "pitch", "silo", "tower"]
STAGES = tuple(
    StageResult(id, name, "failed", None, "")
    for id, name in enumerate(["turn", "approach", "enter", "orbit", "face start", "return"])
)
ROWS = (10, 40, 10, 150, 10, 40)


def failure(key, cause="drift", layer="policy", stage=None, place=None, place_m=None, **fields):
    diagnosis = Diagnosis(cause, "", layer, stage=stage, place=place, place_m=place_m)
    fields = {"stages": STAGES, "stage_rows": ROWS} | fields
    return result(str(key), False, diagnosis=diagnosis, **fields)


def passes(n, **fields):
    return [result(f"pass {i} {fields}", **fields) for i in range(n)]


def texts(results):
    return [pattern.text for pattern in summarise(results).patterns]


def kinds(results):
    return [pattern.kind for pattern in patterns_of(results)]


@pytest.mark.parametrize(("count", "of"), [(0, 4), (3, 7), (12, 12), (600, 1000)])
def test_the_tails_are_scipys(count, of):
    expected = binomtest(count, of, 0.4, "greater").pvalue
    assert binomial_tail(count, of, 0.4) == pytest.approx(expected)
    expected = fisher_exact([[count, of - count], [5, 9]], "greater").pvalue
    assert np.exp(log_fisher_tail(count, of, count + 5, of + 14)) == pytest.approx(expected)


@pytest.mark.parametrize(("factor", "word"), [(0.6, "short"), (1.5, "long")])
def test_steps_of_the_wrong_length_come_first(factor, word):
    ratios = [factor - 0.02] * 5 + [factor] + [factor + 0.02] * 5 + [1.0, 0.1 if factor > 1 else 3]
    run = [failure(i, stage=5, step_ratio=ratio) for i, ratio in enumerate(ratios)]
    first, second = patterns_of(run)
    assert first.text == (
        f"Its steps are {np.median(ratios):.2f} times as long as the reference's, by the median "
        f"of 13 failed tasks. They are over 15 % too {word} in 11 of those."
    )
    assert (first.count, first.of, second.kind) == (11, 13, "stage")


def test_steps_that_are_slightly_off_or_scattered_are_no_pattern():
    assert kinds([failure(i, step_ratio=0.93) for i in range(500)]) == []
    assert kinds([failure(i, step_ratio=(0.5, 2.0)[i % 2]) for i in range(500)]) == []


def test_a_split_that_fails_is_named_and_its_targets_are_not_named_again():
    run = [failure(i, split="unseen", target=PLACES[i % 3]) for i in range(15)]
    run += [failure("x", target="silo"), *passes(2, split="unseen", target="barn")]
    run += passes(10, target="silo") + passes(10, target="tower")
    assert texts(run) == [
        "It fails 15 of 17 tasks whose split is unseen, against 1 of 21 in other splits."
    ]


def test_targets_that_fail_are_found_together_though_none_would_be_alone():
    run = [failure(i, target=PLACES[i % 4]) for i in range(12)]
    run += [each for name in PLACES[4:] for each in passes(3, target=name)]
    assert texts(run) == [
        "It fails 12 of 12 tasks whose target is the barn, the bridge, the church or the fountain, "
        "against 0 of 12 with other targets."
    ]


def test_where_nothing_passes_the_tasks_that_were_done_tell_the_groups_apart():
    run = [failure(i, task="landing", metrics={"task_done": True}) for i in range(9)]
    run += [failure(10 + i, metrics={"task_done": i == 0}) for i in range(11)]
    assert texts(run) == [
        "It leaves undone 10 of 11 tasks whose kind is orbit-h, against 0 of 9 of other kinds."
    ]


def test_traversals_with_unchecked_collisions_do_not_look_undone():
    run = [failure(i, task="traversal", metrics={"task_done": False}) for i in range(10)]
    run += passes(90, success=None, task="traversal", metrics={"task_done": None})
    assert kinds(run + passes(50, success=None, metrics={"task_done": True})) == []


def test_two_separate_reasons_are_both_stated():
    cells = [(split, task) for split in ("seen", "unseen") for task in ("landing", "mapping")]
    run = passes(30, split="seen", task="landing")
    run += [failure((i, s, t), split=s, task=t) for s, t in cells[1:] for i in range(30)]
    assert kinds(run) == ["split", "task"]


def test_no_way_to_deal_few_failures_among_targets_is_too_often_a_pattern():
    """Every arrangement is equally likely by chance, so this is the exact rate of false alarms."""
    found = [
        kinds([result(str(i), i not in failed, target=PLACES[i // 3]) for i in range(12)])
        for failed in combinations(range(12), 6)
    ]
    assert sum("target" in each for each in found) <= 0.01 * len(found)


def test_a_stage_is_named_among_the_tasks_that_have_it():
    run = [failure(i, stage=5) for i in range(8)] + [failure("x", stage=1)]
    run += [failure(f"short {i}", stage=i % 2, stages=STAGES[:2]) for i in range(6)]
    assert texts(run) == [
        "Its failures begin in the return stage, in 8 of 9 failed tasks that have one."
    ]


def test_a_stage_that_is_most_of_the_route_is_expected_to_hold_most_failures():
    rows = (5, 5, 5, 175, 5, 5)
    assert kinds([failure(i, stage=3 if i % 8 else 1, stage_rows=rows) for i in range(80)]) == []


def test_one_place_whatever_it_is_told():
    run = [failure(i, "wrong_target", target=PLACES[i % 7], place="tower") for i in range(10)]
    assert texts([*run, failure("x", target="barn")]) == [
        "It goes to the tower when told to go elsewhere: in 10 of 11 failed tasks, with 7 "
        "different targets."
    ]


def test_one_spot_with_no_name():
    ends_m = [(57.0 + i, -32.0 + i, 30.0) for i in range(7)] + [(200.0, 0.0, 30.0)]
    run = [failure(i, target=PLACES[i], place_m=at_m) for i, at_m in enumerate(ends_m)]
    assert texts(run) == [
        "It goes to within 15 m of (60, -29) when told to go elsewhere: in 7 of 8 failed tasks, "
        "with 7 different targets."
    ]
    assert "one_place" not in kinds([replace(r, scene=r.key) for r in run])


def test_one_mistaken_name_is_not_one_place_whatever_it_is_told():
    run = [failure(i, "wrong_target", target="barn", place="silo") for i in range(20)]
    assert texts(run) == [
        "It goes somewhere other than the place named, in 20 of 20 failed tasks. "
        "Told the barn, it went to the silo."
    ]


def test_other_places_counts_the_flights_that_reached_none():
    run = [failure(i, "wrong_target", target=PLACES[i], place=PLACES[i + 1]) for i in range(2)]
    run += [failure(f"away {i}", ("flew_away", "wrong_target")[i % 2]) for i in range(12)]
    assert texts([*run, failure("x", "collision"), failure("y", "collision")]) == [
        "It goes somewhere other than the place named, in 14 of 16 failed tasks. "
        "Told the barn, it went to the bridge; told the bridge, it went to the church."
    ]


def test_repeats_of_a_task_are_one_piece_of_evidence():
    def run(tasks):
        bad = [failure(i % tasks, "flew_away", stage=5, step_ratio=0.6) for i in range(60)]
        return bad + passes(tasks, split="other") * 5

    assert kinds(run(2)) == []
    patterns = patterns_of(run(12))
    assert [(pattern.count, pattern.of) for pattern in patterns] == [(12, 12)] * 4
    assert all("A repeated task counts once" in pattern.text for pattern in patterns)


def test_another_layers_failures_are_not_the_policys():
    def run(layer):
        bad = [failure(i, layer=layer, stage=5, split="unseen") for i in range(20)]
        return bad + passes(20)

    assert (kinds(run("policy")), kinds(run("vehicle"))) == (["split", "stage"], [])
    *_, stage = patterns_of([*run("policy"), failure("x", "link_lost", "link", stage=1)])
    assert stage.text.endswith(
        "20 of 20 failed tasks. (Without 1 flight that did not test the policy.)"
    )


def test_each_variant_of_a_suite_has_its_own_patterns():
    run = [
        failure(i, step_ratio=ratio, path=f"runs/a/{name}/episodes/{i}.mcap")
        for name, ratio in (("slow", 0.6), ("slower", 0.5), ("right", 1.0))
        for i in range(12)
    ]
    slow, slower = patterns_of(run)
    assert (slow.variant, slower.variant) == ("slow", "slower")
    assert slow.text.startswith("slow: Its steps are 0.60 times")
    (alone,) = patterns_of(run[:12])
    assert (alone.variant, alone.text) == (None, slow.text.removeprefix("slow: "))


def random_run(rng):
    """Nothing about a task bears on how it goes, though its repeats all go alike."""
    rate, spread = rng.choice([0.1, 0.3, 0.5, 0.9, 1]), rng.choice([0.05, 0.2, 0.4])
    places, weights = PLACES[: rng.choice([4, 8])], rng.choice([ROWS, None])
    run = []
    for key in range(rng.choice([6, 12, 25, 60, 200])):
        target, elsewhere = rng.sample(places, 2)
        task = {
            "task": rng.choice(["orbit-h", "orbit-r", "spiral-down"]),
            "split": rng.choice(["seen", "unseen"]),
            "target": target,
            "step_ratio": rng.lognormvariate(0, spread),
        }
        if rng.random() < rate:
            cause = rng.choice(
                ["wrong_target", "flew_away", "drift", "overran", *["collision"] * 3]
            )
            at_m = rng.uniform(-60, 60), rng.uniform(-60, 60), 30.0
            went = rng.choice([{"place": elsewhere, "place_m": at_m}, {"place_m": at_m}])
            task |= went if cause == "wrong_target" else {}
            (stage,) = rng.choices(range(6), weights)
            done = {"task_done": rng.random() < 0.3}
            flight = failure(key, cause, stage=stage, metrics=done, **task)
        else:
            flight = result(str(key), metrics={"task_done": True}, **task)
        run += [flight] * rng.choice([1, 1, 5])
    return run


def test_random_failures_almost_never_get_a_pattern():
    rng = random.Random(0)
    assert sum(bool(patterns_of(random_run(rng))) for _ in range(1000)) <= 15
