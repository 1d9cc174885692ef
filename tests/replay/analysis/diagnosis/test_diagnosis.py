"""Route causes, on synthetic faults."""

import re
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from skytwin_core.geometry.polyline import resample
from skytwin_core.utils.errors import SkyTwinError
from skytwin_replay.analysis.analyse import analyse
from skytwin_replay.episode.scoring_config import ScoringConfig
from skytwin_replay.episode.task import Route
from tests.support.flights import faults
from tests.support.flights.cases import (
    all_cases,
    diagnosis_of,
    episode_of,
    held,
    is_wrong,
    random_case,
    right_causes,
    without_stages,
)
from tests.support.flights.faults import at_steps, rows_of
from tests.support.flights.routes import KINDS, random_plan, random_route, route_of

CLEAN = [(fault, kind) for fault, kinds in faults.CLEAN.items() for kind in kinds]
PLAN = random_plan("orbit-h", np.random.default_rng(3))
ORBIT = route_of(PLAN)
clean_cases = st.builds(
    lambda pair, seed: random_case(*pair, seed), st.sampled_from(CLEAN), st.integers(0, 9)
)


def name_of(value):
    return getattr(value, "__name__", value)


def flown(plan):
    return diagnosis_of(episode_of(ORBIT, rows_of(route_of(plan)), ending="stop"))


def first_number(text):
    return float(re.search(r"\d+\.\d+", text).group())


@pytest.mark.parametrize(("fault", "kind"), CLEAN, ids=name_of)
def test_a_clean_fault_is_named_with_or_without_stages(fault, kind):
    case = random_case(fault, kind, 0)
    analysis = analyse(case.episode, None, ScoringConfig())
    assert analysis.diagnosis.cause in right_causes(case, kind)
    assert (analysis.diagnosis.cause == "none") == (analysis.success is not False)
    assert diagnosis_of(without_stages(case.episode)).cause in case.causes


def test_most_steps_lie_where_the_fault_began():
    cases = [case for case in all_cases([1], faults.CLEAN) if case.steps]
    failed = [case for case in cases if right_causes(case, case.episode.task.kind) != ("none",)]
    assert np.mean([diagnosis_of(case.episode).step in case.steps for case in failed]) >= 0.9


def test_untidy_faults_are_seldom_given_a_wrong_label():
    cases = list(all_cases(range(3), faults.UNTIDY))
    found = ((case, diagnosis_of(case.episode).cause) for case in cases)
    wrong = [case.fault for case, cause in found if is_wrong(case, cause, case.episode.task.kind)]
    assert len(wrong) <= 0.02 * len(cases), wrong


@given(
    clean_cases, st.floats(-np.pi, np.pi), st.lists(st.floats(-5e3, 5e3), min_size=3, max_size=3)
)
def test_moving_and_turning_an_episode_changes_nothing(case, angle, shift_m):
    def moved(rows):
        cos, sin = np.cos(angle), np.sin(angle)
        turned = np.column_stack([rows[:, :2] @ [[cos, sin], [-sin, cos]], rows[:, 2:]])
        return turned + np.array([*shift_m, angle])

    episode = case.episode
    rows = moved(rows_of(episode.task.route))
    route = Route(rows[:, :3], rows[:, 3], episode.task.route.stages)
    other = episode_of(route, moved(rows_of(episode.flown)), episode.task.kind, episode.ending)
    before, after = analyse(episode, None, ScoringConfig()), analyse(other, None, ScoringConfig())
    assert (after.diagnosis.cause, after.progress.ntp) == (
        before.diagnosis.cause,
        before.progress.ntp,
    )
    assert after.diagnosis.step == pytest.approx(before.diagnosis.step, abs=1)


