"""Scores and causes of searches that SkyTwin flew itself."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from skytwin_replay.analysis.analyse import analyse
from skytwin_replay.analysis.metrics import unless_collided
from skytwin_replay.analysis.metrics.definition import ScoredFlight
from skytwin_replay.analysis.metrics.registry import compute_built_in
from skytwin_replay.analysis.metrics.search import approach_of, evaluator_scores, has_arrived
from skytwin_replay.episode.episode import Episode
from skytwin_replay.episode.scoring_config import ScoringConfig
from skytwin_replay.episode.task import Goal, Task
from skytwin_replay.episode.trajectory import Trajectory

RULES = ScoringConfig()
CASES = {
    "none": (range(9), "stop", None),
    "stopped_too_far": (range(6), "stop", 5),
    "passed_without_stopping": (range(17), "stop", 14),
    "budget_exhausted": (range(9), "budget", 8),
    "never_moved": ([0, 1, 0, 1, 0, 1, 0], "budget", 0),
}


def flight(xs_m, ending="stop", place=lambda points_m: points_m):
    """Along x, one step a pose, with the goal at 10.25 m."""
    t_s = np.arange(len(xs_m), dtype=float)
    track = Trajectory.level(t_s, place(np.outer(xs_m, [1.0, 0, 0])), np.zeros(len(t_s)))
    goal = Goal(tuple(place(np.array([10.25, 0, 0]))), shortest_path_m=9)
    return Episode(
        Path(), Task("semantic-goal", goal=goal), true=track, step_t_s=t_s, ending=ending
    )


def search_scores(episode, collision, rules):
    """With the collision as given, which no mesh is here to check."""
    approach = approach_of(episode)
    success = unless_collided(has_arrived(episode, approach, rules.goal_radius_m), collision)
    scored = ScoredFlight(episode, rules, success, collision, approach=approach)
    return success, compute_built_in(scored, "searches")


def test_a_detour_lowers_spl():
    episode = flight([0, -2, 0, 4, 8])
    success, metrics = search_scores(episode, False, RULES)
    assert success is True
    assert metrics == {
        "oracle_success": True,
        "dts_m": 2.25,
        "spl": 0.75,
        "collision": False,
        **dict.fromkeys(["min_clearance_m", "holds", "landed", "run_out_m"]),
    }
    assert evaluator_scores(episode) is None


def test_only_a_good_flight_is_unknown_when_collisions_are_unchecked():
    success, metrics = search_scores(flight(range(9)), None, RULES)
    assert (success, metrics["spl"], metrics["oracle_success"]) == (None, None, None)
    success, metrics = search_scores(flight(range(5)), None, RULES)
    assert (success, metrics["spl"], metrics["oracle_success"]) == (False, 0, False)


def test_a_collision_erases_oracle_success():
    success, metrics = search_scores(flight(range(9), "contact"), True, RULES)
    assert (success, metrics["oracle_success"]) == (False, False)


def test_poses_between_steps_do_not_count_for_oracle_success():
    episode = replace(flight(range(21)), step_t_s=np.array([0.0, 20.0]))
    assert search_scores(episode, False, RULES)[1]["oracle_success"] is False


@pytest.mark.parametrize("cause", CASES)
@given(seed=st.integers(0, 10**6))
def test_each_cause_is_named_wherever_the_flight_lies(cause, seed):
    random = np.random.default_rng(seed)
    turn, shift_m = Rotation.from_euler("z", random.uniform(-3, 3)), random.uniform(-500, 500, 3)
    xs_m, ending, step = CASES[cause]
    episode = flight(xs_m, ending, lambda points_m: turn.apply(points_m) + shift_m)
    diagnosis = analyse(episode, None, RULES).diagnosis
    assert (diagnosis.cause, diagnosis.step) == (cause, step)
    if step is not None:
        assert diagnosis.position_m == pytest.approx(episode.true.positions_m[step])


def test_the_sentence_gives_the_evidence():
    assert analyse(flight(range(17)), None, RULES).diagnosis.summary == (
        "Was inside the 3 m radius, left it at step 14 and stopped 5.8 m from the goal; "
        "its nearest was 0.2 m, at step 10."
    )


def test_passing_the_goal_before_the_budget_ends_is_a_secondary_finding():
    diagnosis = analyse(flight(range(17), "budget"), None, RULES).diagnosis
    assert diagnosis.cause == "budget_exhausted"
    assert [(f.kind, f.step) for f in diagnosis.findings] == [("passed_without_stopping", 14)]
