from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest

from skytwin_replay.analysis.following import checkpoints, followed
from skytwin_replay.analysis.stages import stage_progress
from skytwin_replay.episode.scoring_config import ScoringConfig
from skytwin_replay.episode.task import Route, Stage
from skytwin_replay.episode.trajectory import Trajectory
from tests.support.flights.cases import held, with_noise
from tests.support.flights.faults import at_steps, rows_of
from tests.support.flights.routes import KINDS, random_plan, random_route, route_of

ORBIT = random_route("orbit-h", 3)


def progress_of(route, rows, rules=None):
    track = Trajectory.level(np.arange(len(rows)) * 0.2, rows[:, :3], rows[:, 3])
    return stage_progress(route, track, rules or ScoringConfig())


def statuses(progress):
    return [stage.status for stage in progress.stages]


def straight(length_m):
    positions_m = np.arange(length_m + 1.0)[:, None] * [1, 0, 0]
    return Route(positions_m, np.zeros(length_m + 1), (Stage(0, "path", 0, length_m, main=True),))


@pytest.mark.parametrize("kind", KINDS)
def test_a_route_flown_exactly_passes_each_stage_in_its_own_rows(kind):
    route = random_route(kind, 1)
    progress = progress_of(route, rows_of(route))
    assert (progress.all_passed, progress.ntp, progress.shares) == (True, 1, {5: 1, 10: 1})
    np.testing.assert_allclose(progress.route_rows, np.arange(len(route)), atol=1.01)
    ends = [stage.span_s[1] / 0.2 for stage in progress.stages]
    np.testing.assert_allclose(ends, [stage.last for stage in route.stages], atol=1.01)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("rows_a_sample", [0.1, 0.7, 1.3, 3])
def test_speed_and_sampling_rate_do_not_matter(kind, rows_a_sample):
    route = random_route(kind, 2)
    steps = np.arange(0, len(route) + rows_a_sample, rows_a_sample)
    rows = with_noise(at_steps(rows_of(route), steps), np.random.default_rng(0), 0.3)
    progress = progress_of(route, rows)
    assert progress.all_passed
    assert (np.diff(progress.route_rows) >= 0).all()
    assert all(a.span_s[0] <= a.span_s[1] == b.span_s[0] for a, b in pairwise(progress.stages))


def test_a_hover_on_a_closed_loop_gets_next_to_nothing():
    rows = with_noise(held(rows_of(ORBIT)[:1], len(ORBIT)), np.random.default_rng(0), 0.5)
    progress = progress_of(ORBIT, rows)
    assert statuses(progress) == ["failed"] + ["not_reached"] * 5
    assert progress.ntp == 0
    assert progress.shares[10] < 0.1


def test_one_lap_of_two_is_half_an_orbit():
    plan = random_plan("orbit-h", np.random.default_rng(0))
    once, twice = route_of(plan), route_of(replace(plan, laps=2))
    lap = progress_of(twice, rows_of(once)).stages[3]
    assert lap.status == "failed"
    assert 50 <= int(lap.reason.split()[2]) <= 55
    assert progress_of(twice, rows_of(twice)).all_passed


@pytest.mark.parametrize(("offset_m", "passes"), [(2.9, True), (3.1, False)])
def test_the_tolerance_is_three_metres(offset_m, passes):
    rows = rows_of(ORBIT) + np.array([0, 0, offset_m, 0])
    assert progress_of(ORBIT, rows).all_passed is passes
    assert progress_of(ORBIT, rows, ScoringConfig(tolerance_m=4)).all_passed


@pytest.mark.parametrize(("turn_deg", "passes"), [(17, True), (23, False)])
def test_the_tolerance_is_twenty_degrees(turn_deg, passes):
    route = random_route("landing", 0)
    progress = progress_of(route, rows_of(route) + np.radians([0, 0, 0, turn_deg]))
    assert (progress.all_passed, progress.positions_passed) == (passes, True)