@given(clean_cases, st.sampled_from([0.1, 0.37, 0.5, 2.0]))
def test_resampling_a_flight_changes_nothing(case, rows_a_sample):
    episode = case.episode
    steps = np.arange(0, len(episode.flown) - 1 + rows_a_sample, rows_a_sample)
    rows = at_steps(rows_of(episode.flown), steps)
    other = episode_of(
        episode.task.route,
        rows,
        episode.task.kind,
        episode.ending,
        0.2 * rows_a_sample,
        step_t_s=episode.step_t_s,
    )
    before, after = analyse(episode, None, ScoringConfig()), analyse(other, None, ScoringConfig())
    assert (after.diagnosis.cause, after.success) == (before.diagnosis.cause, before.success)


@pytest.mark.parametrize("lift_m", [-40, -3.5, 3.5, 12])
def test_a_wrong_level_is_measured_and_dated_from_the_leg_that_led_there(lift_m):
    diagnosis = flown(PLAN.moved(np.array([0, 0, lift_m])))
    assert (diagnosis.cause, diagnosis.layer, diagnosis.stage) == ("wrong_altitude", "policy", 1)
    assert diagnosis.step == ORBIT.stages[1].first
    assert first_number(diagnosis.summary) == pytest.approx(abs(lift_m), abs=0.15)
    assert ("too high" in diagnosis.summary) == (lift_m > 0)


@pytest.mark.parametrize("radius_m", [5, 16.5, 23.5, 70])
def test_a_wrong_radius_is_measured(radius_m):
    diagnosis = flown(replace(PLAN, radius_m=radius_m))
    assert diagnosis.cause == "wrong_radius"
    assert first_number(diagnosis.summary) == pytest.approx(radius_m / 20, abs=0.02)


@pytest.mark.parametrize("offset_m", [(4, 3), (-30, 0), (0, 80), (200, -200)])
def test_a_wrong_target_is_measured(offset_m):
    diagnosis = flown(PLAN.moved(np.array([*offset_m, 0])))
    assert diagnosis.cause == "wrong_target"
    assert first_number(diagnosis.summary) == pytest.approx(np.hypot(*offset_m), rel=0.03)


def circle(radius_m=20, laps=1):
    angles = np.linspace(0, 2 * np.pi * laps, 126 * laps + 1)
    x, y = radius_m * np.cos(angles), radius_m * np.sin(angles)
    return np.column_stack([x, y, 0 * x, angles + np.pi / 2])


@pytest.mark.parametrize(
    ("planned", "rows", "cause"),
    [
        (circle(), circle(30), "wrong_radius"),
        (circle(), circle()[::-1], "wrong_direction"),
        (circle(laps=3), held(circle(laps=2), 379), "early_stop"),
    ],
)
def test_a_bare_circle_needs_no_way_in(planned, rows, cause):
    assert diagnosis_of(episode_of(Route(planned[:, :3], planned[:, 3]), rows)).cause == cause


def test_the_lesser_of_two_faults_is_a_finding():
    diagnosis = flown(replace(PLAN.moved(np.array([0, 0, -14])), radius_m=26))
    assert diagnosis.cause == "wrong_altitude"
    assert "wrong_radius" in [finding.kind for finding in diagnosis.findings]


def test_three_faults_at_once_are_each_named():
    diagnosis = flown(replace(PLAN.moved(np.array([8, 0, -8])), radius_m=26))
    named = {diagnosis.cause, *(finding.kind for finding in diagnosis.findings)}
    assert named >= {"wrong_target", "wrong_altitude", "wrong_radius"}


@pytest.mark.parametrize(
    ("ending", "cause"),
    [("budget", "budget_exhausted"), ("stop", "early_stop"), ("interrupted", "unknown")],
)
def test_the_ending_tells_why_a_flight_on_its_way_went_no_further(ending, cause):
    rows = rows_of(ORBIT)[: ORBIT.stages[3].first + 60]
    assert diagnosis_of(episode_of(ORBIT, rows, ending=ending)).cause == cause