@pytest.mark.parametrize(("missed_m", "passes"), [(23, True), (29, False)])
def test_nine_tenths_of_a_stage_must_be_followed(missed_m, passes):
    route = straight(200)
    rows = rows_of(route)
    rows[50 : 50 + missed_m, 1] = 10  # The tolerance still covers 3 m at either end of the gap.
    assert progress_of(route, rows).all_passed is passes


def test_a_stage_must_reach_its_end_and_the_flight_must_end_there():
    route = straight(200)
    assert "missed its end by 8.0 m" in progress_of(route, rows_of(route)[:-8]).stages[0].reason
    assert "ended 8.0 m away" in progress_of(route, rows_of(straight(208))).stages[0].reason


def test_flying_a_line_backwards_is_not_following_it():
    route = straight(200)
    assert progress_of(route, rows_of(route)[::-1]).shares[5] < 0.06


def test_turning_past_the_heading_fails_the_turn():
    route = random_route("landing", 0)
    rows, turn = rows_of(route), route.stages[0].last
    further = np.sign(rows[turn, 3] - rows[0, 3]) * np.linspace(0, 1.2, 14)[:, None] * [0, 0, 0, 1]
    rows = np.vstack([rows[:turn], rows[turn] + further, rows[turn:] + further[-1]])
    assert statuses(progress_of(route, rows))[0] == "failed"


def test_ntp_counts_only_the_stages_before_the_first_failure():
    rows, lap = rows_of(ORBIT), ORBIT.stages[3]
    rows[lap.first + 20 : lap.last - 20, 2] += 8
    progress = progress_of(ORBIT, rows)
    assert statuses(progress) == ["passed"] * 3 + ["failed"] + ["passed"] * 2
    assert progress.ntp == 0.5
    assert progress.shares[5] < 0.75 < progress.shares[10] == 1


def test_a_live_flight_only_gains():
    rows = rows_of(ORBIT)
    snapshots = [progress_of(ORBIT, rows[:count]) for count in range(1, len(rows), 9)]
    assert all(a.ntp <= b.ntp and a.shares[5] <= b.shares[5] for a, b in pairwise(snapshots))
    halfway = progress_of(ORBIT, rows[: ORBIT.stages[3].first + 60])
    assert statuses(halfway) == ["passed"] * 3 + ["failed"] + ["not_reached"] * 2


def test_without_stages_the_whole_route_is_judged():
    route, rows = replace(ORBIT, stages=()), rows_of(ORBIT)
    progress = progress_of(route, rows)
    assert (progress.stages, progress.ntp, progress.all_passed) == ((), None, True)
    assert not progress_of(route, rows[:1]).all_passed


def test_a_runaway_keeps_the_stages_that_it_passed():
    rows = rows_of(ORBIT)
    rows[ORBIT.stages[3].first + 30 :, :3] *= 1e4
    assert progress_of(ORBIT, rows).ntp == 0.5


def test_a_jump_of_the_estimator_is_not_flown():
    route = straight(200)
    track = Trajectory.level(np.array([0.0, 1.0]), route.positions_m[[0, -1]], np.zeros(2))
    assert stage_progress(route, track, ScoringConfig()).all_passed
    jumped = replace(track, resets=np.array([False, True]))
    assert not stage_progress(route, jumped, ScoringConfig()).all_passed


@pytest.mark.parametrize("seed", range(5))
def test_following_agrees_with_a_plain_table(seed):
    rng = np.random.default_rng(seed)
    line, strides = (np.cumsum(rng.normal(0, 1.5, (80, 4)), axis=0) for _ in range(2))
    along_m = np.append(0, np.cumsum(np.linalg.norm(np.diff(line[:, :3], axis=0), axis=1)))
    points, apart_m = checkpoints(line, along_m, 1.0)
    best = [0] * (len(points) + 1)
    for stride in strides:
        for j, point in enumerate(points):
            met = np.linalg.norm(stride[:3] - point[:3]) <= 6 and np.cos(stride[3] - point[3]) >= 0
            best[j + 1] = max(best[j + 1], best[j] + int(met))
    assert followed(points, apart_m, strides, 6.0, np.pi / 2)[-1] * len(points) == pytest.approx(
        best[-1]
    )