@pytest.mark.parametrize("kind", KINDS)
def test_flying_on_past_the_end_fails_and_is_not_drift(kind):
    route = random_route(kind, 0)
    rows = rows_of(route)
    beyond = rows[-1] + np.arange(1, 40)[:, None] * [0.3, 0.1, 0.1, 0]
    cause = diagnosis_of(episode_of(route, np.vstack([rows, beyond]), kind)).cause
    assert cause == ("missed_goal" if kind in ("landing", "traversal") else "overran")


def test_nan_from_a_policy_is_its_error_at_that_step():
    rows = rows_of(ORBIT)
    rows[50:] = np.nan
    analysis = analyse(episode_of(ORBIT, rows), None, ScoringConfig())
    assert (analysis.success, analysis.diagnosis.cause) == (False, "policy_error")
    assert analysis.diagnosis.step == 50


def test_a_flight_of_nothing_but_nan_is_refused():
    with pytest.raises(SkyTwinError, match="no valid pose"):
        analyse(episode_of(ORBIT, rows_of(ORBIT) * np.nan), None, ScoringConfig())


@pytest.mark.parametrize("length", [1, 2, 300])
def test_a_flight_of_no_length_never_moved(length):
    diagnosis = diagnosis_of(episode_of(ORBIT, held(rows_of(ORBIT)[:1], length)))
    assert (diagnosis.cause, diagnosis.step) == ("never_moved", min(length - 1, 1))


@pytest.mark.parametrize("length", [1, 5])
def test_a_route_of_no_length_asks_only_to_stay(length):
    route = Route(np.zeros((length, 3)), np.zeros(length))
    assert diagnosis_of(episode_of(route, np.zeros((length, 4)))).cause == "none"
    assert diagnosis_of(episode_of(route, np.arange(80.0).reshape(20, 4))).cause == "flew_away"


@pytest.mark.usefixtures("no_warnings")
@given(
    st.integers(0, 10**6), st.integers(1, 60), st.integers(1, 60), st.sampled_from([0.1, 3, 1e5])
)
def test_any_scribble_gets_a_verdict_with_finite_numbers(seed, planned, steps, step_m):
    rng = np.random.default_rng(seed)
    rows = np.cumsum(rng.normal(0, 2, (planned, 4)) * rng.integers(0, 2, 4), axis=0)
    route = Route(rows[:, :3], rows[:, 3]) if seed % 2 else random_route(KINDS[seed // 2 % 8], seed)
    scribble = rows_of(route)[0] + np.cumsum(rng.normal(0, step_m, (steps, 4)), axis=0)
    analysis = analyse(episode_of(route, scribble), None, ScoringConfig())
    assert not re.search(r"\b(nan|inf)\b", analysis.diagnosis.summary)
    assert (analysis.diagnosis.cause == "none") == (analysis.success is not False)


def test_narrow_hairpins_on_a_long_sweep_are_not_taken_for_a_skipped_part():
    corners = [(x, 12 * k, 50) for k in range(8) for x in ((0, 500), (500, 0))[k % 2]]
    route_m = resample(np.array(corners, dtype=float), 1.0)
    route = Route(route_m, np.zeros(len(route_m)))
    rows = rows_of(route)
    rows[3000:] = rows[3000]
    assert diagnosis_of(episode_of(route, rows)).cause == "early_stop"


def test_a_noisy_first_turn_does_not_move_the_start_of_a_wrong_level():
    rows, turn = rows_of(ORBIT), ORBIT.stages[0]
    rows[:, 2] += 10 * (rows[0, 2] - rows[:, 2]) / np.ptp(rows[:, 2])
    rows[1 : turn.last + 1, 0] += 0.7
    diagnosis = diagnosis_of(episode_of(ORBIT, rows))
    assert turn.last > 5
    assert diagnosis.cause == "wrong_altitude"
    assert diagnosis.step == pytest.approx(turn.last + 1, abs=2)
